#pragma once

#include <algorithm>
#include <cmath>

#include "chardiff/solver/context.hpp"

namespace chardiff {

/// DDIM with the noise estimate extrapolated by Adams-Bashforth weights: iPNDM (Zhang and Chen 2023) or,
/// with a start of higher order, PLMS and PNDM (Liu et al. 2022). One model call for each step, and more for
/// that start. The weights assume even steps, so it suits grids that are even in time.
struct Pndm {
  bool heun_start = false;         ///< PLMS: two model calls in the first step.
  bool runge_kutta_start = false;  ///< PNDM: four in each of the first three.
  bool euler_final = true;         ///< Do not extrapolate in a step to clean data.
  bool extrapolate_v = false;      ///< Extrapolate v in place of the noise, as diffusers does for a v model.

  static constexpr const char* name = "pndm";
  /// The weights are of fourth order, but they ignore how the noise's share changes within a step. An
  /// extrapolated v is converted at the start of the step, which costs another order.
  [[nodiscard]] int order() const { return extrapolate_v ? 1 : 2; }

  void settings(auto visit) {
    visit("heun_start", heun_start);
    visit("runge_kutta_start", runge_kutta_start);
    visit("euler_final", euler_final);
    visit("extrapolate_v", extrapolate_v);
  }

  void step(Context& context, const Move& move) const {
    static constexpr double weights[4][4] = {
        {1}, {3. / 2, -1. / 2}, {23. / 12, -16. / 12, 5. / 12}, {55. / 24, -59. / 24, 37. / 24, -9. / 24}};
    require(!heun_start || !runge_kutta_start, "heun_start and runge_kutta_start cannot both be set");
    const auto answer = context.denoise(move.from);
    context.remember(move.from, slope(answer, move.from));
    const bool can_start = move.finite() && move.remaining() > 1;
    if (can_start && runge_kutta_start && move.step < 3) return runge_kutta(context, move, answer);

    const int used = move.to.sigma == 0 && euler_final ? 1 : std::max(1, context.finite_history(4));
    Sum change;
    for (int age = 1; age < used; ++age) {
      change += weights[used - 1][age] * (context.past(age).value - context.past(0).value);
    }
    context.move_to(transfer(answer, move.from, move.to, change));
    if (can_start && heun_start && move.step == 0) {
      const Sum second = slope(context.denoise(move.to), move.to);
      context.move_to(context.x() + reach(move.from, move.to) / 2 * (second - context.past(0).value));
    }
  }

 private:
  /// What is extrapolated.
  [[nodiscard]] Sum slope(const Context::Answer& answer, const Level& level) const {
    if (!extrapolate_v) return answer.noise;
    return (level.alpha * answer.noise - level.sigma * answer.clean) / std::hypot(level.alpha, level.sigma);
  }

  /// How far the state moves for a change in the slope.
  [[nodiscard]] double reach(const Level& from, const Level& to) const {
    return (to.sigma * from.alpha - to.alpha * from.sigma) /
           (extrapolate_v ? std::hypot(from.alpha, from.sigma) : from.alpha);
  }

  /// DDIM's step with the slope changed.
  [[nodiscard]] Sum transfer(const Context::Answer& answer, const Level& from, const Level& to,
                             const Sum& change) const {
    return to.alpha * answer.clean + to.sigma * answer.noise + reach(from, to) * change;
  }

  void runge_kutta(Context& context, const Move& move, const Context::Answer& first) const {
    const Schedule& schedule = context.schedule();
    // Between whole timesteps the middle is whole too, and is reached from each end as in diffusers.
    const double span = move.from.time - move.to.time;
    const double half = schedule.is_discrete() && span == std::trunc(span) ? std::trunc(span / 2) : span / 2;
    const Level middle = schedule.at_time(move.to.time + half);
    const Context::Answer start{context.keep(first.clean), context.keep(first.noise), {}};
    const auto change_at = [&](const Level& level) {
      return context.keep(slope(context.denoise(level), level) - context.past(0).value);
    };
    context.move_to(transfer(start, move.from, schedule.at_time(move.from.time - half), {}));
    const Sum second = change_at(middle);
    context.move_to(transfer(start, move.from, middle, second));
    const Sum third = change_at(middle);
    context.move_to(transfer(start, move.from, move.to, third));
    const Sum fourth = change_at(move.to);
    context.move_to(transfer(start, move.from, move.to, (second + third) / 3 + fourth / 6));
  }
};

}  // namespace chardiff
