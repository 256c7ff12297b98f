#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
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

/// Whether a fit's loss is lower than another's, on the same runs, by more than its standard error.
inline bool clearly_nearer(const Regression& fit, const Regression& other) {
  std::vector<double> gains(fit.gaps.size());
  for (std::size_t i = 0; i < gains.size(); ++i) gains[i] = other.gaps[i].loss() - fit.gaps[i].loss();
  return std::accumulate(gains.begin(), gains.end(), 0.0) >
         std::sqrt(dot(gains.data(), gains.data(), std::ssize(gains)));
}

/// Whether its grain is lower by a greater share than its square error is higher.
inline bool finer_on_balance(const Regression& fit, const Regression& other) {
  const auto product = [](const Regression& each) {
    double error = 0;
    for (const Gap& gap : each.gaps) error += std::sqrt(gap.square);
    return each.grain * error * error;
  };
  return product(fit) < product(other);
}

/// The most fits that `choose_levels` tries.
inline constexpr int level_trials = 5;

/// The levels for a fitted run. The forecast places them for free, and trial fits on `runs` settle
/// what it cannot know. A run from part-way begins with a `given` grid instead, and keeps its first level.
template <class Scalar>
Grid choose_levels(const Study<Scalar>& study, int steps, bool with_start, bool conditional, Runs runs,
                   const std::optional<Grid>& given = {}) {
  const ModelOptions& model = study.model.options();
  std::optional<Forecast<Scalar>> forecast;
  if (!given) forecast.emplace(study, with_start, runs);
  const auto through = [&](std::vector<Level> levels) {
    const Grid grid = Grid::through(model.schedule, std::move(levels));
    return model.integer_time ? grid.snapped() : grid;
  };
  const double high = given ? given->levels[0].ratio() / study.spread : 4.0 * steps;
  std::vector<Level> guess = karras_grid(model, study.spread, steps, high, 1.5 / steps).levels;
  Grid grid = given ? *given : through(forecast->improved(guess, conditional));
  Regression best = regress(study, grid, with_start, runs);
  const auto consider = [&](std::vector<Level> levels, bool (*better)(const Regression&, const Regression&)) {
    const Grid trial = through(std::move(levels));
    if (trial == grid) return false;
    Regression found = regress(study, trial, with_start, runs);
    if (!better(found, best)) return false;
    grid = trial;
    best = std::move(found);
    return true;
  };
  if (given) {
    guess[0] = given->levels[0];
    if (guess[1].ratio() < guess[0].ratio()) consider(guess, clearly_nearer);
  } else if (conditional) {
    // The model may not forgive a start without the condition's mean.
    consider(forecast->improved(guess, false), clearly_nearer);
  }
  const Grid& path = study.long_runs.grid();
  if (std::vector<Level> levels = grid.levels; steps > 2 && move_level(levels, 1, tuning::second_level, path))
    consider(levels, clearly_nearer);
  for (int round = 0; round < 2; ++round) {
    std::vector<Level> levels = grid.levels;
    for (int i = steps - 1; i > 0; --i)
      move_level(levels, i, std::pow(tuning::last_level, std::pow(i / (steps - 1.0), 2)), path);
    if (!consider(levels, finer_on_balance)) break;
  }
  return grid;
}

}  // namespace chardiff::detail
