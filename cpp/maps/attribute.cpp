#include "maps/attribute.hpp"

namespace unbraid {

void attribute(const Reach& reach, MatrixIn weights, MatrixIn scores, MatrixOut out, const Workers& workers) {
  reach.check();
  require(scores.cols() == reach.latents && weights.cols() == reach.count.sum() &&
              (weights.rows() == 1 || weights.rows() == scores.rows()),
          "the weights do not match the scores");
  workers.runs(scores.rows(), 1 + (1 << 18) / (weights.cols() + 1), [&](Index first, Index count, int) {
    for (Index row = first; row < first + count; ++row) {
      const double* weight = weights.data() + (weights.rows() == 1 ? 0 : row * weights.cols());
      for (Index column = 0; column < out.cols(); weight += reach.count[column++])
        out(row, column) = VectorIn(weight, reach.count[column])
                               .dot(scores.row(row).segment(reach.first[column], reach.count[column]));
    }
  });
}

}  // namespace unbraid
