#include "maps/gaussian.hpp"

#include <Eigen/Eigenvalues>

namespace unbraid {
namespace {

constexpr double kSingular = 1e-10;  // eigenvalues below this share of the largest are rounding error

Matrix product(Strided left, Strided right, const Workers& workers) {
  Matrix out(left.rows(), right.cols());
  multiply(left, right, out, workers);
  return out;
}

// basis * diag(values) * basis'
Matrix with_spectrum(Strided basis, const Eigen::ArrayXd& values, const Workers& workers) {
  return product(basis, Matrix(values.matrix().asDiagonal() * basis.transpose()), workers);
}

Eigen::ArrayXd reciprocal(const Eigen::ArrayXd& spectrum) { return (spectrum > 0).select(1 / spectrum, 0); }

// Vectors f with sum f f' = 1 / (a + b) over the positive spectrum, to a relative error of 1e-4: a pivoted
// Cholesky factor. Their number grows with the logarithm of the condition number.
std::vector<Eigen::ArrayXd> cauchy_factors(const Eigen::ArrayXd& spectrum) {
  std::vector<Eigen::ArrayXd> factors;
  const Eigen::ArrayXd positive = (spectrum > 0).cast<double>();
  Eigen::ArrayXd left_over = positive;  // on the diagonal, as a share of it
  for (Index pivot; Index(factors.size()) < spectrum.size() && left_over.maxCoeff(&pivot) > 1e-4;) {
    Eigen::ArrayXd column = positive / (spectrum + spectrum[pivot]);
    for (const auto& factor : factors) column -= factor * factor[pivot];
    factors.push_back(column / std::sqrt(column[pivot]));
    left_over -= 2 * spectrum * factors.back().square();
  }
  return factors;
}

// With s = (v^2 - 1)/2 and S = diag(s), a row v changes the root by
//   dL = sum_f (q q' + 2 M S M) - S L - L S + constant,   Q = V diag(f) V',  q = Q v,  M = Q L,
// so the cost for a row is quadratic in the block's size, not cubic.
void block_influence(const Eigen::ArrayXd& spectrum, MatrixIn basis, Strided rows, MatrixIn direction,
                     MatrixIn origin, const Vector& importance, StridedOut on_latents,
                     StridedOut on_attribution, const Workers& workers) {
  const Matrix root = with_spectrum(basis, spectrum, workers);
  const Matrix range = with_spectrum(basis, (spectrum > 0).cast<double>(), workers);
  const Matrix origin_t = origin.transpose(), weighted_root = importance.asDiagonal() * root;

  // The terms that are linear in s.
  Matrix latents_by_scale = -range.cwiseProduct(origin_t),
         weights_by_scale = -root.cwiseProduct(weighted_root);
  latents_by_scale.diagonal() -= range.cwiseProduct(direction).colwise().sum().transpose();
  weights_by_scale.diagonal() += Vector(weights_by_scale.colwise().sum().transpose());
  on_latents.setZero();
  on_attribution.setZero();

  const Index size = spectrum.size();
  for (const auto& factor : cauchy_factors(spectrum)) {
    const Matrix q = with_spectrum(basis, factor, workers),
                 m = with_spectrum(basis, factor * spectrum, workers);
    const Matrix whitened_q = with_spectrum(basis, factor * reciprocal(spectrum), workers);
    latents_by_scale +=
        2 * (m.cwiseProduct(product(q, direction, workers)) + q.cwiseProduct(product(m, origin_t, workers)));
    weights_by_scale += 2 * m.cwiseProduct(product(m, weighted_root, workers));
    workers.runs(rows.rows(), size > 128 ? 128 : 256, [&](Index first, Index count, int) {
      const Workers alone(1, [] {});
      const Matrix plain = product(rows.middleRows(first, count), q, alone);
      const Matrix whitened = product(rows.middleRows(first, count), whitened_q, alone);
      on_latents.middleRows(first, count) += plain.cwiseProduct(product(whitened, direction, alone)) +
                                             whitened.cwiseProduct(product(plain, origin_t, alone));
      on_attribution.middleRows(first, count) += 2 * plain.cwiseProduct(product(plain, weighted_root, alone));
    });
  }
  const Matrix scales = (rows.array().square() - 1) / 2;
  on_latents += product(scales, latents_by_scale, workers);
  on_attribution += 2 * product(scales, weights_by_scale, workers);
}

}  // namespace

void block_eigen(const Blocks& blocks, VectorIn matrix, VectorOut values, VectorOut basis,
                 const Workers& workers) {
  require(matrix.size() == blocks.entries(), "the correlations do not match their blocks");
  require(matrix.allFinite(), "the correlations are not finite");
  blocks.each(workers, [&](const Block& block, const Workers&) {
    const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(Eigen::MatrixXd(block.in(matrix)));
    require(solver.info() == Eigen::Success, "the correlation matrix has no eigendecomposition");
    values.segment(block.first, block.size) = solver.eigenvalues();
    block.in(basis) = solver.eigenvectors();
  });
}

void gaussian_roots(const Blocks& blocks, VectorIn eigenvalues, VectorIn basis, GaussianRoots out,
                    const Workers& workers) {
  require(basis.size() == blocks.entries(), "the eigenvectors do not match their blocks");
  blocks.each(workers, [&](const Block& block, const Workers& team) {
    const auto values = eigenvalues.segment(block.first, block.size).array();
    const Eigen::ArrayXd spectrum = (values > kSingular * values.abs().maxCoeff()).select(values.sqrt(), 0);
    out.spectrum.segment(block.first, block.size) = spectrum;
    block.in(out.root) = with_spectrum(block.in(basis), spectrum, team);
    block.in(out.inverse) = with_spectrum(block.in(basis), reciprocal(spectrum), team);
    block.in(out.null) = with_spectrum(block.in(basis), (spectrum == 0).cast<double>(), team);
  });
}

void gaussian_influence(const Blocks& blocks, VectorIn spectrum, VectorIn basis, MatrixIn rows,
                        const Sensitivity& sensitivity, MatrixOut on_latents, MatrixOut on_attribution,
                        const Workers& workers) {
  require(spectrum.size() == blocks.side() && sensitivity.importance.size() == blocks.side() &&
              basis.size() == blocks.entries() && sensitivity.direction.size() == blocks.entries() &&
              sensitivity.origin.size() == blocks.entries() && spectrum.allFinite(),
          "the map's arrays do not match its blocks");
  blocks.each(workers, [&](const Block& block, const Workers& team) {
    const Index first = block.first, size = block.size;
    block_influence(spectrum.segment(first, size), block.in(basis), rows.middleCols(first, size),
                    block.in(sensitivity.direction), block.in(sensitivity.origin),
                    sensitivity.importance.segment(first, size), on_latents.middleCols(first, size),
                    on_attribution.middleCols(first, size), team);
  });
}

}  // namespace unbraid
