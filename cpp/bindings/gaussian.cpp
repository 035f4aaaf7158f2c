#include "maps/gaussian.hpp"

#include "bindings/convert.hpp"

namespace unbraid::bindings {
namespace {

Doubles multiply_blocks(const Integers& starts, const Doubles& rows, const Doubles& flat, int threads) {
  const auto left = matrix(rows);
  const auto right = vector(flat);
  const Blocks blocks(indices(starts), left.cols());
  Doubles result({left.rows(), left.cols()});
  const auto out = matrix_out(result);
  run(threads, [&](const Workers& workers) { block_multiply(blocks, left, right, out, workers); });
  return result;
}

Doubles products(const Integers& starts, const Doubles& left, const Doubles& right, int threads) {
  const auto left_in = matrix(left), right_in = matrix(right);
  const Blocks blocks(indices(starts), left_in.cols());
  Doubles result(blocks.entries());
  const auto out = vector_out(result);
  run(threads, [&](const Workers& workers) { block_products(blocks, left_in, right_in, out, workers); });
  return result;
}

py::tuple eigen(const Integers& starts, const Doubles& flat, int threads) {
  require(starts.size() > 0 && starts.data()[starts.size() - 1] <= flat.size(), "too few correlations");
  const Blocks blocks(indices(starts), starts.data()[starts.size() - 1]);
  const auto in = vector(flat);
  Doubles values(blocks.side()), basis(in.size());
  const auto values_out = vector_out(values), basis_out = vector_out(basis);
  run(threads, [&](const Workers& workers) { block_eigen(blocks, in, values_out, basis_out, workers); });
  return py::make_tuple(values, basis);
}

py::tuple roots(const Integers& starts, const Doubles& values, const Doubles& basis, int threads) {
  const auto values_in = vector(values), basis_in = vector(basis);
  const Blocks blocks(indices(starts), values.size());
  Doubles spectrum(blocks.side()), root(basis.size()), inverse(basis.size()), null(basis.size());
  const GaussianRoots out{vector_out(spectrum), vector_out(root), vector_out(inverse), vector_out(null)};
  run(threads, [&](const Workers& workers) { gaussian_roots(blocks, values_in, basis_in, out, workers); });
  return py::make_tuple(spectrum, root, inverse, null);
}

py::tuple influence(const Integers& starts, const Doubles& spectrum, const Doubles& basis,
                    const Doubles& rows, const Doubles& direction, const Doubles& origin,
                    const Doubles& importance, int threads) {
  const auto rows_in = matrix(rows);
  const auto spectrum_in = vector(spectrum), basis_in = vector(basis);
  const Blocks blocks(indices(starts), rows_in.cols());
  const Sensitivity sensitivity{vector(direction), vector(origin), vector(importance)};
  Doubles on_latents({rows_in.rows(), rows_in.cols()}), on_attribution({rows_in.rows(), rows_in.cols()});
  const auto latents_out = matrix_out(on_latents), weights_out = matrix_out(on_attribution);
  run(threads, [&](const Workers& workers) {
    gaussian_influence(blocks, spectrum_in, basis_in, rows_in, sensitivity, latents_out, weights_out,
                       workers);
  });
  return py::make_tuple(on_latents, on_attribution);
}

const Section section([](py::module_& module) {
  module.def("block_multiply", multiply_blocks, "starts"_a, "rows"_a, "matrix"_a, "threads"_a);
  module.def("block_products", products, "starts"_a, "left"_a, "right"_a, "threads"_a);
  module.def("block_eigen", eigen, "starts"_a, "matrix"_a, "threads"_a);
  module.def("gaussian_roots", roots, "starts"_a, "values"_a, "basis"_a, "threads"_a);
  module.def("gaussian_influence", influence, "starts"_a, "spectrum"_a, "basis"_a, "rows"_a, "direction"_a,
             "origin"_a, "importance"_a, "threads"_a);
});

}  // namespace
}  // namespace unbraid::bindings
