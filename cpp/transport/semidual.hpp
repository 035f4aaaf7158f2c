// Balances the columns of one Gibbs kernel while its rows stay exact.
//
// The unknown w scales column j by exp(w_j), and maximises the concave semi-dual
//   b'w - sum_i a_i log (K exp(w))_i,
// whose gradient is b minus the plan's column sums. Sinkhorn's step removes local imbalance; moving mass
// a long way takes it of the order of 1 / epsilon steps, so a truncated Newton step follows each one.
#pragma once

#include "transport/gibbs_kernel.hpp"

namespace unbraid {

class SemiDual {
 public:
  // Starts from w = 0. The kernel must not be rebuilt while this is in use.
  explicit SemiDual(GibbsKernel& kernel);

  // One Sinkhorn step and, unless that brings the error down to `target`, one Newton step.
  void improve(double target);

  const Array& w() const { return at_.w; }
  double spread() const { return at_.w.maxCoeff() - at_.w.minCoeff(); }
  // The L1 distance from the column sums to b.
  double error() const { return at_.error; }
  // Below this, `error` is lost in the kernel's rounding. It grows with w, so rebuilding lowers it.
  double noise() const { return at_.noise; }
  // Whether w has moved so far that entries dropped from the kernel may matter.
  bool outgrew_kernel() const;

 private:
  struct Point {
    Array w, scales, row_sums, column_sums;
    double objective = 0, error = 0, noise = 0;
  };

  Point evaluate(Array w);
  Array newton_direction(double target);
  void newton_step(double target);

  GibbsKernel& kernel_;
  double negligible_;  // Mass that a column may have lost to dropped entries.
  double longest_step_;
  Point at_;
};

}  // namespace unbraid
