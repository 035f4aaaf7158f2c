// Additive models on a perturbation, without building its rows.
#pragma once

#include "maps/perturbation.hpp"

namespace unbraid {

// Every matrix has one column for each output.
struct AdditiveModel {
  VectorIn intercept;
  MatrixIn slopes;   // one row for each column; unused where it is discrete
  MatrixIn missing;  // a column's term when its cell is missing
  MatrixIn levels;   // one row for each level of each discrete column, in the order of the column rules
};

// `own` is rows x outputs; `moved` is rows x (output, lane).
void evaluate_additive(const AdditiveModel& model, const Perturbation& moves, MatrixOut own, MatrixOut moved,
                       const Workers& workers);

}  // namespace unbraid
