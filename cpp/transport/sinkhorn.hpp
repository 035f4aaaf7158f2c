// Entropic optimal transport: plan_ij = a_i b_j exp((f_i + g_j - cost_ij) / epsilon) with marginals a and b.
#pragma once

#include <vector>

#include "common/parallel.hpp"
#include "transport/cost.hpp"

namespace unbraid {

struct SinkhornOptions {
  double epsilon;
  double tolerance;
  Index max_iterations;
  Index cache_bytes;  // Rows of the kernel beyond this budget are recomputed on each use.
};

struct SinkhornRecord {
  // The L1 distance from the plan's column sums to b, measured at the returned potentials. Rows are exact.
  double error;
  // That distance after each iteration, at whichever epsilon the schedule had reached.
  std::vector<double> history;
};

// `a` and `b` are non-negative and sum to one. A point with no mass still gets a finite potential.
SinkhornRecord sinkhorn(const Cost& cost, const VectorIn& a, const VectorIn& b,
                        const SinkhornOptions& options, VectorOut f, VectorOut g, const Workers& workers);

// The plan for the potential g, with rows scaled to sum to `a`.
void transport_plan(const Cost& cost, const VectorIn& a, const VectorIn& b, const VectorIn& g, double epsilon,
                    MatrixOut plan, const Workers& workers);

}  // namespace unbraid
