#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "chardiff/calibrate/report.hpp"
#include "chardiff/calibrate/signature.hpp"
#include "chardiff/guide/projection.hpp"
#include "chardiff/sample.hpp"
#include "chardiff/solver/defaults.hpp"
#include "chardiff/solver/fitted.hpp"

namespace chardiff {

namespace detail {

/// The first way in which a grid differs from another, in words. Empty if there is none.
inline std::string difference(const Grid& mine, const Grid& other) {
  if (mine.steps() != other.steps()) return text(mine.steps(), " steps, not ", other.steps());
  if (!nearly_equal(mine.start_scale, other.start_scale) || !nearly_equal(mine.end_scale, other.end_scale))
    return "its start or its end is scaled differently";
  for (std::size_t i = 0; i < mine.levels.size(); ++i) {
    if (!nearly_equal(mine.levels[i].ratio(), other.levels[i].ratio()))
      return text("sigma/alpha at position ", i, " is ", mine.levels[i].ratio(), ", not ",
                  other.levels[i].ratio());
  }
  return {};
}

}  // namespace detail

/// A sampler, with any start and maps that were fitted for it, to be replayed on any noise. Replay is a
/// fixed function of one sample, so samples are independent, any batch size works, and the sketch is not
/// needed. Maps belong to one model and condition; a fitted solver alone serves others. Several runs may use
/// one calibration at once.
template <class Scalar>
struct Calibration {
  ModelOptions model;
  Sampler sampler;
  /// If set, the run starts part-way, from these rather than from pure noise. Only if `calibrate` chose the
  /// grid.
  std::optional<Clusters<Scalar>> clusters{};
  std::vector<Correction<Scalar>> corrections{};  ///< One for each step.
  Validation validation{};
  Index model_evaluations = 0;  ///< The one-time cost: samples times model calls, over all stages.
  std::optional<detail::Signature> signature{};  ///< For a model that declares no conditions.
  std::map<std::string, std::string> notes{};    ///< Yours, or a wrapper's. A file keeps them.
  bool any_condition = false;                    ///< Whether it serves other prompts and other guidance.
  bool part_way = false;  ///< Whether runs start from data, given as `from`, rather than from noise.

  /// In your own loop: turns unit normal noise into the first state, in place.
  void start(View<Scalar> noise) const {
    start_state(sampler, noise);
    begin(noise);
  }

  /// In your own loop: moves x after the solver's update in this step, counted from 0.
  void apply(View<Scalar> x, int step) const {
    require(step >= 0 && step < std::ssize(corrections), "step ", step, " is outside a calibration of ",
            corrections.size(), " steps");
    require_size(x, x.rows(), model.shape.dimension(), "the batch");
    require_finite(x, "the batch");
    corrections[step].apply(x);
  }

  /// Fails, naming the difference, unless this calibration was made for such a model.
  void require_model(const ModelOptions& other) const {
    const auto same = [](const char* what, const auto& mine, const auto& theirs) {
      require(mine == theirs, "the calibration is for another ", what, ": '", mine, "', not '", theirs, "'");
    };
    if (!(signature || any_condition) || !(model.id.empty() || other.id.empty()))
      same("model", model.id, other.id);
    if (!resizes_to(other.shape)) same("shape", model.shape, other.shape);
    if (!any_condition) {  // A solver sees only estimates of x0, however an interface comes by them.
      same("condition", model.condition, other.condition);
      same("prediction type", prediction_names().name(model.predicts),
           prediction_names().name(other.predicts));
    }
    require(model.clipped_to == other.clipped_to,
            "the calibration is for another clipping of the model's estimates");
    require(model.schedule.matches(other.schedule), "the calibration is for another schedule");
  }

  /// The same, and unless both have an id, the model must answer as that one did. That costs a few
  /// evaluations, under the condition of this sample.
  void require_model(const Model<Scalar>& other, Index sample = 0) const {
    require_model(other.options());
    const bool vouched = !model.id.empty() && !other.options().id.empty();
    // Maps and clusters move samples to one place. A solver follows the model's mean, wherever that lies.
    if (signature && !vouched && other.options().shape == model.shape)
      signature->require_match(other, any_condition, sample);
  }

