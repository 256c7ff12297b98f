#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "chardiff/core/lines.hpp"

namespace chardiff::detail {

/// The pair of orders 5 and 4 of Dormand and Prince (1980). Its last stage is at the step's result.
struct DormandPrince {
  static constexpr int stages = 7;
  using Weights = std::array<double, stages>;

  static constexpr Weights nodes{0, 0.2, 0.3, 0.8, 8.0 / 9, 1, 1};
  static constexpr std::array<Weights, stages> weights{{
      {},
      {0.2},
      {3.0 / 40, 9.0 / 40},
      {44.0 / 45, -56.0 / 15, 32.0 / 9},
      {19372.0 / 6561, -25360.0 / 2187, 64448.0 / 6561, -212.0 / 729},
      {9017.0 / 3168, -355.0 / 33, 46732.0 / 5247, 49.0 / 176, -5103.0 / 18656},
      {35.0 / 384, 0, 500.0 / 1113, 125.0 / 192, -2187.0 / 6784, 11.0 / 84},
  }};
  static constexpr Weights error{71.0 / 57600,      0,          -71.0 / 16695, 71.0 / 1920,
                                 -17253.0 / 339200, 22.0 / 525, -1.0 / 40};
};

/// Moves `state` from one time to another, in steps of at most `longest` whose lengths keep their error
/// within bounds. `slope(time, state, out)` is the equation. `excess(time, state, error)` is an error over
/// what is allowed. `accepted(from, to)` follows each step, and stops the run by returning false.
template <class Slope, class Excess, class Accepted>
void integrate(Batch<double>& state, double from, double to, double longest, const Slope& slope,
               const Excess& excess, const Accepted& accepted) {
  using Pair = DormandPrince;
  constexpr int most_tries = 1000;
  std::array<Batch<double>, Pair::stages> slopes;
  for (Batch<double>& each : slopes) each.resize(state.rows(), state.cols());
  const auto add_slopes = [&](Batch<double>& sum, double step, const Pair::Weights& weights) {
    for (int k = 0; k < Pair::stages; ++k) {
      if (weights[k] != 0) add_multiple(sum.data(), step * weights[k], slopes[k].data(), sum.size());
    }
  };
  slope(from, state, slopes[0]);
  Batch<double> next;
  Batch<double> error;
  double length = longest / 2;
  for (int tries = 0; from != to; ++tries) {
    require(tries < most_tries, "the tolerance was not reached in ", most_tries,
            " steps; the model's answers are too rough for it, so raise it");
    const double end = std::abs(to - from) <= length ? to : from + std::copysign(length, to - from);
    for (int k = 1; k < Pair::stages; ++k) {
      next = state;
      add_slopes(next, end - from, Pair::weights[k]);
      slope(std::lerp(from, end, Pair::nodes[k]), next, slopes[k]);
    }
    error.setZero(state.rows(), state.cols());
    add_slopes(error, end - from, Pair::error);
    const double found = excess(end, next, error);
    length =
        std::min(longest, std::abs(end - from) * std::clamp(0.85 * std::pow(found + 1e-30, -0.2), 0.2, 4.0));
    if (found > 1) continue;
    state.swap(next);
    slopes[0].swap(slopes.back());
    if (!accepted(std::exchange(from, end), end)) return;
  }
}

}  // namespace chardiff::detail
