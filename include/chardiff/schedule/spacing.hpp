#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "chardiff/schedule/grid.hpp"

namespace chardiff {

/// Where a grid puts its levels.
enum class Spacing {
  quadratic,  ///< Evenly in the square root of time, stopping one interval short of the least noise.
  trailing,   ///< Evenly in time from the noisiest, likewise stopping short. Whole timesteps on a table.
  leading,    ///< Evenly in time up from the least noisy, stopping short of the noisiest. Likewise.
  linspace,   ///< Evenly in time, both ends included. Also called uniform.
  karras,     ///< Evenly in (sigma / alpha)^(1 / rho) (Karras et al. 2022).
  log_snr,    ///< Evenly in log(sigma / alpha). Also called exponential.
};

inline Names<Spacing> spacing_names() {
  return {"grid",
          {{"quadratic", Spacing::quadratic},
           {"trailing", Spacing::trailing},
           {"leading", Spacing::leading},
           {"linspace", Spacing::linspace},
           {"uniform", Spacing::linspace},
           {"karras", Spacing::karras},
           {"log-snr", Spacing::log_snr},
           {"exponential", Spacing::log_snr}}};
}

struct GridOptions {
  int steps = 20;
  Spacing spacing = Spacing::quadratic;
  /// sigma / alpha of the first level. By default the schedule's largest, or for the quadratic grid on cosine
  /// betas a little below.
  std::optional<double> sigma_max{};
  /// sigma / alpha of the last level before clean data. By default the spacing decides.
  std::optional<double> sigma_min{};
  double rho = 7;    ///< The exponent of the Karras spacing.
  double shift = 1;  ///< Flow shift: multiplies each sigma / alpha, once. Flow schedules only.
};

namespace detail {

inline double geometric(double high, double low, double share) { return high * std::pow(low / high, share); }

inline double karras(double high, double low, double share, double rho) {
  return high * std::pow(std::lerp(1.0, std::pow(low / high, 1 / rho), share), rho);
}

/// The range of sigma / alpha that the options ask for, checked against the schedule.
inline std::pair<double, double> ratio_range(const Schedule& schedule, const GridOptions& options) {
  const double least = schedule.ratio(schedule.first_time);
  const double most = schedule.ratio(schedule.last_time);
  const bool unbounded =
      schedule.process == Process::ve || schedule.process == Process::flow || schedule.is_edm();
  const auto bound = [&](const std::optional<double>& value, const char* name, double fallback) {
    if (!value) return fallback;
    require(*value > 0 && std::isfinite(*value), name, " must be positive and finite, got ", *value);
    if (unbounded) return *value;
    // The slack admits the ends as people round them.
    const double floor = schedule.is_discrete() ? least : 0;
    require(*value >= floor * 0.99 && *value <= most * 1.01, name, " ", *value,
            " is outside the schedule, whose sigma/alpha runs from ", least, " to ", most);
    return std::clamp(*value, floor, most);
  };
  const double low = bound(options.sigma_min, "sigma_min", least);
  const double high = bound(options.sigma_max, "sigma_max", most);
  require(low < high, "sigma_min ", low, " must be below sigma_max ", high);
  return {low, high};
}

/// Cosine betas end at a pole, where sigma / alpha leaps and a network is hardly trained. The quadratic grid
/// starts half a step short of it.
inline std::optional<double> start_below_pole(const Schedule& schedule, const GridOptions& options) {
  const double most = schedule.ratio(schedule.last_time);
  const double start = schedule.ratio(schedule.last_time * (1 - 0.5 / std::max(options.steps, 4)));
  const bool pole = schedule.process == Process::vp && std::isfinite(most) &&
                    most > 2 * schedule.ratio(0.99 * schedule.last_time);
  return options.spacing == Spacing::quadratic && pole && start > options.sigma_min.value_or(0)
             ? std::optional(start)
             : std::nullopt;
}

inline Level spaced_level(const Schedule& schedule, const GridOptions& options, int i, double low,
                          double high) {
  const int steps = options.steps;
  const double inclusive = steps > 1 ? i / (steps - 1.0) : 0;
  if (options.spacing == Spacing::karras || options.spacing == Spacing::log_snr) {
    if (std::isinf(high)) high = std::max(1e3, 10 * low);  // These need a finite start: alpha = 0.001.
    return schedule.at_ratio(options.spacing == Spacing::log_snr ? geometric(high, low, inclusive)
                                                                 : karras(high, low, inclusive, options.rho));
  }
  const double start = options.sigma_max ? schedule.time(high) : schedule.last_time;
  const double end = options.sigma_min ? schedule.time(low) : schedule.first_time;
  const double open = options.sigma_min ? inclusive : 1.0 * i / steps;
  if (options.spacing == Spacing::quadratic) {
    return schedule.at_time(i == 0 ? start : std::pow(std::lerp(std::sqrt(start), std::sqrt(end), open), 2));
  }
  const bool leading = options.spacing == Spacing::leading && !options.sigma_max && steps > 1;
  if (options.spacing == Spacing::linspace) return schedule.at_time(std::lerp(start, end, inclusive));
  if (!schedule.is_discrete() || options.sigma_max || options.sigma_min) {
    const bool trailing = options.spacing == Spacing::trailing;
    return schedule.at_time(std::lerp(start, end, leading ? (i + 1.0) / steps : trailing ? open : inclusive));
  }
  const int timesteps = static_cast<int>(schedule.ratios.size());
  require(steps <= timesteps, steps, " steps do not fit a table of ", timesteps, " timesteps");
  const int stride = timesteps / steps;
  return schedule.at_time(leading ? (steps - 1 - i) * stride
                                  : std::nearbyint(timesteps - 1.0 * i * timesteps / steps) - 1);
}

}  // namespace detail

/// A grid of exactly `options.steps` steps, the last of which ends at clean data. A single step always
/// starts at the noisy end.
inline Grid make_grid(const Schedule& schedule, GridOptions options = {}) {
  Grid::require_steps(options.steps);
  require(options.rho > 0 && std::isfinite(options.rho), "rho must be positive, got ", options.rho);
  require(options.shift > 0 && std::isfinite(options.shift), "shift must be positive, got ", options.shift);
  require(options.shift == 1 || schedule.process == Process::flow, "shift needs a flow schedule");
  // EDM's time is a logarithm, and has no square root.
  if (schedule.process == Process::edm && options.spacing == Spacing::quadratic)
    options.spacing = Spacing::karras;
  if (!options.sigma_max) options.sigma_max = detail::start_below_pole(schedule, options);
  const auto [low, high] = detail::ratio_range(schedule, options);
  std::vector<Level> levels;
  for (int i = 0; i < options.steps; ++i) {
    const Level level = detail::spaced_level(schedule, options, i, low, high);
    levels.push_back(options.shift == 1 ? level : schedule.at_ratio(options.shift * level.ratio()));
  }
  levels.emplace_back();
  return Grid::through(schedule, std::move(levels));
}

}  // namespace chardiff
