// The matrix K whose row i is softmax_j(log b_j + (g_j - cost_ij) / epsilon), and products with it.
//
// With the potential g folded in, every entry lies in [0, 1] however large the costs are. Each block of
// rows is kept in the form that is quickest to read, or recomputed on each use once the budget is spent.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "common/parallel.hpp"
#include "transport/cost.hpp"

namespace unbraid {

using Array = Eigen::ArrayXd;

class GibbsKernel {
 public:
  struct Recipe {
    Array g;
    double epsilon;
    double cutoff;  // Entries below exp(-cutoff) times the largest in their row may be dropped.
    bool exact;     // Whether `column_sums` and `f` need exponentials in double precision.
  };
  // Rewrites, in place, one value for each of the rows [first, first + count).
  using RowMap = std::function<void(Index first, Index count, double* values)>;

  // `a` and `b` sum to one. The cost and the workers must outlive the kernel.
  GibbsKernel(const Cost& cost, const Array& a, const Array& b, Index cache_bytes, const Workers& workers);

  void build(Recipe recipe);

  const Array& a() const { return a_; }
  const Array& b() const { return b_; }
  double cutoff() const { return recipe_.cutoff; }
  // K' a, summed before any entry is rounded for storage.
  const Array& column_sums() const { return column_sums_; }
  // The potential that makes each row sum to one.
  const Array& f() const { return f_; }
  // A generous estimate of the relative error of the products below.
  double rounding() const { return rounding_; }

  // K' map(K x), reading K once.
  Array sweep(const Array& x, const RowMap& map);
  // The transpose of K's squared entries, times `weights`.
  Array weighted_squares(const Array& weights);

  // Writes diag(a) K in double precision with nothing dropped. Needs no `build`.
  void write_plan(const Array& g, double epsilon, MatrixOut plan);

 private:
  static constexpr Index kBlockRows = 8;
  using Floats = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  enum class Form { kDense, kSparse, kRecomputed };

  struct Block {
    Index first = 0, rows = 0;
    Form form = Form::kRecomputed;
    Floats dense;
    // Sparse entries keep double precision: a nearly deterministic row has its information in 1 - K_ij.
    std::vector<double> values;
    std::vector<std::uint32_t> columns;
    std::array<Index, kBlockRows + 1> starts{};
  };

  struct Scratch {
    Matrix exponents;
    Array entries;
    Floats dense;
    Eigen::VectorXf sums;
    std::vector<std::uint32_t> columns;
  };

  Scratch& scratch_for(int worker);
  std::array<double, kBlockRows> read_exponents(const Block& block, Scratch& scratch) const;
  Index build_block(Block& block, Index allowance, Scratch& scratch, Array& sums);
  void store_sparse(Block& block, Scratch& scratch, Array& sums);
  void store_dense(const Block& block, Floats& dense, Scratch& scratch, Array& sums);
  const Floats& dense_entries(const Block& block, Scratch& scratch) const;
  template <class Work>
  std::vector<Index> cut_into_lanes(Work&& work) const;
  template <class Task>
  Array sum_over_lanes(const std::vector<Index>& cuts, Task&& task);
  template <class Sparse, class Dense>
  Array sum_over_blocks(Sparse&& add_sparse, Dense&& add_dense);

  const Cost& cost_;
  const Workers& workers_;
  Array a_, b_, log_b_;
  Index cache_bytes_;
  Recipe recipe_{};
  Array column_sums_, f_, row_sums_;
  double rounding_ = 0;
  std::vector<Block> blocks_;
  std::vector<Index> build_cuts_, sweep_cuts_;
  std::vector<Array> lane_sums_;
  std::vector<Scratch> scratch_;
};

}  // namespace unbraid
