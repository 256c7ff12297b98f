#pragma once

#include <algorithm>
#include <vector>

#include "chardiff/solver/context.hpp"

namespace chardiff {

/// UniPC (Zhao et al. 2023). One model call for each step, which also corrects the step before.
struct UniPc {
  int points = 2;       ///< How many estimates of x0 the predictor extrapolates: 1, 2 or 3.
  bool taper = true;    ///< Use no more points than there are steps left.
  bool bh1 = false;     ///< The paper's variant B(h) = h, rather than exp(h) - 1.
  int uncorrected = 0;  ///< How many of the first steps are not corrected.

  static constexpr const char* name = "unipc";
  [[nodiscard]] int order() const { return points + 1; }

  void settings(auto visit) {
    visit("points", points);
    visit("taper", taper);
    visit("bh1", bh1);
    visit("uncorrected", uncorrected);
  }

  void step(Context& context, const Move& move) const {
    require(points >= 1 && points <= 3, "points must be 1, 2 or 3, got ", points);
    context.remember(move.from, context.denoise(move.from).clean);
    Sum start = context.x();
    if (move.step > uncorrected && context.finite_history(2) == 2) {
      // Adding the corrector's difference from the predictor to x keeps whatever a guide did to x.
      const Move last{context.past(1).level, move.from, move.step - 1, move.steps};
      start += -last.to.alpha * std::expm1(-last.h()) *
               (extrapolation(context, last, 1) - extrapolation(context, last, 1, false));
    }
    context.advance(move, start,
                    context.past(0).value + (move.finite() ? extrapolation(context, move, 0, false) : Sum{}));
  }

 private:
  /// What to add to the estimate of x0 at the start of `move`, which is `age` places back in the history.
  [[nodiscard]] Sum extrapolation(const Context& context, const Move& move, int age,
                                  bool corrector = true) const {
    const int known = context.finite_history(age + (taper ? std::min(points, move.remaining()) : points));
    const double h = move.h();
    std::vector<double> nodes;
    std::vector<Sum> slopes;
    for (int k = corrector ? 0 : age + 1; k < known; ++k) {
      if (k == age) continue;
      nodes.push_back((context.past(k).level.lambda() - move.from.lambda()) / h);
      slopes.push_back((context.past(k).value - context.past(age).value) / nodes.back());
    }
    if (slopes.size() == 1) return (bh1 ? -h / std::expm1(-h) : 1) / 2 * slopes[0];
    Sum total;
    for (std::size_t k = 0; k < nodes.size(); ++k) total += weight(nodes, k, h) * slopes[k];
    return total;
  }

  /// The mean of t L(t) over the step under the exponential weight, for the Lagrange polynomial L of a node.
  static double weight(const std::vector<double>& nodes, std::size_t node, double h) {
    std::vector<double> moments{1};
    for (std::size_t k = 1; k <= nodes.size(); ++k) {
      moments.push_back(-1 / std::expm1(-h) - static_cast<double>(k) * moments.back() / h);
    }
    for (std::size_t other = 0; other < nodes.size(); ++other) {
      if (other == node) continue;
      for (std::size_t k = 1; k + 1 < moments.size(); ++k) {
        moments[k] = (moments[k + 1] - nodes[other] * moments[k]) / (nodes[node] - nodes[other]);
      }
    }
    return moments[1];
  }
};

}  // namespace chardiff
