#include "maps/dcor.hpp"

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>

namespace unbraid {
namespace {

// What every pair needs to know about one column.
struct Column {
  std::vector<std::uint32_t> order, ranks;  // The row at each rank and its inverse; ties go either way.
  Vector values, distance_sums;             // By rank; the sums are over all rows, of |value - other|.
  double distance_total = 0;
};

Column describe(const MatrixIn& columns, Index j) {
  const Index n = columns.rows();
  std::vector<std::pair<double, std::uint32_t>> sorted(n);
  for (Index i = 0; i < n; ++i) {
    sorted[i] = {columns(i, j), static_cast<std::uint32_t>(i)};
    require(std::isfinite(sorted[i].first), "columns must be finite");
  }
  std::sort(sorted.begin(), sorted.end());

  Column column{std::vector<std::uint32_t>(n), std::vector<std::uint32_t>(n), Vector(n), Vector(n)};
  Vector& values = column.values;
  for (Index rank = 0; rank < n; ++rank) {
    values[rank] = sorted[rank].first;
    column.order[rank] = sorted[rank].second;
    column.ranks[sorted[rank].second] = static_cast<std::uint32_t>(rank);
  }
  // U-centring removes whatever is added to all of one row's distances, so pulling in the two extremes
  // changes nothing. It spares the sums a lone outlier, and makes every degenerate column exactly constant.
  values[0] = values[1];
  values[n - 1] = values[n - 2];
  // Halving first keeps the differences from overflowing.
  const double median = values[n / 2];
  values = values.array() / 2 - median / 2;
  if (const double reach = values.cwiseAbs().maxCoeff(); reach > 0) values /= reach;

  const double total = values.sum();
  double below = 0;
  for (Index rank = 0; rank < n; ++rank) {
    column.distance_sums[rank] = values[rank] * static_cast<double>(2 * rank - n) + total - 2 * below;
    below += values[rank];
  }
  column.distance_total = column.distance_sums.sum();
  return column;
}

struct Totals {
  double count = 0, sum = 0;
};

// The count and sum of the values inserted so far below a given rank. Each node of this eight-way tree holds
// running totals over its children, so a step is one vector addition, with no branch to mispredict.
class RankTotals {
 public:
  explicit RankTotals(Index ranks) {
    Index nodes = 0;
    for (Index width = ranks; width > 1; nodes += width) {
      level_starts_.push_back(nodes);
      width = (width + kFan - 1) / kFan;
    }
    nodes_.resize(nodes);
    for (int child = 0; child < kFan; ++child)
      for (int other = 0; other < kFan; ++other) later_[child][other] = other > child ? 1.0 : 0.0;
  }

  // Returns the totals below `rank`, then inserts the value there.
  Totals insert(std::uint32_t rank, double value) {
    Totals below;
    for (const Index start : level_starts_) {
      const std::uint32_t child = rank % kFan;
      rank /= kFan;
      Node& node = nodes_[start + rank];
      below.count += node.counts[child];
      below.sum += node.sums[child];
      node.counts += later_[child];
      node.sums += later_[child] * value;
    }
    return below;
  }

 private:
  static constexpr int kFan = 8;
  using Children = Eigen::Array<double, kFan, 1>;
  struct Node {
    Children counts = Children::Zero(), sums = Children::Zero();
  };
  std::vector<Node> nodes_;
  std::vector<Index> level_starts_;
  std::array<Children, kFan> later_;  // Ones at the children after each child.
};

// n (n - 3) times the unbiased squared distance covariance. Taking the rows in order of x,
//   sum_ik |x_i - x_k| |y_i - y_k| = 2 sum_i x_i (sum_{k<i} |y_i - y_k| - sum_{k>i} |y_i - y_k|).
double covariance(const Column& x, const Column& y) {
  const Index rows = x.values.size();
  RankTotals totals(rows);
  double products = 0, sum_products = 0, seen = 0;
  for (Index i = 0; i < rows; ++i) {
    const std::uint32_t rank = y.ranks[x.order[i]];
    const double value = y.values[rank];
    const Totals below = totals.insert(rank, value);
    const double to_earlier = value * (2 * below.count - static_cast<double>(i)) + seen - 2 * below.sum;
    seen += value;
    products += x.values[i] * (2 * to_earlier - y.distance_sums[rank]);
    sum_products += x.distance_sums[i] * y.distance_sums[rank];
  }
  const auto n = static_cast<double>(rows);
  return 2 * products - 2 * sum_products / (n - 2) +
         x.distance_total * y.distance_total / ((n - 1) * (n - 2));
}

}  // namespace

void distance_correlations(const MatrixIn& columns, MatrixOut correlations, const Workers& workers) {
  require(columns.rows() >= 4, "distance correlation needs at least four rows");
  require(columns.rows() <= std::numeric_limits<std::int32_t>::max(), "columns has too many rows");
  const Index d = columns.cols();
  std::vector<Column> described(d);
  Vector deviations(d);
  workers.each(d, [&](Index j, int) {
    described[j] = describe(columns, j);
    deviations[j] = std::sqrt(std::max(covariance(described[j], described[j]), 0.0));
    correlations(j, j) = deviations[j] > 0 ? 1 : 0;
  });
  workers.runs(d * d, 1 + (Index{1} << 16) / columns.rows(), [&](Index first, Index count, int) {
    for (Index pair = first; pair < first + count; ++pair) {
      const Index j = pair / d, k = pair % d;
      if (k >= j) continue;
      const double scale = deviations[j] * deviations[k];
      correlations(j, k) = correlations(k, j) =
          scale > 0 ? std::clamp(covariance(described[j], described[k]) / scale, -1.0, 1.0) : 0;
    }
  });
}

}  // namespace unbraid
