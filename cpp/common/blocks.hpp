// Block-diagonal matrices, stored block after block, each row by row.
#pragma once

#include <vector>

#include "common/common.hpp"
#include "common/parallel.hpp"

namespace unbraid {

using Strided = Eigen::Ref<const Matrix, 0, Eigen::OuterStride<>>;
using StridedOut = Eigen::Ref<Matrix, 0, Eigen::OuterStride<>>;

struct Block {
  Index first, size, offset;

  MatrixIn in(const VectorIn& flat) const { return {flat.data() + offset, size, size}; }
  MatrixOut in(VectorOut& flat) const { return {flat.data() + offset, size, size}; }
};

class Blocks {
 public:
  Blocks(const IndicesIn& starts, Index side);

  Index side() const { return side_; }
  Index entries() const { return entries_; }

  // Runs task(block, workers). A few blocks, or large ones, share the threads within; small ones take one
  // each.
  void each(const Workers& workers, const std::function<void(const Block&, const Workers&)>& task) const;

 private:
  std::vector<Block> blocks_;
  Index side_, entries_ = 0;
};

// out = left * right, in panels that do not depend on the number of threads.
void multiply(Strided left, Strided right, StridedOut out, const Workers& workers);

// out = rows * matrix.
void block_multiply(const Blocks& blocks, MatrixIn rows, VectorIn matrix, MatrixOut out,
                    const Workers& workers);

// The diagonal blocks of left' * right.
void block_products(const Blocks& blocks, MatrixIn left, MatrixIn right, VectorOut out,
                    const Workers& workers);

}  // namespace unbraid
