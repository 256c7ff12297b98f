#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "chardiff/schedule/spacing.hpp"
#include "chardiff/solver/stepper.hpp"
#include "chardiff/solver/unipc.hpp"

// What runs when no solver or no grid is named, in the library, the command and Python alike.
namespace chardiff {

namespace detail {

/// That of data in [-1, 1], or what a VE schedule's range implies (Karras et al. 2022).
inline double usual_deviation(const Schedule& schedule) {
  return schedule.process == Process::ve ? schedule.last_time / 160
         : schedule.is_edm()             ? schedule.deviation
                                         : 0.5;
}

/// The most by which a run widens Gaussian data, whether the network's output is exact or 1% off either way.
inline double widening(const Sampler& sampler, const ModelOptions& model) {
  constexpr Index columns = 128;
  const double deviation = usual_deviation(model.schedule);
  Batch<float> x = Noise{}.batch<float>(3, columns);
  for (Index i = 0; i < x.rows(); ++i) {
    const double scale = sampler.grid.start_scale * std::sqrt(columns / dot(&x(i, 0), &x(i, 0), columns));
    Line<float>(&x(i, 0), columns) *= static_cast<float>(scale);
  }
  Batch<float> clean(x.rows(), columns);
  for (Stepper<float> run(sampler, {.seed = 0}); !run.done(); run.advance(x, clean)) {
    const Level level = run.prepare(x);
    const double signal = level.alpha * deviation * deviation;
    const double exact = signal / (level.alpha * signal + level.sigma * level.sigma);
    const double own = exact - conversion(model.predicts, level).state;  // The part that is the network's.
    for (Index i = 0; i < x.rows(); ++i)
      Line<float>(&clean(i, 0), columns) =
          static_cast<float>(exact + 0.01 * static_cast<double>(i - 1) * own) *
          ConstLine<float>(&x(i, 0), columns);
  }
  double most = 0;
  for (Index i = 0; i < x.rows(); ++i) most = std::max<double>(most, dot(&x(i, 0), &x(i, 0), columns));
  return std::sqrt(most / columns) / deviation;
}

/// Even in time and then shifted, as flow models' own pipelines have it: under guidance, most of the picture
/// is settled at high noise. From 5 to 10 steps it turns quadratic, as there are then steps to spare for
/// detail. A solver that draws noise needs more of them late, to take that noise off again.
inline Grid flow_grid(const Schedule& schedule, int steps, double high, bool stochastic) {
  Grid::require_steps(steps);
  const double power = std::clamp(steps / 5.0, stochastic ? 1.5 : 1.0, 2.0);
  const double shift = 1 + 4.5 * power;
  const double low = schedule.ratio(schedule.first_time);
  std::vector<double> ratios(steps + 1);
  for (int i = 0; i < steps; ++i) {
    const double time =
        std::lerp(low / (low + shift), high / (high + shift), std::pow(1 - 1.0 * i / steps, power));
    ratios[i] = shift * time / (1 - time);
  }
  return Grid::from_ratios(schedule, ratios);
}

}  // namespace detail

/// The quadratic grid. On a VE or EDM schedule, where that would stop far too soon, it is Karras's, and a
/// flow has one of its own. Long steps at high noise magnify a noise prediction's error, and Heun's and the
/// PNDM family's own. If the solver would diverge, the grid starts as high as is safe.
inline Grid default_grid(const ModelOptions& model, const Solver& solver, int steps) {
  bool stochastic = false;
  const auto from = [&](std::optional<double> high) {
    GridOptions options{.steps = steps, .sigma_max = high};
    if (model.schedule.process == Process::ve || model.schedule.is_edm()) {
      options.spacing = Spacing::karras;
      options.sigma_min = std::max(model.schedule.ratio(model.schedule.first_time),
                                   detail::usual_deviation(model.schedule) / steps);
    }
    // A finite start gives a multistep solver a slope for its second step.
    const Grid grid = model.schedule.process == Process::flow
                          ? detail::flow_grid(model.schedule, steps, high.value_or(5000), stochastic)
                          : make_grid(model.schedule, options);
    return model.integer_time ? grid.snapped() : grid;
  };
  Grid best = from({});
  // Steps this many are short. And a run that cannot be made at all is refused where it is made.
  if (steps > 64) return best;
  try {
    const Plan plan({solver, best}, model.predicts);
    stochastic = plan.stochastic();
    if (stochastic) best = from({});
    if (plan.learned_variance()) return best;
  } catch (const Error&) {
    return best;
  }
  // A start that no longer drowns a sample's strongest direction loses the layout of a picture. That is
  // worse than any widening short of divergence.
  const double drowning =
      detail::usual_deviation(model.schedule) * std::sqrt(model.shape.empty() ? 1 : model.shape.dimension());
  double least = detail::widening({solver, best}, model);
  double high = std::min(best.levels[0].ratio(), 1024.0);
  const double lowest =
      std::max(detail::usual_deviation(model.schedule), 2 * model.schedule.ratio(model.schedule.first_time));
  for (int rung = 0; rung < 24 && (high /= 1.5) > lowest && least > (high < drowning ? 1.85 : 1.3); ++rung) {
    if (model.integer_time && model.schedule.time(high) < steps) break;
    const Grid grid = from(high);
    const double found = detail::widening({solver, grid}, model);
    if (found < least) std::tie(best, least) = std::pair(grid, found);
  }
  return best;
}

inline Solver default_solver() { return UniPc{}; }

/// A solver on its default grid.
inline Sampler default_sampler(const ModelOptions& model, int steps = GridOptions{}.steps,
                               const Solver& solver = default_solver()) {
  return {solver, default_grid(model, solver, steps)};
}

}  // namespace chardiff
