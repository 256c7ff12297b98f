#pragma once

#include <algorithm>
#include <cmath>

#include "chardiff/ode/flow.hpp"
#include "chardiff/sample.hpp"

namespace chardiff {

/// A solver that chooses its own steps. It is for a reference of known accuracy, as it takes 50 to 200 model
/// calls. The batch shares its steps, so a sample depends on the others to about the tolerance.
struct Adaptive {
  static constexpr const char* name = "adaptive";
  double tolerance = 1e-3;  ///< The error that one step may add to a sample, as a share of its size.
};

/// Follows the probability flow from noise, by the Runge-Kutta pair of Dormand and Prince. The observer's
/// `move.steps` is a forecast.
template <class Scalar>
Result<Scalar> sample(const Model<Scalar>& model, const Adaptive& solver,
                      const SampleOptions<Scalar>& options) {
  require(!options.guide && options.from.rows() == 0 && !options.noise && !options.brownian,
          "the adaptive solver draws no noise, starts from no data, and takes no guide");
  detail::ProbabilityFlow<Scalar> flow(model, solver.tolerance, options.first);
  Batch<double> u = detail::starting_noise(model.dimension(), options).template cast<double>();
  u *= flow.ends.start_scale / flow.scale(flow.ends.levels[0]);
  int step = 0;
  bool cancelled = false;
  const auto accepted = [&](double from, double to) {
    const double share = (flow.top() - to) / (flow.top() - flow.bottom());
    const Move move{flow.query(from), flow.query(to), step, static_cast<int>(std::ceil((step + 1) / share))};
    ++step;
    cancelled = options.observer && !options.observer({move, flow.x, flow.clean}) && share < 1;
    return !cancelled;
  };
  detail::integrate(
      u, flow.top(), flow.bottom(), flow.longest_step, [&](auto&&... given) { flow.slope(given...); },
      [&](const auto&... given) { return flow.excess(given...); }, accepted);
  return {std::move(cancelled ? flow.x : flow.clean), detail::divide_up(flow.evaluations, u.rows()),
          cancelled};
}

}  // namespace chardiff
