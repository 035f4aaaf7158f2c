// The shared-path walk: a tree ensemble on every lane of a perturbation.
#pragma once

#include "evaluators/forest.hpp"
#include "maps/perturbation.hpp"

namespace unbraid {

// `own` is rows x outputs; `moved` is rows x (output, lane).
void evaluate_forest(const Forest& forest, const Perturbation& moves, MatrixOut own, MatrixOut moved,
                     const Workers& workers);

}  // namespace unbraid
