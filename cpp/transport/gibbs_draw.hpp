// Sampling from the conditional distributions of an entropic coupling.
#pragma once

#include <cstdint>

#include "common/parallel.hpp"

namespace unbraid {

// For each query, draws k with probability proportional to
//   exp(log_weights[k] - |query - points[k]|^2 / epsilon),
// by inverting the distribution function, in the order of `points`, at the query's uniform.
// A log weight of -infinity is never drawn. Probabilities are right to about one part in a thousand.
void gibbs_draw(const MatrixIn& queries, const MatrixIn& points, const VectorIn& log_weights, double epsilon,
                const VectorIn& uniforms, std::int64_t* drawn, const Workers& workers);

}  // namespace unbraid
