#pragma once

#include <algorithm>

#include "chardiff/solver/context.hpp"

namespace chardiff {

/// Multistep DPM-Solver++ (Lu et al. 2022): 2M and 3M, as an ODE or an SDE. One model call for each step.
/// Steps from pure noise and to clean data are of first order.
struct Dpmpp {
  int points = 2;            ///< How many estimates of x0 it extrapolates: 1, 2 or 3.
  double eta = 0;            ///< The rate at which noise is renewed: 0 is the ODE, 1 the SDE.
  bool midpoint = true;      ///< Extrapolate two points to the middle of the step, rather than integrate.
  bool taper = true;         ///< Use no more points than there are steps left.
  bool euler_final = false;  ///< Use one point in the last step.

  static constexpr const char* name = "dpmpp";
  /// The usual 3M update has half the curvature weight of a third-order method.
  [[nodiscard]] int order() const { return std::min(points, 2); }

  void settings(auto visit) {
    visit("points", points);
    visit("eta", eta);
    visit("midpoint", midpoint);
    visit("taper", taper);
    visit("euler_final", euler_final);
  }

  void step(Context& context, const Move& move) const {
    require(points >= 1 && points <= 3, "points must be 1, 2 or 3, got ", points);
    require(eta >= 0 && std::isfinite(eta), "eta must not be negative, got ", eta);
    context.remember(move.from, context.denoise(move.from).clean);
    const bool first_order = !move.finite() || (euler_final && move.remaining() == 1);
    const int used =
        first_order ? 1 : context.finite_history(taper ? std::min(points, move.remaining()) : points);

    // Divided differences of the history, in units of this step.
    const auto gap = [&](int a, int b) {
      return (context.past(a).level.lambda() - context.past(b).level.lambda()) / move.h();
    };
    const auto slope = [&](int age) {
      return (context.past(age).value - context.past(age + 1).value) / gap(age, age + 1);
    };
    const double rate = (1 + eta) * move.h();
    const double mass = -std::expm1(-rate);
    const double centre = 1 / mass - 1 / rate;  // Where in the step the exponential weight is centred.

    Sum clean = context.past(0).value;
    if (used == 2) clean += (midpoint ? 0.5 : centre) * slope(0);
    if (used == 3) {
      const Sum bend = (slope(0) - slope(1)) / gap(0, 2);
      clean += centre * (slope(0) + gap(0, 1) * bend) + (0.5 / mass - centre / rate) * bend;
    }
    context.advance(move, clean, eta);
  }
};

}  // namespace chardiff
