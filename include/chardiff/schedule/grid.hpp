#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "chardiff/schedule/schedule.hpp"

namespace chardiff {

/// The levels that a run visits, in order. A step is the move from one to the next.
struct Grid {
  Schedule schedule{};
  std::vector<Level> levels{};
  double start_scale = 1;  ///< The first state is this times unit normal noise.
  double end_scale = 1;    ///< The sample is this times the last state.

  static constexpr int max_steps = 100'000;

  bool operator==(const Grid&) const = default;

  /// Fails unless a run from noise can have this many steps.
  static void require_steps(int steps) {
    require(steps >= 1 && steps <= max_steps, "steps must be between 1 and ", max_steps, ", got ", steps);
  }

  /// Through the given levels. Unit noise starts it as it is, or times sigma on a VE schedule.
  static Grid through(Schedule schedule, std::vector<Level> levels) {
    Grid grid{std::move(schedule), std::move(levels)};
    grid.check();
    if (grid.schedule.process == Process::ve) grid.start_scale = grid.levels.front().sigma;
    return grid;
  }

  /// Through the given values of sigma / alpha, noisiest first. End with 0 to reach clean data.
  static Grid from_ratios(const Schedule& schedule, const std::vector<double>& ratios) {
    std::vector<Level> levels;
    levels.reserve(ratios.size());
    for (const double ratio : ratios) levels.push_back(schedule.at_ratio(ratio));
    return through(schedule, std::move(levels));
  }

  /// Through what diffusers and k-diffusion call sigmas: sigma on a flow schedule, and otherwise sigma /
  /// alpha. A last 0 may be left out.
  static Grid from_sigmas(const Schedule& schedule, std::vector<double> sigmas) {
    if (sigmas.empty() || sigmas.back() != 0) sigmas.push_back(0);
    require(sigmas.size() > 1, "a grid needs a sigma above 0");
    for (double& sigma : sigmas) {
      const bool flow = schedule.process == Process::flow;
      require(sigma >= 0 && (flow ? sigma <= 1 : std::isfinite(sigma)), "a sigma must be from 0 to ",
              flow ? "1 on a flow schedule" : "any finite number", ", got ", sigma);
      if (flow) sigma /= 1 - sigma;
    }
    return from_ratios(schedule, sigmas);
  }

  /// Through the given times, noisiest first, and then to clean data.
  static Grid from_times(const Schedule& schedule, const std::vector<double>& times) {
    std::vector<Level> levels;
    for (const double time : times) {
      require((time >= 0 || schedule.process == Process::edm) &&
                  (time <= schedule.last_time || schedule.process == Process::ve),
              "grid position ", levels.size(), ": time ", time, " is outside the schedule, 0 to ",
              schedule.last_time);
      levels.push_back(schedule.at_time(time));
    }
    levels.emplace_back();
    return through(schedule, std::move(levels));
  }

  [[nodiscard]] int steps() const { return static_cast<int>(levels.size()) - 1; }

  [[nodiscard]] Move move(int step) const {
    require(step >= 0 && step < steps(), "step ", step, " is outside a grid of ", steps(), " steps");
    return {levels[step], levels[step + 1], step, steps()};
  }

  /// Fails, naming the position, unless the levels are valid and strictly ordered. Noise may fall
  /// (sampling) or, if `rising`, grow (inversion).
  void check(bool rising = false) const {
    require(!levels.empty() && steps() <= max_steps, "a grid needs 1 to ", max_steps + 1, " levels, got ",
            levels.size());
    require(std::isfinite(start_scale) && std::isfinite(end_scale), "a grid's scales must be finite");
    for (std::size_t i = 0; i < levels.size(); ++i) {
      const Level& level = levels[i];
      require(level.alpha >= 0 && level.sigma >= 0 && level.alpha + level.sigma > 0 &&
                  std::isfinite(level.alpha + level.sigma + level.time),
              "grid position ", i, " is not a level: alpha ", level.alpha, ", sigma ", level.sigma, ", time ",
              level.time);
      if (i == 0) continue;
      const double before = levels[i - 1].ratio();
      require(rising ? level.ratio() > before : level.ratio() < before, "grid position ", i,
              level.ratio() == before ? " repeats a level" : " is out of order", ": sigma/alpha goes from ",
              before, " to ", level.ratio());
    }
  }

  /// The end of this grid, for image-to-image: `strength` of its steps, rounded down as diffusers does but
  /// at least one. At strength 0 it has no steps, and leaves its input unchanged.
  [[nodiscard]] Grid tail(double strength) const {
    require(strength >= 0 && strength <= 1, "strength must be between 0 and 1, got ", strength);
    if (strength == 0) return {schedule, {Level{}}};
    const int kept = std::min(steps(), std::max(1, static_cast<int>(steps() * strength)));
    return {schedule, {levels.end() - kept - 1, levels.end()}, start_scale, end_scale};
  }

  /// For a model with integer timesteps: each level moves to the nearest one, and they stay distinct.
  [[nodiscard]] Grid snapped() const {
    const auto whole = [](const Level& level) { return level.time == std::nearbyint(level.time); };
    if (std::ranges::all_of(levels, whole)) return *this;
    Grid grid = *this;
    const int noisy = steps() + (levels.back().sigma > 0 ? 1 : 0);
    const double lowest = std::ceil(schedule.first_time);
    double ceiling = std::floor(schedule.last_time);
    require(noisy <= ceiling - lowest + 1, noisy, " levels do not fit the model's ", ceiling - lowest + 1,
            " integer timesteps");
    for (int i = 0; i < noisy; ++i) {
      const double time = std::clamp(std::nearbyint(levels[i].time), lowest + (noisy - 1 - i), ceiling);
      grid.levels[i] = schedule.at_time(time);
      ceiling = time - 1;
    }
    if (schedule.process == Process::ve) grid.start_scale *= grid.levels[0].sigma / levels[0].sigma;
    return grid;
  }
};

}  // namespace chardiff
