#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "chardiff/core/batch.hpp"
#include "chardiff/io/diffusers/schedule.hpp"
#include "chardiff/schedule/spacing.hpp"

namespace chardiff::detail::diffusers {

/// The quantile function of Beta(0.6, 0.6), by bisection on the series of its symmetric distribution
/// function.
inline double beta_quantile(double share) {
  if (share > 0.5) return 1 - beta_quantile(1 - share);
  const auto mass = [](double x) {
    double sum = 0;
    double term = std::pow(x, 0.6);
    for (int k = 0; k < 50; ++k, term *= x * (k - 0.6) / k) sum += term / (k + 0.6);
    return sum;
  };
  const double wanted = 2 * share * mass(0.5);
  double low = 0;
  double high = 0.5;
  for (int i = 0; i < 60; ++i) (mass((low + high) / 2) < wanted ? low : high) = (low + high) / 2;
  return low;
}

/// Makes the grid that a class's `set_timesteps` makes.
class GridMaker {
 public:
  GridMaker(const Settings& settings, const Schedule& schedule, int steps)
      : settings_(settings),
        schedule_(schedule),
        steps_(steps),
        multistep_(settings.is(Kind::dpm, Kind::unipc)),
        stepwise_(settings.is(Kind::ddpm, Kind::ddim, Kind::pndm)) {
    Grid::require_steps(steps);
    if (settings.has_betas()) ratios_ = rounded_ratios(settings);
    for (const double ratio : ratios_) logs_.push_back(static_cast<float>(std::log(ratio)));
    for (const char* key :
         {"use_karras_sigmas", "use_lu_lambdas", "use_exponential_sigmas", "use_beta_sigmas"}) {
      if (!settings.flag(key)) continue;
      require(curve_.empty(), curve_, " and ", key, " cannot both be set");
      curve_ = key;
      require(
          !settings.flag("use_flow_sigmas") || (settings.is(Kind::unipc) && curve_ == "use_karras_sigmas"),
          "use_flow_sigmas and ", key, " cannot both be set");
    }
    if (settings.is(Kind::euler) && !settings.is_edm())
      (void)settings.choice<bool>("interpolation_type", {{"linear", true}});
  }

  [[nodiscard]] Grid make() const {
    std::vector<Level> levels = settings_.is_flow()  ? flow_levels()
                                : settings_.is_edm() ? edm_levels()
                                                     : table_levels();
    if (schedule_.is_edm()) {
      for (Level& level : levels) level = schedule_.at_ratio(level.ratio());
    }
    const Level last = levels.back();
    Level end = end_level(last);
    // Some configs end with a step that stays at its level. It still clips, or corrects the step before.
    if (std::abs(end.ratio() / last.ratio() - 1) < 1e-6)
      end = schedule_.level(last.ratio() * (1 - 1e-9), last.time);
    levels.push_back(end);
    Grid grid = Grid::through(schedule_, std::move(levels));
    if (settings_.is(Kind::euler, Kind::euler_ancestral, Kind::heun) || settings_.is_edm()) {
      // These hold x / alpha.
      const Level& first = grid.levels.front();
      if (settings_.is_edm()) {
        grid.start_scale = first.alpha * std::hypot(1, settings_["sigma_max"].number());
      } else if (spacing() != Spacing::leading) {
        grid.start_scale = first.sigma;
      }
      grid.end_scale = 1 / end.alpha;
    }
    return grid;
  }

 private:
  /// start + i step as NumPy rounds it, which decides ties. The compiler must not fuse the two operations.
  static double ramp(double start, double step, int i) {
    const volatile double offset = step * i;
    return start + offset;
  }

  /// Entry i of `numpy.linspace`.
  static double even(double start, double end, int i, int count) {
    return i == 0 ? start : i == count - 1 ? end : ramp(start, (end - start) / (count - 1), i);
  }

  [[nodiscard]] Spacing spacing() const {
    return settings_.choice<Spacing>(
        "timestep_spacing",
        {{"linspace", Spacing::linspace}, {"leading", Spacing::leading}, {"trailing", Spacing::trailing}});
  }

  /// Some of the timesteps at which a consistency model was distilled.
  [[nodiscard]] std::vector<double> distilled_times() const {
    const auto known =
        static_cast<int>(settings_["original_inference_steps"].integer(1, settings_.timesteps()));
    require(steps_ <= known, steps_, " steps are more than original_inference_steps, ", known);
    const int stride = settings_.timesteps() / known;
    std::vector<double> times(steps_);
    for (int i = 0; i < steps_; ++i)
      times[i] = (known - std::floor(ramp(0, 1.0 * known / steps_, i))) * stride - 1;
    // The class mixes the state into each estimate, by a share that is then under a ten-thousandth.
    require(times.back() * settings_["timestep_scaling"].number() >= 50,
            "timestep_scaling times the last timestep must be at least 50");
    return times;
  }

