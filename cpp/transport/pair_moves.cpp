#include "transport/pair_moves.hpp"

#include <cstdint>

namespace unbraid {
namespace {

constexpr Index kRun = 256;  // Points that go through the whole chain together, and so stay in cache.

using Run = Eigen::Array<double, Eigen::Dynamic, 1, Eigen::ColMajor, kRun>;
using Cells = Eigen::Array<std::int32_t, Eigen::Dynamic, 1, Eigen::ColMajor, kRun>;
using TwoNodes = Eigen::Array4d;

}  // namespace

void move_pairs(IndicesIn pairs, MatrixIn tables, Index side, double limit, MatrixOut points,
                const Workers& workers) {
  require(side > 1 && side < 1024 && limit > 0 && tables.cols() == 2 * side * side,
          "the tables do not match the grid");
  require(pairs.size() == 2 * tables.rows() && (pairs.array() >= 0 && pairs.array() < points.rows()).all(),
          "each move needs two of the coordinates");
  const double density = double(side - 1) / (2 * limit), last = double(side - 1) - 1e-9;
  // A coordinate that is not a number falls in the first cell.
  const auto on_grid = [=](double value) {
    const double place = (value + limit) * density, above = place > 0 ? place : 0;
    return above < last ? above : last;
  };
  workers.runs(points.cols(), kRun, [&](Index first, Index count, int) {
    Matrix own = points.middleCols(first, count);
    for (Index move = 0; move < tables.rows(); ++move) {
      double *x = &own(pairs[2 * move], 0), *y = &own(pairs[2 * move + 1], 0);
      Run down = Run::Map(x, count).unaryExpr(on_grid), across = Run::Map(y, count).unaryExpr(on_grid);
      const Cells row = down.cast<std::int32_t>(), column = across.cast<std::int32_t>();
      down -= row.cast<double>();
      across -= column.cast<double>();
      for (Index k = 0; k < count; ++k) {
        const double* node = tables.data() + move * tables.cols() + 2 * (row[k] * side + column[k]);
        const TwoNodes upper = TwoNodes::Map(node);
        const TwoNodes between = upper + down[k] * (TwoNodes::Map(node + 2 * side) - upper);
        x[k] += between[0] + across[k] * (between[2] - between[0]);
        y[k] += between[1] + across[k] * (between[3] - between[1]);
      }
    }
    points.middleCols(first, count) = own;
  });
}

}  // namespace unbraid
