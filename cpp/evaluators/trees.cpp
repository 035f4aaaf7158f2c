// Nearly all of a row's lanes follow the row's own path, so that path is walked once. At each of its splits
// the lanes that cross the threshold leave as "strays": a node, a packet of eight lanes, and a mask. Strays
// from many trees then descend together, a level at a time and without branches, and each adds the difference
// between its leaf and the row's own.
#include "evaluators/trees.hpp"

#include <cmath>
#include <limits>
#include <memory>

#include "evaluators/packet.hpp"

namespace unbraid {
namespace {

constexpr std::uint32_t kAll = 0xFF;
constexpr Index kBatch =
    1024;  // strays that descend together: enough to hide latency, few enough for the cache
constexpr Index kMaxPadding = 16;

// Strays, each a node and (packet << 8 | mask).
struct Strays {
  explicit Strays(Index capacity) : nodes(capacity + kPacket), lanes(capacity + kPacket) {}

  // Appends those of `from`'s eight strays at `first` that `chosen` picks.
  Index take(Index end, const Strays& from, Index first, std::uint32_t chosen) {
    compress(from.nodes.data() + first, chosen, nodes.data() + end);
    compress(from.lanes.data() + first, chosen, lanes.data() + end);
    return end + kSetBits.count[chosen];
  }

  Eigen::Array<std::int32_t, Eigen::Dynamic, 1> nodes, lanes;
};

// Where a column's packets lie. One more packet, of the row's own cell, serves the latents out of reach.
struct Slot {
  std::uint32_t first, count, cells, bounds;
  bool gaps;  // whether the row's cell, or that of any lane, can be missing
};

Index whole_packets(Index lanes) { return (lanes + kPacket - 1) / kPacket; }

template <class Cell>
class Walker {
 public:
  Walker(const Forest& forest, const Forest::Split<Cell>* splits, const Perturbation& moves)
      : forest_(forest),
        splits_(splits),
        moves_(moves),
        per_latent_(whole_packets(moves.draws)),
        packets_(per_latent_ * moves.reach.latents),
        outputs_(forest.intercept.size()),
        own_cells_(forest.columns.size()),
        filled_(3 * moves.lanes()),
        on_path_(packets_),
        own_values_(forest.roots.size() * forest.width),
        changes_(packets_ * outputs_ * kPacket),
        differences_(kPacket * (kBatch + packets_)),
        found_(2 * kPacket * (kBatch + packets_)),
        descending_(kPacket * (kBatch + packets_)),
        landed_(kPacket * (kBatch + packets_)) {
    Index reached = 0, cells = 0, bounds = 0;
    for (const Index column : forest.columns) reached += moves.reach.count[column];
    dense_ = Index(forest.columns.size()) * moves.reach.latents <= kMaxPadding * reached;
    for (const Index column : forest.columns) {
      const Index first = moves.reach.first[column] * per_latent_,
                  count = moves.reach.count[column] * per_latent_;
      slots_.push_back({std::uint32_t(first), std::uint32_t(count), std::uint32_t(cells + dense_ * first),
                        std::uint32_t(bounds), false});
      cells += (dense_ ? packets_ : count) + 1;
      bounds += 2 * kPacket * whole_packets(count);
    }
    require(packets_ * outputs_ < (1 << 23) && cells < (1 << 28), "too many draws for the tree evaluator");
    cells_.resize(cells * kPacket);
    missing_.resize(cells);
    bounds_.resize(bounds);
    for (int mask = 0; mask < 16; ++mask)
      for (int lane = 0; lane < 4; ++lane) spread_[mask][lane] = (mask >> lane) & 1;
  }

  void evaluate(Index row, double* own, double* moved) {
    const bool complete = load(row);
    changes_.setZero();
    if (complete && dense_ && forest_.level_sets.empty())
      walk<true>();
    else
      walk<false>();

    std::copy_n(forest_.intercept.data(), outputs_, own);
    for (std::size_t tree = 0; tree < forest_.roots.size(); ++tree)
      for (Index k = 0; k < forest_.width; ++k)
        own[forest_.first_output[tree] + k] += own_values_[tree * forest_.width + k];
    for (Index k = 0; k < outputs_; ++k)
      for (Index latent = 0; latent < moves_.reach.latents; ++latent)
        for (Index draw = 0; draw < moves_.draws; ++draw)
          *moved++ = own[k] + changes_[(k * packets_ + latent * per_latent_) * kPacket + draw];
  }

