#include "maps/dcor.hpp"

#include "bindings/convert.hpp"

namespace unbraid::bindings {
namespace {

Doubles correlate(const Doubles& columns, int threads) {
  const auto in = matrix(columns);
  Doubles correlations({in.cols(), in.cols()});
  const auto out = matrix_out(correlations);
  run(threads, [&](const Workers& workers) { distance_correlations(in, out, workers); });
  return correlations;
}

const Section section([](py::module_& module) {
  module.def("distance_correlations", &correlate, "columns"_a, "threads"_a,
             "Bias-corrected squared distance correlations between all pairs of columns.");
});

}  // namespace
}  // namespace unbraid::bindings
