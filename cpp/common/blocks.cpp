#include "common/blocks.hpp"

namespace unbraid {
namespace {

constexpr Index kPanel = 128;

}  // namespace

Blocks::Blocks(const IndicesIn& starts, Index side) : side_(side) {
  require(is_partition(starts, side), "the blocks do not cover the columns");
  for (Index block = 0; block + 1 < starts.size(); ++block) {
    const Index size = starts[block + 1] - starts[block];
    if (size > 0) blocks_.push_back({starts[block], size, entries_});
    entries_ += size * size;
  }
}

void Blocks::each(const Workers& workers,
                  const std::function<void(const Block&, const Workers&)>& task) const {
  const auto shares = [&](const Block& block) { return blocks_.size() < 4 || block.size > kPanel; };
  for (const Block& block : blocks_)
    if (shares(block)) task(block, workers);
  if (blocks_.size() < 4) return;
  workers.each(Index(blocks_.size()), [&](Index at, int) {
    if (!shares(blocks_[at])) task(blocks_[at], Workers(1, [] {}));
  });
}

void multiply(Strided left, Strided right, StridedOut out, const Workers& workers) {
  // A panel is worth a thread only with about a million products in it.
  const Index panel = std::max(kPanel, (Index{1} << 20) / (right.size() + 1));
  workers.runs(left.rows(), panel, [&](Index first, Index count, int) {
    out.middleRows(first, count).noalias() = left.middleRows(first, count) * right;
  });
}

void block_multiply(const Blocks& blocks, MatrixIn rows, VectorIn matrix, MatrixOut out,
                    const Workers& workers) {
  require(matrix.size() == blocks.entries(), "the matrix does not match its blocks");
  blocks.each(workers, [&](const Block& block, const Workers& team) {
    multiply(rows.middleCols(block.first, block.size), block.in(matrix),
             out.middleCols(block.first, block.size), team);
  });
}

void block_products(const Blocks& blocks, MatrixIn left, MatrixIn right, VectorOut out,
                    const Workers& workers) {
  require(left.rows() == right.rows() && left.cols() == right.cols(), "the factors differ in shape");
  const bool symmetric = left.data() == right.data();
  blocks.each(workers, [&](const Block& block, const Workers& team) {
    MatrixOut product = block.in(out);
    team.runs(block.size, kPanel, [&](Index first, Index count, int) {
      const Index skipped = symmetric ? first : 0, width = block.size - skipped, later = width - count;
      product.block(first, skipped, count, width).noalias() =
          left.middleCols(block.first + first, count).transpose() *
          right.middleCols(block.first + skipped, width);
      if (symmetric)
        product.block(first + count, first, later, count) =
            product.block(first, first + count, count, later).transpose();
    });
  });
}

}  // namespace unbraid