  /// Fails unless the solver and the grid are this calibration's.
  void require_sampler(const Sampler& other) const {
    require(sampler.solver == other.solver, "the calibration is for another solver: '", sampler.solver,
            "', not '", other.solver, "'");
    const std::string difference = detail::difference(sampler.grid, other.grid);
    require(difference.empty(), "the calibration is for another grid: ", difference);
  }

  /// Whether `resized` can make it serve this shape.
  [[nodiscard]] bool resizes_to(const Shape& shape) const {
    const detail::FittedTable* table = sampler.solver.table();
    return any_condition && shape.size() == model.shape.size() &&
           (table == nullptr || table->serves(Volume::of(shape)));
  }

  /// For your own loop on samples with other sides. `sample` does this itself.
  [[nodiscard]] Calibration resized(const Shape& shape) const {
    require(shape == model.shape || resizes_to(shape), "the calibration is for the shape ", model.shape,
            ", not ", shape);
    Calibration other = *this;
    if (std::exchange(other.model.shape, shape) == shape) return other;
    other.signature.reset();
    if (const detail::FittedTable* table = sampler.solver.table())
      other.sampler.solver =
          Fitted{std::make_shared<const detail::FittedTable>(table->resized(Volume::of(shape)))};
    return other;
  }

  [[nodiscard]] bool has_maps() const {
    return std::ranges::any_of(corrections, [](const auto& each) { return !each.empty(); });
  }

  /// The guide that replays this calibration. `sample` uses it, and a DriftMeter can wrap it.
  [[nodiscard]] GuideMaker<Scalar> guide() const {
    return [this](const Setting<Scalar>& setting) {
      require_model(setting.model.options());
      return replay();
    };
  }

  /// The same for a GuidedStepper, with no check of the model. Begin with `start_state`.
  [[nodiscard]] std::unique_ptr<Guide<Scalar>> replay() const { return std::make_unique<Replay>(*this); }

 private:
  struct Replay : Guide<Scalar> {
    const Calibration& calibration;

    explicit Replay(const Calibration& replayed) : calibration(replayed) {}
    void begin(View<Scalar> x) override { calibration.begin(x); }
    void apply(View<Scalar> x, const Move& move) override {
      require(move.steps == calibration.sampler.grid.steps() &&
                  detail::nearly_equal(move.to.ratio(), calibration.sampler.grid.move(move.step).to.ratio()),
              "the calibration is for another grid");
      calibration.apply(x, move.step);
    }
  };

  void begin(View<Scalar> x) const {
    if (!clusters) return;
    x /= static_cast<Scalar>(sampler.grid.start_scale);
    clusters->draw(x, sampler.grid.levels.front());
  }
};

/// Draws samples with a calibration's solver, grid and maps. If over a tenth of them behave unlike any that a
/// fitted solver saw, this is not the model that it knows, and the default sampler draws them all instead.
template <class Scalar>
Result<Scalar> sample(const Model<Scalar>& model, const Calibration<Scalar>& calibration,
                      SampleOptions<Scalar> options) {
  require(!options.guide, "a calibration was fitted without another guide, and cannot be combined with one");
  require((options.from.rows() > 0) == calibration.part_way, "the calibration was fitted to runs from ",
          calibration.part_way ? "data, and cannot start from noise" : "noise, and cannot start from data");
  calibration.require_model(model, options.first);
  if (model.options().shape != calibration.model.shape)
    return sample(model, calibration.resized(model.options().shape), std::move(options));
  bool strayed = false;
  SampleOptions<Scalar> watched = options;
  watched.guide = calibration.guide();
  watched.observer = [&](const Progress<Scalar>& progress) {
    strayed = 10 * progress.strays > progress.x.rows();
    return !strayed && (!options.observer || options.observer(progress));
  };
  Result<Scalar> tried = sample(model, calibration.sampler, watched);
  if (!strayed) return tried;
  const Grid& grid = calibration.sampler.grid;
  const bool whole = !calibration.part_way && grid.levels.back().sigma == 0;
  options.team = {};  // The other ranks may not be here.
  Result<Scalar> plain =
      sample(model, whole ? default_sampler(model.options(), grid.steps()) : Sampler{default_solver(), grid},
             options);
  plain.model_calls += tried.model_calls;
  plain.fell_back = true;
  return plain;
}

}  // namespace chardiff