 private:
  using Packet = Eigen::Array<Cell, kPacket, 1>;
  using Cells = Eigen::Array<Cell, Eigen::Dynamic, 1>;

  // Fills the packets and their ranges. Returns whether no cell is missing.
  bool load(Index row) {
    bool complete = true;
    const Index draws = moves_.draws, stride = per_latent_ * kPacket;
    for (std::size_t position = 0; position < slots_.size(); ++position) {
      Slot& slot = slots_[position];
      const Index column = forest_.columns[position], size = moves_.lanes(column);
      const Cell own = own_cells_[position] = Cell(moves_.base(row, column));
      slot.gaps = std::isnan(own) || moves_.rules.scores_missing[column];
      complete = complete && !slot.gaps;

      if (dense_ && slot.count < packets_)
        cells_.segment(Index(slot.cells - slot.first) * kPacket, packets_ * kPacket) = own;
      moves_.fill(row, column, filled_.data(), filled_.data() + size);
      auto cells = cells_.segment(Index(slot.cells) * kPacket, Index(slot.count + 1) * kPacket);
      if (stride == draws) {
        cells.head(size) = filled_.head(size).template cast<Cell>();
        cells.tail(kPacket) = own;
      } else {
        cells = own;
        for (Index latent = 0; latent < moves_.reach.count[column]; ++latent)
          cells.segment(latent * stride, draws) =
              filled_.segment(latent * draws, draws).template cast<Cell>();
      }
      const Index padded = kPacket * whole_packets(slot.count);
      Cell* highest = bounds_.data() + slot.bounds;
      for (Index packet = 0; packet < padded; ++packet) {
        const auto lanes = Packet::Map(cells.data() + std::min<Index>(packet, slot.count) * kPacket);
        highest[packet] = lanes.maxCoeff();
        highest[padded + packet] = lanes.minCoeff();
      }
      if (slot.gaps) mark_missing(slot, std::isnan(own));
    }
    return complete;
  }

  // A packet must be looked at wherever a lane is missing and the row is not, or the reverse. Where both are,
  // it never parts from the row. No comparison with NaN holds, and every one of -infinity does.
  void mark_missing(const Slot& slot, bool own_missing) {
    constexpr Cell kInfinity = std::numeric_limits<Cell>::infinity(),
                   kNaN = std::numeric_limits<Cell>::quiet_NaN();
    Cell *highest = bounds_.data() + slot.bounds, *lowest = highest + kPacket * whole_packets(slot.count);
    for (std::uint32_t packet = 0; packet <= slot.count; ++packet) {
      const std::uint32_t missing =
          at_most(cells_.data() + Index(slot.cells + packet) * kPacket, kInfinity) ^ kAll;
      missing_[slot.cells + packet] = std::uint16_t(missing);
      if (packet == slot.count || !(missing || own_missing)) continue;
      const bool follows = own_missing && missing == kAll;
      highest[packet] = follows ? -kInfinity : kNaN;
      lowest[packet] = follows ? kNaN : -kInfinity;
    }
  }

  bool in_set(std::int32_t set, Cell level) const {
    return level >= 0 && level < Cell(forest_.levels) &&
           forest_.level_sets[set * forest_.levels + Index(level)];
  }

  // The lanes of a packet that go left. `Plain`: the slots are dense, no cell is missing, and
  // every split is a threshold.
  template <bool Plain>
  std::uint32_t lanes_left(std::int32_t node, std::uint32_t packet) const {
    const auto& split = splits_[node];
    if constexpr (Plain)
      return at_most(cells_.data() + (split.slot * (packets_ + 1) + packet) * kPacket, split.threshold);
    const Slot& slot = slots_[split.slot];
    const Forest::Route& route = forest_.routes[node];
    const Index place = slot.cells + std::min(packet - slot.first, slot.count);
    const Cell* cells = cells_.data() + place * kPacket;
    std::uint32_t left = 0;
    if (route.level_set < 0)
      left = at_most(cells, split.threshold);
    else
      for (int lane = 0; lane < kPacket; ++lane)
        left |= std::uint32_t(in_set(route.level_set, cells[lane])) << lane;
    const std::uint32_t missing = slot.gaps ? missing_[place] : 0;
    return (left & ~missing) | (route.missing_left & missing);
  }

