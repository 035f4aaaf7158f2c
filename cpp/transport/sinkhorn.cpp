#include "transport/sinkhorn.hpp"

#include <cmath>
#include <limits>
#include <utility>

#include "transport/semidual.hpp"

namespace unbraid {
namespace {

constexpr double kFloatTolerance = 1e-5;  // As far as single-precision exponentials can be trusted.
constexpr double kLevelRatio = 4;
constexpr int kIterationsPerBuild = 25;
constexpr double kLongWay = 6;  // For a potential to move between builds, in units of epsilon.

// Dropping entries below exp(-cutoff) changes the marginals by under a hundredth of `target`.
double cutoff_for(double target, Index columns) {
  return std::clamp(std::log(static_cast<double>(columns) / target) + 5.5, 20.0, 48.0);
}

// How far a cost typically lies above the least in its row, from a sample of rows.
double typical_gap(const Cost& cost) {
  const Index samples = std::min<Index>(cost.rows(), 32);
  Matrix row(1, cost.columns());
  double total = 0;
  for (Index sample = 0; sample < samples; ++sample) {
    cost.read_rows(sample * cost.rows() / samples, 1, row);
    total += (row.array() - row.minCoeff()).mean();
  }
  return total / static_cast<double>(samples);
}

// Epsilon-scaling: level k solves loosely at epsilon * 4^k, to give level k - 1 a good start.
class Schedule {
 public:
  // A looser tolerance than one point's mass would overlook outliers, whose potentials have furthest to go.
  Schedule(double epsilon, double gap, Index points)
      : epsilon_(epsilon), loose_tolerance_(std::clamp(1 / static_cast<double>(points), 1e-4, 1e-2)) {
    // Huge costs that only forbid pairs must not set the start: potentials of their size would lose digits.
    while (level_ < 6 && this->epsilon() * 8 < gap) ++level_;
  }

  bool at_last_level() const { return level_ == 0; }
  double epsilon() const { return epsilon_ * std::pow(kLevelRatio, level_); }
  double loose_tolerance() const { return loose_tolerance_; }

  // Moves down a level, and turns this level's solution into a guess at that one's.
  void solved(Array& g) {
    if (climbed_) patience_ *= 2;  // So that the schedule cannot cycle.
    climbed_ = false;
    drifts_ = 0;
    if (level_ == 0) return;
    --level_;
    // Potentials are nearly linear in a small epsilon.
    const Array above = std::exchange(solution_above_, g);
    if (above.size() > 0) g += (g - above) / kLevelRatio;
  }

  // A potential moves only a few epsilons in each build. If it keeps going, mass has a long way to travel
  // that the looser levels overlooked, so go back up and look more closely.
  void drifted(double error) {
    if (++drifts_ < patience_ || epsilon() > 1e290) return;
    ++level_;
    drifts_ = patience_ - 1;
    climbed_ = true;
    solution_above_.resize(0);
    loose_tolerance_ = std::min(loose_tolerance_, error / 8);
  }

 private:
  double epsilon_;
  double loose_tolerance_;
  int level_ = 0;
  Index drifts_ = 0, patience_ = 4;
  bool climbed_ = false;
  Array solution_above_;
};

// Notices when rounding has stopped the error from falling.
class Plateau {
 public:
  bool reached(double error) {
    fruitless_ = error < 0.9 * best_ ? 0 : fruitless_ + 1;
    best_ = std::min(best_, error);
    return fruitless_ >= 6;
  }

 private:
  double best_ = std::numeric_limits<double>::infinity();
  int fruitless_ = 0;
};

class Solver {
 public:
  Solver(const Cost& cost, const Array& a, const Array& b, const SinkhornOptions& options,
         const Workers& workers)
      : cost_(cost),
        options_(options),
        workers_(workers),
        kernel_(cost, a, b, options.cache_bytes, workers),
        g_(Array::Zero(b.size())) {}

  SinkhornRecord solve(VectorOut f, VectorOut g) {
    double error = descend();
    // The error hardly feels a column with little or no mass, so it does not vouch for that potential.
    if (settle(kernel_.b() < 1e-3 / static_cast<double>(g_.size()), options_.epsilon)) error = measure();
    f = kernel_.f();
    g = g_;
    return {error, std::move(history_)};
  }

 private:
  bool out_of_iterations() const { return static_cast<Index>(history_.size()) >= options_.max_iterations; }

  double measure() {
    kernel_.build({g_, options_.epsilon, cutoff_for(options_.tolerance, g_.size()), true});
    return SemiDual(kernel_).error();
  }

