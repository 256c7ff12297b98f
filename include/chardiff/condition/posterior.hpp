#pragma once

#include <algorithm>
#include <memory>
#include <optional>

#include "chardiff/condition/pilot.hpp"

namespace chardiff {

/// Limits on the work of `posterior`. Neither needs tuning.
struct PosteriorOptions {
  /// The most conjugate-gradient iterations in one answer. It usually stops well before.
  int iterations = 64;
  /// Draws of the prior with which the pilot weighs the posterior's modes; 0 for no pilot. It needs one
  /// observation and one condition for all samples. By default it runs on an unconditional model of at most
  /// 128 coordinates, with at most 64 measurements.
  std::optional<Index> pilot{};
  Index* pilot_evaluations = nullptr;  ///< If set, grows by the rows that the pilot gives the model.
};

/// The default number of steps on a posterior.
inline constexpr int posterior_steps = 50;

/// The solver to use on a posterior. Fresh noise lets a run recover from the errors of earlier steps.
inline Solver posterior_solver() { return Dpmpp{.eta = 1}; }

inline Sampler posterior_sampler(const Schedule& schedule, int steps = posterior_steps) {
  return {posterior_solver(), make_grid(schedule, {.steps = steps})};
}

/// The model of p(x | y), for any solver, guide or calibration. It conditions each estimate of x0 through
/// Tweedie's first two moments, at one more model call for each conjugate-gradient iteration. The pilot, if
/// any, runs here and now; its model calls are no part of a later run's count.
template <class Scalar>
Model<Scalar> posterior(const Model<Scalar>& model, const Observation<Scalar>& observation,
                        const PosteriorOptions& options = {}) {
  observation.require_fits(model);
  require(options.iterations >= 1, "iterations must be at least 1, got ", options.iterations);
  const Index size = observation.measurements();
  const bool small = model.dimension() <= 128 && size <= 64;
  const bool shared =
      observation.count() == 1 && model.options().condition.empty() && model.options().conditions <= 1;
  const Index draws =
      options.pilot.value_or(small && shared ? std::clamp<Index>((1 << 18) / (size + 4), 4096, 32768) : 0);
  Model<Scalar> matched = detail::moment_matched(model, observation, options.iterations);
  if (draws == 0) return matched;

  require(draws >= 256 && draws <= 1 << 24, "the pilot needs 256 to 2^24 draws, or 0 for none; got ", draws);
  require(observation.count() == 1 && size <= 1024, "the pilot needs one observation of at most 1024 ",
          "measurements, but the observation has shape (", observation.count(), ", ", size, ")");
  Index evaluations = 0;
  auto found =
      within([&] { return detail::run_pilot(model, matched, observation, draws, evaluations); }, "the pilot");
  if (options.pilot_evaluations != nullptr) *options.pilot_evaluations += evaluations;
  if (!found) return matched;
  ModelOptions named = matched.options();
  named.condition += text(", pilot ", draws);
  const auto pilot = std::make_shared<const detail::Pilot<Scalar>>(std::move(*found));
  return model.wrapped(named, [=](ConstView<Scalar> x, const Query& query, Estimate<Scalar>& out) {
    if (query.ratio() <= pilot->least_ratio) return matched.denoise(x, query, out);
    if (model.options().learned_variance) {
      model.denoise(x, query, out);  // For its variance channels.
    } else if (query.evaluations != nullptr) {
      *query.evaluations += x.rows();  // The pilot's points answer in the model's place.
    }
    out.unclipped.resize(0, 0);
    pilot->denoiser(x, query, out.clean);
  });
}

}  // namespace chardiff