  [[nodiscard]] std::vector<Level> edm_levels() const {
    const double high = settings_["sigma_max"].number();
    const double low = settings_["sigma_min"].number();
    const double rho = settings_["rho"].number();
    require(rho > 0, "rho must be positive, got ", rho);
    const bool karras = settings_.choice<bool>("sigma_schedule", {{"karras", true}, {"exponential", false}});
    std::vector<Level> levels =
        make_grid(schedule_, {steps_, karras ? Spacing::karras : Spacing::log_snr, high, low, rho}).levels;
    levels.pop_back();
    return levels;
  }

  [[nodiscard]] std::vector<double> spaced_times() const {
    if (settings_.is(Kind::lcm)) return distilled_times();
    const int timesteps = settings_.timesteps();
    const double most = std::exp(-settings_.number("lambda_min_clipped", -HUGE_VAL));
    const int usable = timesteps - static_cast<int>(std::ranges::count_if(
                                       ratios_, [&](double ratio) { return ratio > most; }));
    require(usable > 0, "lambda_min_clipped leaves no timesteps");
    const Spacing kind = spacing();
    if (steps_ == 1) return {usable - 1.0};
    const bool whole = stepwise_ || multistep_;
    // The multistep classes space one more point, and leave out the one at time 0.
    const int points = steps_ + (multistep_ && kind != Spacing::trailing ? 1 : 0);
    require(points <= usable || (!whole && kind == Spacing::linspace), steps_,
            " steps with timestep_spacing '", settings_.word("timestep_spacing"), "' do not fit a table of ",
            usable, " timesteps");
    const auto offset = static_cast<int>(settings_["steps_offset"].integer(0, Schedule::max_timesteps));
    const int whole_stride = usable / points;
    double stride = 1.0 * timesteps / steps_;
    if (usable - (steps_ - 1) * stride <= 0.5) stride = 1.0 * usable / steps_;
    std::vector<double> times(steps_);
    for (int i = 0; i < steps_; ++i) {
      const int rank = points - 1 - i;
      const double spread = even(0, usable - 1, rank, points);
      times[i] = kind == Spacing::leading    ? rank * whole_stride + offset
                 : kind == Spacing::trailing ? std::nearbyint(ramp(usable, (usable - stride) - usable, i)) - 1
                 : whole                     ? std::nearbyint(spread)
                                             : static_cast<float>(spread);
    }
    return times;
  }

  /// Between timesteps diffusers interpolates sigma / alpha, where a Schedule interpolates its logarithm.
  [[nodiscard]] Level table_level(double time) const {
    require(time <= static_cast<double>(ratios_.size() - 1), steps_, " steps reach timestep ", time,
            ", outside a table of ", ratios_.size(), "; see steps_offset and num_train_timesteps");
    const auto below = static_cast<std::size_t>(time);
    const double share = time - std::floor(time);
    return schedule_.level(share == 0 ? ratios_[below] : std::lerp(ratios_[below], ratios_[below + 1], share),
                           time);
  }

  /// Searches from the noisy end, because with zero terminal SNR the last entry need not be the largest.
  [[nodiscard]] double table_time(double ratio) const {
    const double value = std::log(ratio);
    std::size_t above = logs_.size() - 1;
    while (above > 0 && logs_[above] > value) --above;
    above = std::min(above + 1, logs_.size() - 1);
    const double share = (value - logs_[above - 1]) / (logs_[above] - logs_[above - 1]);
    return static_cast<double>(above - 1) + std::clamp(share, 0.0, 1.0);
  }

  /// The Karras, exponential or beta curve between two values of what diffusers calls sigma.
  [[nodiscard]] std::vector<double> curve(double high, double low) const {
    if (curve_ != "use_lu_lambdas") {
      high = settings_.number("sigma_max", high);
      low = settings_.number("sigma_min", low);
    }
    require(low > 0 && low <= high && std::isfinite(high), curve_, " needs 0 < sigma_min <= sigma_max, got ",
            low, " and ", high);
    std::vector<double> sigmas(steps_);
    for (int i = 0; i < steps_; ++i) {
      const double share = even(0, 1, i, steps_);
      sigmas[i] = curve_ == "use_karras_sigmas" ? chardiff::detail::karras(high, low, share, 7)
                  : curve_ == "use_beta_sigmas" ? std::lerp(high, low, beta_quantile(share))
                                                : chardiff::detail::geometric(high, low, share);
    }
    return sigmas;
  }