  template <bool Plain>
  void walk() {
    Index found = 0;
    for (std::size_t tree = 0; tree < forest_.roots.size(); ++tree) {
      std::fill(on_path_.begin(), on_path_.end(), kAll);
      std::int32_t node = forest_.roots[tree];
      while (node >= 0) node = leave_path<Plain>(node, found);
      std::copy_n(forest_.leaf_values.data() + ~node * forest_.width, forest_.width,
                  own_values_.data() + tree * forest_.width);
      if (found < kBatch && tree + 1 < forest_.roots.size()) continue;
      descend<Plain>(found);
      found = 0;
    }
  }

  // Sends off the lanes that part from the row at this split, and returns the row's next node.
  template <bool Plain>
  std::int32_t leave_path(std::int32_t node, Index& found) {
    if (found + packets_ > found_.nodes.size() - kPacket) found = without_empty(found);
    const auto split = splits_[node];
    const Slot slot = slots_[split.slot];
    const Cell own = own_cells_[split.slot];
    const std::int32_t set = Plain ? -1 : forest_.routes[node].level_set;
    bool right = !(set < 0 ? own <= split.threshold : in_set(set, own));
    if (!Plain && slot.gaps && std::isnan(own)) right = !forest_.routes[node].missing_left;
    const std::uint32_t flip = right ? 0 : kAll, padded = std::uint32_t(kPacket * whole_packets(slot.count));
    const std::int32_t other = splits_[node].child[!right];
    const Cell* highest = bounds_.data() + slot.bounds;
    const Cell* nearest = highest + right * padded;
    for (std::uint32_t start = 0; start < padded; start += 64) {
      std::uint64_t crossing = 0;
      for (std::uint32_t at = start; at < std::min(padded, start + 64); at += kPacket) {
        const std::uint32_t bits =
            set < 0 ? at_most(nearest + at, split.threshold) ^ flip
                    : (at_most(highest + at, own) ^ kAll) | at_most(highest + padded + at, own - 1);
        crossing |= std::uint64_t(bits) << (at - start);
      }
      if (slot.count - start < 64) crossing &= (std::uint64_t{1} << (slot.count - start)) - 1;
      for (; crossing; crossing &= crossing - 1) {
        const std::uint32_t packet = slot.first + start + lowest_bit(crossing);
        const std::uint32_t mask = (lanes_left<Plain>(node, packet) ^ flip) & on_path_[packet];
        on_path_[packet] ^= std::uint16_t(mask);
        found_.nodes[found] = other;
        found_.lanes[found] = std::int32_t(packet << 8 | mask);
        ++found;
      }
    }
    return splits_[node].child[right];
  }

  // A deep tree can leave more empty strays than the list holds.
  Index without_empty(Index found) {
    Index kept = 0;
    for (Index at = 0; at < found; ++at) {
      found_.nodes[kept] = found_.nodes[at];
      found_.lanes[kept] = found_.lanes[at];
      kept += (found_.lanes[at] & kAll) != 0;
    }
    return kept;
  }

  // Comparing and sorting are separate passes. Where the processor may not run a load ahead of a store whose
  // address is unknown, as in many virtual machines, one pass would wait out every comparison.
  template <bool Plain>
  void descend(Index found) {
    Index landed = 0;
    while (found > 0) {
      Index descending = 0;
      found_.lanes.segment<kPacket>(found) = 0;
      for (Index at = 0; at < found; at += kPacket) {
        const std::uint32_t live = having(found_.lanes.data() + at, kAll);
        const std::uint32_t leaves =
            having(found_.nodes.data() + at, std::numeric_limits<std::int32_t>::min());
        descending = descending_.take(descending, found_, at, live & ~leaves);
        landed = landed_.take(landed, found_, at, live & leaves);
      }
      for (Index at = 0; at < descending; ++at) {
        const std::int32_t node = descending_.nodes[at], lanes = descending_.lanes[at];
        const std::int32_t going_left = lanes & std::int32_t(lanes_left<Plain>(node, lanes >> 8));
        std::copy_n(splits_[node].child, 2, &found_.nodes[2 * at]);
        found_.lanes[2 * at] = (lanes & ~std::int32_t(kAll)) | going_left;
        found_.lanes[2 * at + 1] = lanes ^ going_left;
      }
      found = 2 * descending;
    }
    settle(landed);
  }

