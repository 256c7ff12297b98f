#pragma once

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

#include "chardiff/fit/long_runs.hpp"

namespace chardiff::detail {

/// The search for a short run's levels. Each is tried, as no forecast knows how far a guided model strays
/// from the long runs' path.
class LevelSearch {
 public:
  /// The levels stay on the long runs' `path`. A `first` level that is given is kept.
  LevelSearch(const ModelOptions& model, const Grid& path, double spread, int steps, const Level* first)
      : model_(model), path_(path), spread_(spread), steps_(steps), first_(first) {}

  static int trials(int steps) {
    return 1 + 2 * knots(steps) * static_cast<int>(tuning::level_strides.size());
  }

  /// Those for which `loss(grid)` is least. Each knot in turn is tried a stride up and a stride down, and
  /// moves to the lowest point of the parabola between. That has less of the trials' noise than the best of
  /// them.
  template <class Loss>
  [[nodiscard]] Grid best(const Loss& loss) const {
    std::vector<double> moves(knots(steps_));
    double least = loss(grid(moves));
    for (const double stride : tuning::level_strides) {
      for (double& move : moves | std::views::drop(first_ != nullptr ? 1 : 0)) {
        const double from = move;
        move = from + stride;
        const double up = loss(grid(moves)) - least;
        move = from - stride;
        const double down = loss(grid(moves)) - least;
        const double share = (down - up) / std::max({2 * (up + down), std::abs(down - up), 1e-12});
        move = from + stride * share;
        least += share * (up - down + share * (up + down)) / 2;
      }
    }
    return grid(moves);
  }

 private:
  /// The places, evenly spread over the steps, at which the search bends its first guess.
  static int knots(int steps) { return std::min(steps, 4); }

  /// That guess is even in the logarithm of sigma / alpha, but for longer last steps. Levels stay a tenth
  /// apart where they can, as nearer calls would differ mostly by the model's rounding.
  [[nodiscard]] Grid grid(const std::vector<double>& moves) const {
    const double top = first_ != nullptr ? first_->ratio() : path_.levels[0].ratio();
    const double high =
        std::log(first_ != nullptr ? top : std::min(top, tuning::first_level * steps_ * spread_));
    // A run that starts low still needs room to go down.
    const double low = std::min(high - 0.7 * std::clamp(steps_, 2, 5),
                                std::log(spread_ * std::pow(tuning::last_level / steps_, 2)));
    std::vector<double> ratios(steps_ + 1);
    for (int i = 0; i < steps_; ++i) {
      const double share = i / std::max(1.0, steps_ - 1.0);
      const double at = share * (knots(steps_) - 1);
      const double move =
          std::lerp(moves[static_cast<int>(at)], moves[static_cast<int>(std::ceil(at))], at - std::floor(at));
      const double guess =
          std::lerp(high, low, share - tuning::last_stretch * std::pow(share, 3) * (1 - share));
      ratios[i] = std::min(std::exp(guess + move), i > 0 ? ratios[i - 1] / 1.1 : top);
    }
    for (int i = steps_ - 1; i >= 0; --i)
      ratios[i] = std::max({ratios[i], 1.01 * ratios[i + 1], path_.levels[path_.steps() - 1].ratio()});
    Grid grid = Grid::from_ratios(model_.schedule, ratios);
    if (first_ != nullptr && ratios[1] < top) grid.levels[0] = *first_;
    return model_.integer_time ? grid.snapped() : grid;
  }

  const ModelOptions& model_;
  const Grid& path_;
  double spread_;
  int steps_;
  const Level* first_;
};

}  // namespace chardiff::detail
