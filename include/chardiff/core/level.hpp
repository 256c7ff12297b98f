#pragma once

#include <cmath>

namespace chardiff {

/// A noise level: the state there is x = alpha x0 + sigma noise.
struct Level {
  double alpha = 1;
  double sigma = 0;
  double time = 0;  ///< What the model is told: its timestep at this level.

  /// Noise to signal, sigma / alpha. Infinite for pure noise.
  [[nodiscard]] double ratio() const { return sigma / alpha; }
  /// Half the log signal-to-noise ratio.
  [[nodiscard]] double lambda() const { return std::log(alpha / sigma); }

  bool operator==(const Level&) const = default;
};

namespace detail {

/// Equal but for the rounding by which two compilers may differ.
inline bool nearly_equal(double a, double b) {
  return a == b || std::abs(a - b) < 1e-6 * std::fmin(std::abs(a), std::abs(b));
}

}  // namespace detail

/// One step of a run.
struct Move {
  Level from;
  Level to;
  int step = 0;   ///< Counted from 0.
  int steps = 1;  ///< In the whole run.

  /// The step in lambda: positive towards the data, infinite from pure noise or to clean data.
  [[nodiscard]] double h() const { return to.lambda() - from.lambda(); }
  [[nodiscard]] bool finite() const { return std::isfinite(h()); }
  /// exp(-h), the factor by which noise to signal falls. Always finite.
  [[nodiscard]] double rho() const { return to.sigma * from.alpha / (from.sigma * to.alpha); }
  /// This step and those after it.
  [[nodiscard]] int remaining() const { return steps - step; }
};

}  // namespace chardiff