  // Adds each landed stray's change to its lanes. Looking up and adding are separate passes, as in `descend`.
  void settle(Index landed) {
    using Four = Eigen::Array4d;
    const Index width = forest_.width, stride = packets_ * kPacket;
    const double *leaf_values = forest_.leaf_values.data(), *own_values = own_values_.data();
    const std::int32_t *leaf_tree = forest_.leaf_tree.data(), *leaves = landed_.nodes.data();
    std::int32_t* lanes = landed_.lanes.data();
    if (outputs_ > width)  // each tree has an output of its own
      for (Index at = 0; at < landed; ++at)
        lanes[at] += std::int32_t(forest_.first_output[leaf_tree[~leaves[at]]] * packets_ << 8);
    double* const differences = differences_.data();
    for (Index k = 0; k < width; ++k) {
      for (Index at = 0; at < landed; ++at)
        differences[at] =
            leaf_values[~leaves[at] * width + k] - own_values[leaf_tree[~leaves[at]] * width + k];
      double* const changes = changes_.data() + k * stride;
      for (Index at = 0; at < landed; ++at) {
        const std::int32_t stray = lanes[at];
        const double difference = differences[at];
        double* to = changes + (stray >> 8) * kPacket;
        const Four low = Four::Map(to) + difference * spread_[stray & 15];
        const Four high = Four::Map(to + 4) + difference * spread_[stray >> 4 & 15];
        Four::Map(to) = low;
        Four::Map(to + 4) = high;
      }
    }
  }

  const Forest& forest_;
  const Forest::Split<Cell>* const splits_;
  const Perturbation& moves_;
  const Index per_latent_, packets_, outputs_;
  bool dense_;  // whether each slot has a packet for every latent, which makes finding one quicker
  std::vector<Slot> slots_;
  Cells cells_, bounds_,
      own_cells_;  // bounds_: for each slot, its packets' highest cells and then their lowest
  Eigen::ArrayXd filled_;
  std::vector<std::uint16_t> on_path_;  // not bytes, since a byte store could alias anything
  std::vector<std::uint16_t> missing_;  // the missing lanes of each packet of cells
  std::vector<double> own_values_;
  Eigen::ArrayXd changes_;  // (output, packet, lane)
  Eigen::ArrayXd differences_;
  Strays found_, descending_, landed_;
  Eigen::Array4d spread_[16];  // a four-bit mask as zeros and ones
};

template <class Cell>
void walk_rows(const Forest& forest, const std::vector<Forest::Split<Cell>>& splits,
               const Perturbation& moves, MatrixOut own, MatrixOut moved, const Workers& workers) {
  std::vector<std::unique_ptr<Walker<Cell>>> walkers(workers.threads());
  workers.each(moves.rows(), [&](Index row, int worker) {
    if (!walkers[worker]) walkers[worker] = std::make_unique<Walker<Cell>>(forest, splits.data(), moves);
    walkers[worker]->evaluate(row, own.data() + row * own.cols(), moved.data() + row * moved.cols());
  });
}

}  // namespace

void evaluate_forest(const Forest& forest, const Perturbation& moves, MatrixOut own, MatrixOut moved,
                     const Workers& workers) {
  for (const Index column : forest.columns)
    require(column < moves.columns(), "a tree splits on a column that does not exist");
  if (forest.single)
    walk_rows(forest, forest.single_splits, moves, own, moved, workers);
  else
    walk_rows(forest, forest.double_splits, moves, own, moved, workers);
}

}  // namespace unbraid
