#pragma once

#include <cmath>
#include <memory>
#include <vector>

#include "chardiff/fit/row.hpp"
#include "chardiff/fit/study.hpp"
#include "chardiff/solver/fitted.hpp"

namespace chardiff::detail {

/// A template, so that only its callers compile the solver's kernels.
template <class Method = Fitted>
Sampler fitted_sampler(FittedTable table, Grid grid) {
  return {Method{std::make_shared<const FittedTable>(std::move(table))}, std::move(grid)};
}

/// Widens a row's range of usual signs to hold those of some runs. The fewer they are, the more it allows.
template <class Scalar>
void note_signs(FittedRow& row, const Terms<Scalar>& terms, Index count) {
  Batch<double> all(count, row.least.size());
  for_parts(count, 1, [&](Index i, Index /*size*/) { std::ranges::copy(terms.signs(i), &all(i, 0)); });
  const Row means = column_means<double>(all);
  const Row variances = column_variances<double>(all);
  const bool first = row.least == row.most;
  for (Index k = 0; k < all.cols(); ++k) {
    const double reach =
        tuning::usual_deviations * (1 + 4.0 / count) * std::sqrt(variances[k]) + tuning::usual_slack[k];
    row.least[k] = std::min(means[k] - reach, first ? means[k] : row.least[k]);
    row.most[k] = std::max(means[k] + reach, first ? means[k] : row.most[k]);
  }
}

/// Makes one short run of each, notes their signs, and returns the loss of the few. Just before a row is
/// used, `fit(index, least_squares)` may fill it. `least_squares()` is from the runs' terms to the long runs'
/// states.
template <class Scalar, class Fit>
double fit_rows(const Study<Scalar>& study, FittedTable& table, const Grid& grid, Runs runs, bool with_start,
                bool tied, const Fit& fit) {
  Terms<Scalar> terms(study.bands, table.terms, runs.count);
  Batch<Scalar> x = study.long_runs.starts(grid, study.part_way, runs);
  Rooms<Scalar> rooms(runs.count, x.cols());
  const auto take_row = [&](int index) {
    const Level& to = grid.levels[index];
    fit(index, [&] { return RowFit<Scalar>(study.bands, terms, to, study.long_runs.states(to, runs)); });
    if (index > 0) note_signs(table.rows[index], terms, runs.count);
    rooms.each(runs.count, [&](Index i, auto& room) {
      terms.combine(i, table.rows[index], to, &x(i, 0), room, tied && index > 0);
    });
  };
  if (with_start) {
    rooms.each(runs.count, [&](Index i, auto& room) { terms.begin(i, &x(i, 0), room); });
    take_row(0);
  } else {
    x *= static_cast<Scalar>(grid.start_scale);
  }
  for (int step = 0; step < grid.steps(); ++step) {
    const Move move = grid.move(step);
    const Batch<Scalar> clean = study.model.denoise(x, {move.from, runs.first});
    rooms.each(runs.count, [&](Index i, auto& room) { terms.absorb(i, &x(i, 0), &clean(i, 0), move, room); });
    take_row(step + 1);
  }
  return study.loss(x, grid.levels.back(), study.few);
}

struct Regression {
  FittedTable table;
  std::vector<Block> blocks{};
  double loss = 0;  ///< On the few runs.
};

/// A table by least squares, which is not yet watched.
template <class Scalar>
Regression regress(const Study<Scalar>& study, const Grid& grid, bool with_start, Runs runs) {
  Regression result{{study.shared_bands, grid.levels, std::vector<FittedRow>(grid.levels.size())}};
  result.loss =
      fit_rows(study, result.table, grid, runs, with_start, false, [&](int index, const auto& squares) {
        result.table.rows[index] = squares().row(index, result.blocks);
      });
  return result;
}

/// Gives a table its tied weights, and so has it watched. Were the data shifted, every estimate of x0 would
/// shift alike, and the tied weights shift the states with them. They lean on nothing else that a prompt
/// moves.
template <class Scalar>
void tie(const Study<Scalar>& study, FittedTable& table, const Grid& grid) {
  // The first state does not follow a shift, unless it is made from data, so the first noise takes it up. A
  // long run's does too, but from higher.
  const double missed =
      study.part_way ? 0 : 1 / grid.levels[0].ratio() - 1 / study.long_runs.grid().levels[0].ratio();
  const auto fit = [&](int index, const auto& squares) {
    if (index == 0) return;
    std::vector<double> response;
    for (const Term& term : table.terms) {
      double& sum = response.emplace_back();
      term.for_values(index - 1, [&](int step, int sign) {
        sum += sign * study.spread *
               (term.signal == Signal::estimate             ? 1
                : term.signal == Signal::noise && step == 0 ? -missed
                                                            : 0);
      });
    }
    response.push_back(index == 1 ? study.spread * grid.levels[1].sigma * missed : 0);
    table.rows[index].tied = squares().solve(response);
  };
  fit_rows(study, table, grid, study.few, table.has_start(), true, fit);
}

}  // namespace chardiff::detail
