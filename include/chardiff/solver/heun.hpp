#pragma once

#include <algorithm>
#include <numbers>

#include "chardiff/solver/context.hpp"

namespace chardiff {

/// Heun's method with the churn of EDM (Karras et al. 2022, Algorithm 2). Two model calls for each step,
/// but one for a step from pure noise or to clean data.
struct Heun {
  double churn = 0;         ///< S_churn: the noise added back over the whole run.
  double churn_min = 0;     ///< The least sigma / alpha that is churned.
  double churn_max = 1e30;  ///< The greatest.
  double churn_noise = 1;   ///< S_noise: scales the added noise.

  static constexpr const char* name = "heun";
  [[nodiscard]] static int order() { return 2; }

  void settings(auto visit) {
    visit("churn", churn);
    visit("churn_min", churn_min);
    visit("churn_max", churn_max);
    visit("churn_noise", churn_noise);
  }

  void step(Context& context, Move move) const {
    require(churn >= 0 && churn_noise >= 0, "churn and churn_noise must not be negative");
    move.from = add_noise(context, move);
    const Sum first = context.keep(context.denoise(move.from).clean);
    context.advance(move, first);
    if (!move.finite()) return;
    // Averaging the slopes at both ends moves Euler's result along the change in the estimate of x0.
    const Sum second = context.denoise(move.to).clean;
    context.move_to(context.x() + move.to.alpha * std::expm1(move.h()) / 2 * (second - first));
  }

 private:
  Level add_noise(Context& context, const Move& move) const {
    const Schedule& schedule = context.schedule();
    const double ratio = move.from.ratio();
    double raised = ratio * (1 + std::min(churn / move.steps, std::numbers::sqrt2 - 1));
    if (schedule.process != Process::ve) raised = std::min(raised, schedule.ratio(schedule.last_time));
    if (!(raised > ratio) || ratio < churn_min || ratio > churn_max || move.steps == 1) return move.from;
    const Level level = schedule.at_ratio(raised);
    context.move_to(level.alpha / move.from.alpha * context.x() +
                    context.noise(churn_noise * level.alpha * std::sqrt(raised * raised - ratio * ratio)));
    return level;
  }
};

}  // namespace chardiff
