#pragma once

#include <string>
#include <utility>

#include "chardiff/calibrate/calibration.hpp"
#include "chardiff/calibrate/options.hpp"

// The last step of either calibration: the result, or else the plain sampler.
namespace chardiff::detail {

/// A calibration of a sampler alone.
template <class Scalar>
Calibration<Scalar> bare(const ModelOptions& model, const RunOutline& outline, Sampler sampler) {
  return {.model = model,
          .sampler = std::move(sampler),
          .corrections = std::vector<Correction<Scalar>>(outline.steps),
          .any_condition = true,
          .part_way = outline.part_way};
}

inline double calls_of(const Sampler& sampler) {
  return static_cast<double>(Plan(sampler, Prediction::clean).calls().size());
}

/// A calibration, and how it did on runs that chose nothing.
template <class Scalar>
struct Trial {
  Calibration<Scalar> calibration;
  Batch<Scalar> samples{};
  Score score{};
  double width = 0;  ///< See Judged.
  double harm = 0;   ///< See Critic.

  /// Made from what it holds, so that the report says what runs.
  [[nodiscard]] std::string name() const {
    const Solver& solver = calibration.sampler.solver;
    const Correction<Scalar>& last = calibration.corrections.back();
    return text(calibration.clusters ? "clusters, " : "", solver.table() ? "fitted solver" : name_of(solver),
                !calibration.has_maps() ? ""
                : last.empty()          ? ", maps but the last"
                : last.texture.empty()  ? ", maps"
                                        : ", maps, texture");
  }

  [[nodiscard]] Verdict verdict() const {
    if (calibration.has_maps())
      return calibration.corrections.back().empty() ? Verdict::no_last : Verdict::whole;
    return calibration.sampler.solver.table() ? Verdict::fitted : Verdict::plain;
  }
};

/// Ours, or the plain sampler if there is an `objection` to it, with the report.
template <class Scalar>
Calibration<Scalar> keep_better(const Trial<Scalar>& ours, const Trial<Scalar>& plain,
                                const RunOutline& outline, const std::string& objection) {
  const Trial<Scalar>& best = objection.empty() ? ours : plain;
  const std::string name = plain.name() + (outline.solver || outline.grid ? ", as named" : ", the default");
  const Shape& shape = best.calibration.model.shape;
  Calibration<Scalar> calibration = best.calibration;
  calibration.validation = {
      .kept = best.verdict(),
      .before = plain.score,
      .after = best.score,
      .plain = name,
      .candidates = {{name, plain.score,
                      objection.empty() ? "the plain sampler" : "kept: calibration did no better",
                      plain.width},
                     {ours.name(), ours.score, objection.empty() ? "kept" : "rejected: " + objection,
                      ours.width}},
      .trends = {{name,
                  {{calls_of(plain.calibration.sampler),
                    plain.score.error > 0 ? plain.score.error : plain.score.sliced_w2}}}},
      .previews = {Preview::of<Scalar>((objection.empty() ? "calibrated: " : "rejected: ") + ours.name(),
                                       shape, ours.samples),
                   Preview::of<Scalar>(name, shape, plain.samples)}};
  return calibration;
}

}  // namespace chardiff::detail
