// Array views and argument checks shared by every kernel.
#pragma once

#include <Eigen/Core>
#include <stdexcept>

namespace unbraid {

using Index = Eigen::Index;
using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Vector = Eigen::VectorXd;

// Kernels read through `...In` views and write to buffers that the caller owns.
using MatrixIn = Eigen::Map<const Matrix>;
using MatrixOut = Eigen::Map<Matrix>;
using VectorIn = Eigen::Map<const Vector>;
using VectorOut = Eigen::Map<Vector>;
using IndicesIn = Eigen::Map<const Eigen::Matrix<std::int64_t, Eigen::Dynamic, 1>>;

inline void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

// Whether `starts` cuts [0, total) into consecutive runs.
inline bool is_partition(const IndicesIn& starts, Index total) {
  if (starts.size() == 0 || starts[0] != 0 || starts[starts.size() - 1] != total) return false;
  for (Index i = 1; i < starts.size(); ++i)
    if (starts[i] < starts[i - 1]) return false;
  return true;
}

}  // namespace unbraid