  [[nodiscard]] std::vector<Level> table_levels() const {
    std::vector<Level> levels;
    if (curve_.empty() || !multistep_) {
      for (const double time : spaced_times()) levels.push_back(table_level(time));
    }
    if (curve_.empty()) return levels;
    const bool lu = curve_ == "use_lu_lambdas";
    const std::vector<double> sigmas = lu           ? curve(std::exp(logs_.back()), std::exp(logs_.front()))
                                       : multistep_ ? curve(ratios_.back(), ratios_.front())
                                                    : curve(levels.front().ratio(), levels.back().ratio());
    const bool nearest =
        (lu || curve_ == "use_karras_sigmas") &&
        (settings_.is(Kind::unipc) || settings_.word("beta_schedule") != "squaredcos_cap_v2");
    levels.clear();
    for (const double sigma : sigmas) {
      const double time = table_time(sigma);
      levels.push_back(schedule_.level(sigma, !multistep_ ? time
                                              : nearest   ? std::nearbyint(time)
                                                          : std::floor(time)));
    }
    return levels;
  }

  [[nodiscard]] Level flow_level(double sigma) const {
    const double time = sigma * schedule_.last_time;
    return {1 - sigma, sigma, multistep_ ? std::floor(time) : time};
  }

  [[nodiscard]] std::vector<Level> flow_levels() const {
    if (multistep_ && !curve_.empty()) {
      std::vector<Level> levels;
      for (const double ratio : curve(ratios_.back(), ratios_.front()))
        levels.push_back(flow_level(ratio / (1 + ratio)));
      return levels;
    }
    const double shift = settings_[multistep_ ? "flow_shift" : "shift"].number();
    require(shift > 0 && std::isfinite(shift), multistep_ ? "flow_shift" : "shift", " must be positive, got ",
            shift);
    const double least = 1 / schedule_.last_time;
    std::vector<double> sigmas(steps_);
    for (int i = 0; i < steps_; ++i) {
      const double sigma = settings_.is(Kind::dpm) ? 1 - even(1, least, steps_ - i, steps_ + 1)
                           : multistep_            ? even(1, least, i, steps_ + 1)
                                                   : even(1, least, i, steps_);
      sigmas[i] = sigma == 1 ? 1 : shift * sigma / (1 + (shift - 1) * sigma);
    }
    const double terminal = settings_.number("shift_terminal", 0);
    require(terminal >= 0 && terminal < 1, "shift_terminal must be in [0, 1), got ", terminal);
    if (terminal > 0 && steps_ > 1) {
      const double stretch = (1 - terminal) / (1 - sigmas.back());
      for (double& sigma : sigmas) sigma = 1 - (1 - sigma) * stretch;
    }
    if (!curve_.empty()) sigmas = curve(sigmas.front(), sigmas.back());
    if (settings_.is(Kind::unipc)) sigmas[0] = static_cast<float>(1 - 1e-6);  // It needs a finite log SNR.
    std::vector<Level> levels;
    levels.reserve(sigmas.size());
    for (const double sigma : sigmas) levels.push_back(flow_level(sigma));
    return levels;
  }

  [[nodiscard]] Level end_level(const Level& last) const {
    if (settings_.is(Kind::ddim, Kind::pndm)) {
      const int stride = settings_.timesteps() / steps_;
      if (spacing() == Spacing::leading && last.time >= stride) return table_level(last.time - stride);
      return settings_.flag("set_alpha_to_one") ? Level{} : table_level(0);
    }
    if (!settings_.is(Kind::euler, Kind::dpm, Kind::unipc) ||
        settings_.choice<bool>("final_sigmas_type", {{"zero", true}, {"sigma_min", false}})) {
      return {};
    }
    if (settings_.is_edm()) return settings_.is(Kind::euler) ? last : schedule_.at_time(schedule_.first_time);
    if (schedule_.is_edm()) return schedule_.at_ratio(ratios_.front());
    if (settings_.is(Kind::unipc) && (settings_.is_flow() || !curve_.empty())) return last;
    return settings_.is_flow() ? flow_level(ratios_.front()) : table_level(0);
  }

  const Settings& settings_;
  const Schedule& schedule_;
  int steps_;
  bool multistep_;  // DPM-Solver and UniPC.
  bool stepwise_;   // The classes that know only whole timesteps and their levels.
  std::vector<double> ratios_;
  std::vector<double> logs_;  // Of the ratios, in float32.
  std::string_view curve_;    // The key that asks for a curve of sigmas, if any.
};

}  // namespace chardiff::detail::diffusers
