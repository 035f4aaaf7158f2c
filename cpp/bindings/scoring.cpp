#include "bindings/convert.hpp"
#include "scoring/losses.hpp"
#include "scoring/reduce.hpp"
#include "scoring/resample.hpp"

namespace unbraid::bindings {
namespace {

py::tuple draw(const Doubles& values, const Doubles& cumulative, const Integers& latent_starts,
               const Doubles& rate, const Doubles& phase, const Integers& row_numbers, const Doubles& origins,
               int threads) {
  const Pool pool{matrix(values), matrix(cumulative), indices(latent_starts)};
  const auto rates = matrix(rate), phases = matrix(phase), from = matrix(origins);
  Integers donors({from.rows(), rates.rows(), rates.cols()});
  Doubles steps({from.rows(), from.cols(), rates.cols()});
  const PositionsOut donors_out(donors.mutable_data(), from.rows(), rates.size());
  const auto steps_out = matrix_out(steps);
  const auto numbers = indices(row_numbers);
  run(threads, [&](const Workers& workers) {
    draw_steps(pool, rates, phases, numbers, from, donors_out, steps_out, workers);
  });
  return py::make_tuple(donors, steps);
}

Doubles uniforms(std::uint64_t seed, const Integers& row_numbers, Index columns) {
  Doubles out({Index(row_numbers.size()), columns});
  row_uniforms(seed, indices(row_numbers), matrix_out(out));
  return out;
}

py::tuple loss(Index kind, double parameter, const Doubles& targets, const Doubles& scales,
               const Doubles& predictions, int threads) {
  require(predictions.ndim() == 3, "predictions must be rows x outputs x points");
  Doubles values({predictions.shape(0), predictions.shape(2)});
  Doubles slopes({predictions.shape(0), predictions.shape(1), predictions.shape(2)});
  const auto targets_in = matrix(targets), points = matrix(predictions);
  const auto values_out = matrix_out(values), slopes_out = matrix_out(slopes);
  const auto scales_in = vector(scales);
  run(threads, [&](const Workers& workers) {
    evaluate_loss(static_cast<Loss>(kind), parameter, targets_in, scales_in, points, values_out, slopes_out,
                  workers);
  });
  return py::make_tuple(values, slopes);
}

py::tuple reduce_batch(bool averaged, double smallest, const Doubles& own, const Doubles& moved,
                       const Doubles& own_losses, const Doubles& losses, const Doubles& slopes,
                       const Doubles& steps, const Integers& latent_starts, const Integers& donors,
                       const Integers& donor_bins, Index bins, const Doubles& weights, int threads) {
  const ScoredBatch batch{averaged,
                          smallest,
                          matrix(own),
                          matrix(moved),
                          vector(own_losses),
                          matrix(losses),
                          matrix(slopes),
                          matrix(steps),
                          indices(latent_starts),
                          indices(donors),
                          indices(donor_bins),
                          vector(weights)};
  const Index rows = batch.own.rows(), outputs = batch.own.cols(), latents = latent_starts.size() - 1;
  const Index coordinates = steps.shape(1);
  Doubles scores({rows, latents}), gains({rows, outputs, coordinates}), levers({rows, outputs, coordinates});
  Doubles tilts({rows, coordinates}), bin_sums({latents, bins}), bin_weights({latents, bins});
  const Reduction out{matrix_out(scores), matrix_out(gains),    matrix_out(levers),
                      matrix_out(tilts),  matrix_out(bin_sums), matrix_out(bin_weights)};
  run(threads, [&](const Workers& workers) { reduce(batch, out, workers); });
  return py::make_tuple(scores, gains, levers, tilts, bin_sums, bin_weights);
}

const Section section([](py::module_& module) {
  module.def("draw_steps", draw);
  module.def("row_uniforms", uniforms);
  module.def("evaluate_loss", loss);
  module.def("reduce", reduce_batch);
});

}  // namespace
}  // namespace unbraid::bindings
