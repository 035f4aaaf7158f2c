// Transport costs, read a few rows at a time so that a point cloud never needs its whole matrix.
#pragma once

#include "common/common.hpp"

namespace unbraid {

class Cost {
 public:
  Cost(Index rows, Index columns) : rows_(rows), columns_(columns) {
    require(rows > 0 && columns > 0, "cost must have at least one row and one column");
  }
  virtual ~Cost() = default;

  Index rows() const { return rows_; }
  Index columns() const { return columns_; }

  // Writes rows [first, first + count) to the top of `out`, which has `columns()` columns.
  virtual void read_rows(Index first, Index count, Matrix& out) const = 0;
  virtual Vector column(Index j) const = 0;

 private:
  Index rows_, columns_;
};

class MatrixCost final : public Cost {
 public:
  explicit MatrixCost(const MatrixIn& values) : Cost(values.rows(), values.cols()), values_(values) {}

  void read_rows(Index first, Index count, Matrix& out) const override {
    out.topRows(count) = values_.middleRows(first, count);
  }
  Vector column(Index j) const override { return values_.col(j); }

 private:
  MatrixIn values_;
};

// |x_i - y_j|^2, from differences: expanding the square would cancel for points far from the origin.
class SquaredDistances final : public Cost {
 public:
  SquaredDistances(const MatrixIn& x, const MatrixIn& y)
      : Cost(x.rows(), y.rows()), x_(x), y_(y.transpose()) {
    require(x.cols() == y.cols(), "x and y must have the same number of columns");
  }

  void read_rows(Index first, Index count, Matrix& out) const override {
    Index j = 0;
    for (; j + kStrip <= columns(); j += kStrip) read_strip<kStrip>(first, count, j, out);
    for (; j < columns(); ++j) read_strip<1>(first, count, j, out);
  }
  Vector column(Index j) const override {
    return (x_.rowwise() - y_.col(j).transpose()).rowwise().squaredNorm();
  }

 private:
  static constexpr int kStrip = 16;  // Few enough sums to stay in registers.

  template <int Width>
  void read_strip(Index first, Index count, Index j, Matrix& out) const {
    using Strip = Eigen::Array<double, 1, Width>;
    for (Index i = 0; i < count; ++i) {
      Strip sum = Strip::Zero();
      for (Index k = 0; k < y_.rows(); ++k) sum += (Strip::Map(&y_(k, j)) - x_(first + i, k)).square();
      Strip::Map(&out(i, j)) = sum;
    }
  }

  MatrixIn x_;
  Matrix y_;  // dimensions x points
};

}  // namespace unbraid
