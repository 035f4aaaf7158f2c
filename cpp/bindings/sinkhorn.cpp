#include "transport/sinkhorn.hpp"

#include <pybind11/stl.h>

#include <memory>
#include <optional>

#include "bindings/convert.hpp"
#include "transport/gibbs_draw.hpp"
#include "transport/pair_moves.hpp"

namespace unbraid::bindings {
namespace {

// `x` alone is a cost matrix; with `y`, the two are point clouds.
std::unique_ptr<Cost> make_cost(const Doubles& x, const std::optional<Doubles>& y) {
  if (y) return std::make_unique<SquaredDistances>(matrix(x), matrix(*y));
  return std::make_unique<MatrixCost>(matrix(x));
}

py::tuple solve(const Doubles& x, const std::optional<Doubles>& y, const Doubles& a, const Doubles& b,
                double epsilon, double tol, Index max_iter, Index cache_bytes, int threads) {
  const auto cost = make_cost(x, y);
  Doubles f(cost->rows()), g(cost->columns());
  const auto a_in = vector(a), b_in = vector(b);
  const auto f_out = vector_out(f), g_out = vector_out(g);
  const SinkhornRecord record = run(threads, [&](const Workers& workers) {
    return sinkhorn(*cost, a_in, b_in, {epsilon, tol, max_iter, cache_bytes}, f_out, g_out, workers);
  });
  return py::make_tuple(f, g, record.error, Doubles(record.history.size(), record.history.data()));
}

Doubles plan(const Doubles& x, const std::optional<Doubles>& y, const Doubles& a, const Doubles& b,
             const Doubles& g, double epsilon, int threads) {
  const auto cost = make_cost(x, y);
  Doubles result({cost->rows(), cost->columns()});
  const auto a_in = vector(a), b_in = vector(b), g_in = vector(g);
  const auto out = matrix_out(result);
  run(threads,
      [&](const Workers& workers) { transport_plan(*cost, a_in, b_in, g_in, epsilon, out, workers); });
  return result;
}

Integers draw(const Doubles& queries, const Doubles& points, const Doubles& log_weights, double epsilon,
              const Doubles& uniforms, int threads) {
  const auto queries_in = matrix(queries), points_in = matrix(points);
  const auto weights_in = vector(log_weights), uniforms_in = vector(uniforms);
  Integers drawn(queries_in.rows());
  std::int64_t* out = drawn.mutable_data();
  run(threads, [&](const Workers& workers) {
    gibbs_draw(queries_in, points_in, weights_in, epsilon, uniforms_in, out, workers);
  });
  return drawn;
}

Doubles moved(const Doubles& points, const Integers& pairs, const Doubles& tables, Index side, double limit,
              int threads) {
  const auto points_in = matrix(points), tables_in = matrix(tables);
  const auto pairs_in = indices(pairs);
  Doubles result({points_in.rows(), points_in.cols()});
  auto out = matrix_out(result);
  out = points_in;
  run(threads, [&](const Workers& workers) { move_pairs(pairs_in, tables_in, side, limit, out, workers); });
  return result;
}

const Section section([](py::module_& module) {
  module.def("move_pairs", &moved, "points"_a, "pairs"_a, "tables"_a, "side"_a, "limit"_a, "threads"_a,
             "The points (coordinates x points) after a chain of tabulated moves of two coordinates each.");
  module.def("sinkhorn", &solve, "x"_a, "y"_a, "a"_a, "b"_a, "epsilon"_a, "tol"_a, "max_iter"_a,
             "cache_bytes"_a, "threads"_a, "Returns f, g, the marginal error and its history.");
  module.def("transport_plan", &plan, "x"_a, "y"_a, "a"_a, "b"_a, "g"_a, "epsilon"_a, "threads"_a,
             "The plan for the potential g, with rows that sum to a.");
  module.def("gibbs_draw", &draw, "queries"_a, "points"_a, "log_weights"_a, "epsilon"_a, "uniforms"_a,
             "threads"_a, "For each query, an index k drawn by weight * exp(-squared distance / epsilon).");
});

}  // namespace
}  // namespace unbraid::bindings
