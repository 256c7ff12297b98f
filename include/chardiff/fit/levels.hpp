#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>
#include <utility>
#include <vector>

#include "chardiff/fit/forecast.hpp"
#include "chardiff/fit/regress.hpp"
#include "chardiff/schedule/spacing.hpp"

namespace chardiff::detail {

/// A Karras grid between two multiples of the data's spread, as far as the long runs reach.
inline Grid karras_grid(const ModelOptions& model, double spread, int steps, double high, double low) {
  const double most = top_ratio(model, spread);
  const double least = least_ratio(model);
  high = std::clamp(high * spread, std::min(most, 8 * least), most);
  low = std::clamp(low * spread, least, std::max(least, high / 4));
  const Grid grid = make_grid(
      model.schedule, {.steps = steps, .spacing = Spacing::karras, .sigma_max = high, .sigma_min = low});
  return model.integer_time ? grid.snapped() : grid;
}

/// The most fits that `choose_levels` tries.
inline constexpr int level_trials = 4;

/// The levels for a fitted run. The forecast places them for free, and trial fits on `runs` settle
/// what it cannot know.
template <class Scalar>
Grid choose_levels(const Study<Scalar>& study, int steps, bool with_start, bool conditional, Runs runs) {
  const ModelOptions& model = study.model.options();
  const Forecast<Scalar> forecast(study, with_start, runs);
  const auto through = [&](std::vector<Level> levels) {
    const Grid grid = Grid::through(model.schedule, std::move(levels));
    return model.integer_time ? grid.snapped() : grid;
  };
  const std::vector<Level> guess = karras_grid(model, study.spread, steps, 4.0 * steps, 1.5 / steps).levels;
  Grid grid = through(forecast.improved(guess, conditional));
  std::vector<Gap> best = regress(study, grid, with_start, runs).gaps;
  // A trial must win by more than its standard error.
  const auto consider = [&](const Grid& trial) {
    if (trial == grid) return;
    std::vector<Gap> gaps = regress(study, trial, with_start, runs).gaps;
    std::vector<double> gains(runs.count);
    for (Index i = 0; i < runs.count; ++i) gains[i] = best[i].loss() - gaps[i].loss();
    if (std::accumulate(gains.begin(), gains.end(), 0.0) >
        std::sqrt(dot(gains.data(), gains.data(), runs.count)))
      std::tie(grid, best) = std::pair(trial, std::move(gaps));
  };
  // The model may not forgive a start without the condition's mean.
  if (conditional) consider(through(forecast.improved(guess, false)));
  const auto lower = [&](int i, double factor) {
    if (std::vector<Level> levels = grid.levels; move_level(levels, i, factor, study.long_runs.grid()))
      consider(through(levels));
  };
  // The long runs have few levels as high as the second, so there the forecast is coarse.
  if (steps > 2) lower(1, 0.7);
  // It sees no texture, and so may stop too soon.
  lower(steps - 1, 0.7);
  return grid;
}

}  // namespace chardiff::detail
