// A chain of smooth moves, each of which acts on two coordinates and is tabulated on a square grid.
#pragma once

#include "common/parallel.hpp"

namespace unbraid {

// `points` is coordinates x points. Move m acts on coordinates pairs[2m] and pairs[2m + 1], and adds the
// displacement that row m of `tables` gives: side x side nodes from -limit to limit, with two numbers each.
// It is bilinear between nodes, and beyond the grid is that of the nearest edge.
void move_pairs(IndicesIn pairs, MatrixIn tables, Index side, double limit, MatrixOut points,
                const Workers& workers);

}  // namespace unbraid
