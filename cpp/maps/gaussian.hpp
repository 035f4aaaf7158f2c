// The Gaussian optimal-transport map, and each row's influence on the importance through it.
#pragma once

#include "common/blocks.hpp"

namespace unbraid {

// Each symmetric block's eigenvalues, and its eigenvectors as columns.
void block_eigen(const Blocks& blocks, VectorIn matrix, VectorOut values, VectorOut basis,
                 const Workers& workers);

struct GaussianRoots {
  VectorOut spectrum;  // square roots of the eigenvalues; zero below a relative cut-off
  VectorOut root;      // L, the symmetric root
  VectorOut inverse;   // its pseudo-inverse
  VectorOut null;      // the projection onto its null space
};

void gaussian_roots(const Blocks& blocks, VectorIn eigenvalues, VectorIn basis, GaussianRoots out,
                    const Workers& workers);

// How the importance answers to a change in the map. See "Standard errors" in docs/method.md.
struct Sensitivity {
  VectorIn direction;   // C: through the direction in which a latent moves the row
  VectorIn origin;      // D: through the row's own latent
  VectorIn importance;  // each coordinate's share of its latent's importance
};

// For each standardised row behind the map, up to a constant in each column: its influence on each latent
// coordinate's importance, and on each feature coordinate's through the change in the weights.
void gaussian_influence(const Blocks& blocks, VectorIn spectrum, VectorIn basis, MatrixIn rows,
                        const Sensitivity& sensitivity, MatrixOut on_latents, MatrixOut on_attribution,
                        const Workers& workers);

}  // namespace unbraid
