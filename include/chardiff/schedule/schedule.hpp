#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "chardiff/core/level.hpp"
#include "chardiff/core/names.hpp"

namespace chardiff {

/// How alpha and sigma are tied together.
enum class Process {
  vp,         ///< alpha^2 + sigma^2 = 1.
  sub_vp,     ///< alpha^2 + sigma = 1.
  ve,         ///< alpha = 1.
  flow,       ///< alpha + sigma = 1.
  edm,        ///< (alpha times the data's deviation)^2 + sigma^2 = 1, and time is ln(sigma / alpha) / 4.
  edm_angle,  ///< The same, but time is the arctangent of sigma / alpha, in right angles.
};

/// How the noise rate beta grows with time.
enum class Betas { linear, scaled_linear, cosine };

inline Names<Process> process_names() {
  return {"process",
          {{"vp", Process::vp},
           {"sub-vp", Process::sub_vp},
           {"ve", Process::ve},
           {"flow", Process::flow},
           {"edm", Process::edm},
           {"edm-angle", Process::edm_angle}}};
}

inline Names<Betas> betas_names() {
  return {"beta schedule",
          {{"linear", Betas::linear}, {"scaled-linear", Betas::scaled_linear}, {"cosine", Betas::cosine}}};
}

/// A table of betas, as DDPM and Stable Diffusion are trained on.
struct DiscreteOptions {
  Betas betas = Betas::linear;
  double beta_start = 1e-4;
  double beta_end = 0.02;
  int timesteps = 1000;
  bool zero_terminal_snr = false;  ///< Rescale alpha to end at 0 (Lin et al. 2024).
};

/// The levels that a model was trained on, as a function of its time input. Make one with the functions
/// `discrete`, `vp`, `sub_vp`, `ve`, `edm` and `flow`. All arithmetic is in double.
struct Schedule {
  Process process = Process::vp;
  Betas betas = Betas::linear;   ///< For the continuous VP and sub-VP schedules.
  double beta_min = 0.1;         ///< Likewise.
  double beta_max = 20;          ///< Likewise.
  double first_time = 1e-3;      ///< The least noisy.
  double last_time = 1;          ///< The noisiest.
  std::vector<double> ratios{};  ///< If not empty, sigma / alpha at the timesteps 0, 1, ...
  double deviation = 1;          ///< The data's, for the EDM schedules.

  static constexpr int max_timesteps = 1'000'000;

  bool operator==(const Schedule&) const = default;

  /// The continuous variance-preserving SDE of Song et al. 2021, with time in (0, 1].
  static Schedule vp(Betas betas = Betas::linear, double beta_min = 0.1, double beta_max = 20) {
    require(beta_min > 0 && beta_max >= beta_min && beta_max < 1e3,
            "betas need 0 < beta_min <= beta_max < 1000, got ", beta_min, " and ", beta_max);
    // The cosine schedule's rate is infinite at time 1; this is where DPM-Solver stops it.
    return {Process::vp, betas, beta_min, beta_max, 1e-3, betas == Betas::cosine ? 0.9946 : 1};
  }

  static Schedule sub_vp(double beta_min = 0.1, double beta_max = 20) {
    Schedule schedule = vp(Betas::linear, beta_min, beta_max);
    schedule.process = Process::sub_vp;
    return schedule;
  }

  /// Variance exploding, as in EDM: time is sigma.
  static Schedule ve(double sigma_min = 0.002, double sigma_max = 80) {
    require(sigma_min > 0 && sigma_max > sigma_min && std::isfinite(sigma_max),
            "a VE schedule needs 0 < sigma_min < sigma_max, got ", sigma_min, " and ", sigma_max);
    return {.process = Process::ve, .first_time = sigma_min, .last_time = sigma_max};
  }

