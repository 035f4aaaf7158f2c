#include "evaluators/linear.hpp"

#include <cmath>

namespace unbraid {

void evaluate_additive(const AdditiveModel& model, const Perturbation& moves, MatrixOut own, MatrixOut moved,
                       const Workers& workers) {
  const ColumnRules& rules = moves.rules;
  const Index outputs = model.intercept.size(), lanes = moves.lanes(), draws = moves.draws;
  require(model.slopes.rows() == moves.columns() && model.missing.rows() == moves.columns() &&
              model.levels.rows() == rules.levels.size() && model.slopes.cols() == outputs &&
              model.missing.cols() == outputs && model.levels.cols() == outputs,
          "the additive model does not match the columns");

  // Columns that move in a straight line add up to one rate for each latent coordinate.
  const bool lines = moves.form == Perturbation::Form::lines;
  const auto add_rates = [&](Matrix& rates, Index column, double sign) {
    const Index first = moves.reach.first[column], begin = moves.latent_starts[first];
    const Index span = moves.latent_starts[first + moves.reach.count[column]] - begin;
    rates.middleCols(begin, span).noalias() +=
        (sign * model.slopes.row(column).transpose()) * VectorIn(moves.direction(column), span).transpose();
  };
  Matrix shared_rates = Matrix::Zero(outputs, lines ? moves.values.cols() / draws : 0);
  std::vector<Index> snapped;
  for (Index column = 0; column < moves.columns(); ++column) {
    const auto terms = model.levels.middleRows(rules.level_starts[column], rules.level_count(column));
    const bool used = rules.discrete(column) ? !terms.isZero(0) : !model.slopes.row(column).isZero(0);
    if (!used && !rules.scores_missing[column]) continue;
    if (moves.straight(column))
      add_rates(shared_rates, column, 1);
    else
      snapped.push_back(column);
  }

  const auto term = [&](Index column, double cell, Index output) {
    if (std::isnan(cell)) return model.missing(column, output);
    return rules.discrete(column) ? model.levels(rules.level_starts[column] + Index(cell), output)
                                  : cell * model.slopes(column, output);
  };
  workers.runs(moves.rows(), lanes > 4096 ? 1 : 16, [&](Index first, Index count, int) {
    Eigen::ArrayXd cells(3 * lanes);
    Matrix rates;
    for (Index row = first; row < first + count; ++row) {
      rates = shared_rates;
      own.row(row) = model.intercept.transpose();
      for (Index column = 0; column < moves.columns(); ++column) {
        const double cell = moves.base(row, column);
        if (std::isnan(cell) && moves.straight(column)) add_rates(rates, column, -1);
        for (Index k = 0; k < outputs; ++k) own(row, k) += term(column, cell, k);
      }

      MatrixOut out(moved.data() + row * moved.cols(), outputs, lanes);
      out.setZero();
      for (Index k = 0; lines && k < outputs; ++k)
        for (Index latent = 0; latent < moves.reach.latents; ++latent)
          for (Index c = moves.latent_starts[latent]; c < moves.latent_starts[latent + 1]; ++c)
            out.row(k).segment(latent * draws, draws) +=
                rates(k, c) * moves.values.row(row).segment(c * draws, draws);

      for (const Index column : snapped) {
        const double cell = moves.base(row, column);
        if (std::isnan(cell) && !rules.scores_missing[column]) continue;
        moves.fill(row, column, cells.data(), cells.data() + lanes);
        const Index size = moves.lanes(column);
        for (Index k = 0; k < outputs; ++k) {
          auto reached = out.row(k).segment(moves.first_lane(column), size).array();
          if (!rules.discrete(column) && !rules.scores_missing[column]) {
            reached += model.slopes(column, k) * (cells.head(size) - cell).transpose();
            continue;
          }
          const double from = term(column, cell, k);
          for (Index lane = 0; lane < size; ++lane) reached[lane] += term(column, cells[lane], k) - from;
        }
      }
      out.colwise() += own.row(row).transpose();
    }
  });
}

}  // namespace unbraid