  void rebuild(double epsilon, double target, bool exact) {
    const double cutoff = cutoff_for(target, g_.size());
    kernel_.build({g_, epsilon, cutoff, exact});
    // Scaling cannot bring back a column whose entries have all but vanished.
    const Array& b = kernel_.b();
    if (settle(kernel_.column_sums() < 1e-7 * b && b > 10 * std::exp(-cutoff), epsilon))
      kernel_.build({g_, epsilon, cutoff, exact});
  }

  // Returns the final error, and leaves the kernel built exactly at the final potential.
  double descend() {
    Schedule schedule(options_.epsilon, typical_gap(cost_), std::max(cost_.rows(), cost_.columns()));
    Plateau plateau;
    bool polishing = false;
    while (!out_of_iterations()) {
      const bool last = schedule.at_last_level(), conclusive = last && polishing;
      const double wanted = !last ? schedule.loose_tolerance() : polishing ? 0 : kFloatTolerance;
      const double target = std::max(wanted, options_.tolerance);
      rebuild(schedule.epsilon(), target, conclusive || target < kFloatTolerance);
      SemiDual dual(kernel_);
      const bool stalled = plateau.reached(dual.error());
      if (conclusive && (dual.error() <= target || stalled)) return dual.error();

      // The margin lets the next build confirm convergence despite rounding.
      iterate(dual, conclusive ? target / 2 : target);
      g_ += schedule.epsilon() * (dual.w() - (kernel_.b() * dual.w()).sum());
      if (stalled || std::max(dual.error(), dual.noise()) <= target) {
        if (!conclusive) plateau = {};
        polishing = polishing || last;
        schedule.solved(g_);
      } else if (dual.spread() > kLongWay) {
        plateau = {};
        schedule.drifted(dual.error());
      }
    }
    return measure();
  }

  // Improves until the error is down to `target`, or the kernel needs rebuilding.
  void iterate(SemiDual& dual, double target) {
    for (int step = 0; step < kIterationsPerBuild && !dual.outgrew_kernel() && !out_of_iterations(); ++step) {
      const double aim = std::max(target, dual.noise());
      if (dual.error() <= aim) return;
      dual.improve(aim);
      history_.push_back(dual.error());
    }
  }

  // Takes Sinkhorn's step for the chosen columns in the log domain, where nothing underflows. That cannot
  // raise the error. Returns whether any was chosen.
  bool settle(const Eigen::Array<bool, Eigen::Dynamic, 1>& chosen, double epsilon) {
    std::vector<Index> columns;
    for (Index j = 0; j < chosen.size(); ++j)
      if (chosen[j]) columns.push_back(j);
    if (columns.empty()) return false;
    const Array log_a = kernel_.a().unaryExpr([](double mass) { return std::log(mass); });
    workers_.runs(columns.size(), 16, [&](Index first, Index count, int) {
      for (Index k = first; k < first + count; ++k) {
        const Array exponents = log_a + (kernel_.f() - cost_.column(columns[k]).array()) / epsilon;
        const double top = exponents.maxCoeff();
        g_[columns[k]] = -epsilon * (top + std::log((exponents - top).max(-700.0).exp().sum()));
      }
    });
    return true;
  }

  const Cost& cost_;
  const SinkhornOptions& options_;
  const Workers& workers_;
  GibbsKernel kernel_;
  Array g_;
  std::vector<double> history_;
};

void check_problem(const VectorIn& a, const VectorIn& b, double epsilon) {
  require(epsilon > 0 && std::isfinite(epsilon) && std::isfinite(1 / epsilon),
          "epsilon must be positive and finite, and so must 1 / epsilon");
  for (const VectorIn* masses : {&a, &b})
    require((masses->array() >= 0).all() && std::abs(masses->sum() - 1) < 1e-9,
            "masses must be non-negative and sum to one");
}

}  // namespace

SinkhornRecord sinkhorn(const Cost& cost, const VectorIn& a, const VectorIn& b,
                        const SinkhornOptions& options, VectorOut f, VectorOut g, const Workers& workers) {
  check_problem(a, b, options.epsilon);
  require(options.tolerance > 0, "tol must be positive");
  require(options.cache_bytes >= 0, "cache_bytes must not be negative");
  return Solver(cost, a, b, options, workers).solve(f, g);
}

void transport_plan(const Cost& cost, const VectorIn& a, const VectorIn& b, const VectorIn& g, double epsilon,
                    MatrixOut plan, const Workers& workers) {
  check_problem(a, b, epsilon);
  GibbsKernel(cost, a, b, 0, workers).write_plan(g, epsilon, plan);
}

}  // namespace unbraid
