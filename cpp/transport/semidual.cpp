#include "transport/semidual.hpp"

#include <cmath>
#include <utility>

namespace unbraid {
namespace {

constexpr double kLongestStep = 6;
constexpr double kForcing = 0.07;  // The share of the error that a Newton step may leave.
constexpr int kMaxConjugateGradients = 500;
constexpr int kMaxBacktracks = 4;

}  // namespace

SemiDual::SemiDual(GibbsKernel& kernel)
    : kernel_(kernel), negligible_(std::exp(-kernel.cutoff())), longest_step_(kLongestStep / 2) {
  at_.w.setZero(kernel.b().size());
  at_.scales.setOnes(kernel.b().size());
  at_.row_sums.setOnes(kernel.a().size());
  at_.column_sums = kernel.column_sums();
  at_.error = (at_.column_sums - kernel.b()).abs().sum();
}

bool SemiDual::outgrew_kernel() const { return spread() > std::min(kernel_.cutoff() - 4, 24.0); }

SemiDual::Point SemiDual::evaluate(Array w) {
  const Array &a = kernel_.a(), &b = kernel_.b();
  Point point;
  point.scales = w.exp();
  point.row_sums.resize(a.size());
  // Near w = 0 only the change from the kernel's exact sums is computed. Rounding is then relative to that
  // change, and a single-precision kernel can reach a double-precision answer.
  const double moved = (b * (point.scales.max(point.scales.inverse()) - 1)).sum();
  const double base = moved < 1 && w.abs().maxCoeff() < 8 ? 1 : 0;
  point.noise = kernel_.rounding() * (base == 1 ? moved : 1);
  const Array change = kernel_.sweep(point.scales - base, [&](Index first, Index count, double* values) {
    for (Index i = 0; i < count; ++i) {
      const double row_sum = point.row_sums[first + i] = base + values[i];
      values[i] = a[first + i] * (1 / row_sum - base);
    }
  });
  point.column_sums = (point.scales * (base * kernel_.column_sums() + change)).max(0.0);
  point.objective = (b * w).sum() - (a * point.row_sums.log()).sum();
  point.error = (point.column_sums - b).abs().sum();
  point.w = std::move(w);
  return point;
}

void SemiDual::improve(double target) {
  const Array step = ((kernel_.b() + negligible_) / (at_.column_sums + negligible_)).log();
  at_ = evaluate(at_.w + step.min(2 * kLongestStep).max(-2 * kLongestStep));
  if (error() > target && !outgrew_kernel()) newton_step(target);
}

// Solves (H + damping) x = gradient roughly, by conjugate gradients with the diagonal as preconditioner.
// H is a graph Laplacian, so damping by |gradient| / r keeps every |x_j| within r, and fades at the optimum.
Array SemiDual::newton_direction(double target) {
  const Array &scales = at_.scales, &sums = at_.column_sums;
  const Array row_weights = kernel_.a() / at_.row_sums.square();
  Array residual = kernel_.b() - sums;
  const Array damping = residual.abs() / longest_step_ + negligible_ + kernel_.rounding() * sums;
  const Array diagonal = (sums - scales.square() * kernel_.weighted_squares(row_weights)).max(0.0) + damping;
  const GibbsKernel::RowMap weigh = [&](Index first, Index count, double* values) {
    for (Index i = 0; i < count; ++i) values[i] *= row_weights[first + i];
  };

  const double enough = std::max(kForcing * error(), target / 2);
  Array x = Array::Zero(sums.size()), search = residual / diagonal, image;
  double energy = (residual * search).sum();
  for (int step = 0; step < kMaxConjugateGradients && residual.abs().sum() > enough; ++step) {
    image = (sums + damping) * search - scales * kernel_.sweep(scales * search, weigh);
    const double curvature = (search * image).sum();
    if (!(curvature > 0)) break;
    x += (energy / curvature) * search;
    residual -= (energy / curvature) * image;
    const double previous = std::exchange(energy, (residual.square() / diagonal).sum());
    search = residual / diagonal + (energy / previous) * search;
  }
  return x.min(longest_step_).max(-longest_step_);
}

void SemiDual::newton_step(double target) {
  Array step = newton_direction(target);
  if (!step.allFinite()) return;
  for (int backtracks = 0; backtracks <= kMaxBacktracks; ++backtracks, step /= 2) {
    Point trial = evaluate(at_.w + step);
    // The objective's gain is about the error squared, so near the optimum only the error can show progress.
    if (trial.objective > at_.objective || trial.error < at_.error) {
      at_ = std::move(trial);
      longest_step_ = std::clamp(longest_step_ * (backtracks == 0 ? 2 : 0.5), 0.5, kLongestStep);
      return;
    }
  }
  longest_step_ = 0.5;
}

}  // namespace unbraid
