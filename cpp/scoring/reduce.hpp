// Reduces a batch of predictions to row scores, and to the sums that the map's influence needs.
#pragma once

#include "common/common.hpp"
#include "common/parallel.hpp"

namespace unbraid {

// Losses are taken at each lane for CPI, and at each latent's mean prediction for SCPI.
struct ScoredBatch {
  bool averaged;  // SCPI
  // Whether a prediction's slope in a latent of one coordinate is taken near the row, by weighting the draws
  // by (step^2 + 0.1)^-2, and not over all of them alike.
  bool local;
  // When positive, outputs are probabilities, linearised on the logit scale and cut off here.
  double smallest;
  MatrixIn own, moved;      // predictions: rows x outputs, rows x (output, lane)
  VectorIn own_losses;      // rows
  MatrixIn losses, slopes;  // rows x points, rows x (output, point)
  MatrixIn steps;           // rows x (latent coordinate, draw)
  IndicesIn latent_starts;
  IndicesIn donors;      // (row, lane)
  IndicesIn donor_bins;  // a bin for each place in the pool
  VectorIn weights;      // rows
};

struct Reduction {
  MatrixOut scores;            // rows x latents
  MatrixOut prediction_slope;  // rows x (output, coordinate): the prediction's slope over the draws
  MatrixOut step_gradient;     // rows x (output, coordinate): weight * mean(d score / d prediction * step)
  MatrixOut score_slope;       // rows x coordinates: weight * the score's slope over the draws
  MatrixOut bin_scores, bin_weights;  // latents x bins: weighted scores, by the donor's bin
};

void reduce(const ScoredBatch& batch, Reduction out, const Workers& workers);

}  // namespace unbraid
