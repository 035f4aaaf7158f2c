// Returns latent scores to the columns through the squared Jacobian.
#pragma once

#include "maps/perturbation.hpp"

namespace unbraid {

// out(i, l) = sum over the latents j that reach l of weights(i, (l, j)) * scores(i, j). `weights` has one row
// for each row of scores, or one for all of them.
void attribute(const Reach& reach, MatrixIn weights, MatrixIn scores, MatrixOut out, const Workers& workers);

}  // namespace unbraid