  /// For the network inside EDM's preconditioning (Karras et al. 2022), which takes a state of unit variance
  /// and the time ln(sigma) / 4, or with `angle` Stable Audio's. The range is of sigma / alpha.
  static Schedule edm(double sigma_min = 0.002, double sigma_max = 80, double deviation = 0.5,
                      bool angle = false) {
    require(sigma_min > 0 && sigma_max > sigma_min && deviation > 0 && std::isfinite(sigma_max + deviation),
            "an EDM schedule needs 0 < sigma_min < sigma_max and a positive sigma_data, got ", sigma_min,
            ", ", sigma_max, " and ", deviation);
    Schedule schedule{.process = angle ? Process::edm_angle : Process::edm, .deviation = deviation};
    schedule.first_time = schedule.time(sigma_min);
    schedule.last_time = schedule.time(sigma_max);
    return schedule;
  }

  /// Flow matching: sigma = time / time_scale. diffusers' models use a scale of 1000.
  static Schedule flow(double time_scale = 1) {
    require(time_scale > 0 && std::isfinite(time_scale), "time_scale must be positive, got ", time_scale);
    return {.process = Process::flow, .first_time = 1e-3 * time_scale, .last_time = time_scale};
  }

  /// From one beta for each timestep. Between timesteps, log(sigma / alpha) is linear.
  static Schedule from_betas(const std::vector<double>& betas, bool zero_terminal_snr = false) {
    require(betas.size() >= 2 && betas.size() <= max_timesteps, "a beta table needs 2 to ", max_timesteps,
            " entries, got ", betas.size());
    std::vector<double> alphas;
    for (const double beta : betas) {
      require(beta > 0 && (beta < 1 || (beta == 1 && alphas.size() + 1 == betas.size())), "beta ",
              alphas.size(), " is ", beta, ", outside (0, 1)");
      alphas.push_back((alphas.empty() ? 1 : alphas.back()) * std::sqrt(1 - beta));
    }
    Schedule schedule{.first_time = 0, .last_time = static_cast<double>(betas.size() - 1)};
    const double floor = zero_terminal_snr ? alphas.back() : 0;
    for (const double unscaled : alphas) {
      const double alpha = (unscaled - floor) * alphas.front() / (alphas.front() - floor);
      schedule.ratios.push_back(std::sqrt(1 - alpha * alpha) / alpha);
    }
    require(schedule.ratios.front() > 0 && schedule.ratios[betas.size() - 2] < 1e100,
            "the betas are too extreme: alpha rounds to 1 or 0 inside the table");
    return schedule;
  }

  /// By default, DDPM's linear schedule of 1000 timesteps.
  static Schedule discrete(const DiscreteOptions& options = {}) {
    return from_betas(beta_table(options), options.zero_terminal_snr);
  }

  /// The betas of `discrete`, before any rescaling.
  static std::vector<double> beta_table(const DiscreteOptions& options) {
    const int count = options.timesteps;
    require(count >= 2 && count <= max_timesteps, "timesteps must be between 2 and ", max_timesteps, ", got ",
            count);
    std::vector<double> betas(count);
    for (int i = 0; i < count; ++i) {
      betas[i] = options.betas == Betas::cosine
                     ? std::min(1 - std::pow(cosine((i + 1.0) / count) / cosine(1.0 * i / count), 2), 0.999)
                     : rate(options.betas, options.beta_start, options.beta_end, i / (count - 1.0));
    }
    return betas;
  }

  [[nodiscard]] bool is_discrete() const { return !ratios.empty(); }
  [[nodiscard]] bool is_edm() const { return process == Process::edm || process == Process::edm_angle; }

  /// Whether the other gives the same level at each time, but for rounding.
  [[nodiscard]] bool matches(const Schedule& other) const {
    for (int i = 0; i <= 16; ++i) {
      const double at = std::lerp(first_time, last_time, i / 16.0);
      if (!detail::nearly_equal(ratio(at), other.ratio(at))) return false;
    }
    return process == other.process && deviation == other.deviation;
  }

