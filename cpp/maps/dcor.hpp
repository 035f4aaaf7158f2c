// Distance correlation between every pair of columns, in O(n log n) for each pair.
#pragma once

#include "common/parallel.hpp"

namespace unbraid {

// Writes the bias-corrected (U-centred) squared distance correlations, which can be negative. A column with
// no distance variance, such as a constant one, gets zeros, on the diagonal too. Needs at least four rows.
void distance_correlations(const MatrixIn& columns, MatrixOut correlations, const Workers& workers);

}  // namespace unbraid