  /// sigma / alpha at a time.
  [[nodiscard]] double ratio(double time) const {
    if (is_discrete()) return table_ratio(std::clamp(time, first_time, last_time));
    if (process == Process::ve) return time;
    if (process == Process::flow) return time / (last_time - time);
    if (is_edm()) return process == Process::edm ? std::exp(4 * time) : std::tan(time * std::numbers::pi / 2);
    // Simpson's rule is exact for a linear or quadratic rate.
    const auto beta = [&](double t) { return rate(betas, beta_min, beta_max, t); };
    const double integral = betas == Betas::cosine ? -2 * std::log(cosine(time) / cosine(0))
                                                   : time * (beta(0) + 4 * beta(time / 2) + beta(time)) / 6;
    return process == Process::vp ? std::sqrt(std::expm1(integral)) : 2 * std::sinh(integral / 2);
  }

  /// The time at which sigma / alpha is `value`. Discrete, VP and sub-VP times stop at their ends.
  [[nodiscard]] double time(double value) const {
    if (process == Process::ve) return value;
    if (process == Process::flow) return last_time / (1 + 1 / value);
    if (is_edm() && value > 0)
      return process == Process::edm ? std::log(value) / 4 : std::atan(value) * 2 / std::numbers::pi;
    if (is_edm()) return 0;
    double low = 0;
    double high = last_time;
    if (value <= ratio(low)) return low;
    for (int i = 0; i < 80; ++i) (ratio((low + high) / 2) < value ? low : high) = (low + high) / 2;
    return high;
  }

  /// The level with this sigma / alpha, at which the model is told `at_time`.
  [[nodiscard]] Level level(double value, double at_time) const {
    if (std::isinf(value)) return {0, 1, at_time};
    const double alpha = process == Process::vp       ? 1 / std::hypot(1, value)
                         : process == Process::sub_vp ? 2 / (value + std::hypot(2, value))
                         : process == Process::flow   ? 1 / (1 + value)
                         : is_edm() && value > 0      ? 1 / std::hypot(deviation, value)
                                                      : 1;
    return {alpha, alpha * value, at_time};
  }

  [[nodiscard]] Level at_time(double value) const { return level(ratio(value), value); }
  [[nodiscard]] Level at_ratio(double value) const { return level(value, time(value)); }

  /// The integral of the forward SDE's g^2 over a step, which is that of alpha^2 d(sigma / alpha)^2.
  [[nodiscard]] double diffusion(const Level& from, const Level& to) const {
    if (process == Process::ve) return from.sigma * from.sigma - to.sigma * to.sigma;
    if (is_edm())
      return 2 * std::log(std::hypot(deviation, from.ratio()) / std::hypot(deviation, to.ratio()));
    const double rest = process == Process::flow     ? 2 * (from.alpha - to.alpha)
                        : process == Process::sub_vp ? (std::pow(from.alpha, 4) - std::pow(to.alpha, 4)) / 2
                                                     : 0;
    return 2 * std::log(to.alpha / from.alpha) + rest;
  }

 private:
  static double cosine(double t) { return std::cos((t + 0.008) / 1.008 * std::numbers::pi / 2); }

  static double rate(Betas kind, double start, double end, double t) {
    return kind == Betas::linear ? std::lerp(start, end, t)
                                 : std::pow(std::lerp(std::sqrt(start), std::sqrt(end), t), 2);
  }

  [[nodiscard]] double table_ratio(double at) const {
    const auto below = static_cast<std::size_t>(at);
    const double share = at - static_cast<double>(below);
    if (share == 0) return ratios[below];
    // Towards pure noise the logarithm is infinite, so alpha / sigma falls linearly instead.
    if (std::isinf(ratios[below + 1])) return ratios[below] / (1 - share);
    return ratios[below] * std::pow(ratios[below + 1] / ratios[below], share);
  }
};

}  // namespace chardiff
