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

namespace chardiff {

namespace detail {

/// Whether two conditions differ only in the values of these parts `name=value` of the first.
inline bool same_but_for(const std::vector<std::string>& parts, const std::string& mine, std::string theirs) {
  std::size_t from = 0;
  for (const std::string& part : parts) {
    const std::size_t at = mine.find(part, from);
    if (at == std::string::npos) continue;
    const std::size_t value = at + part.rfind('=') + 1;
    if (theirs.compare(0, value, mine, 0, value) != 0) return false;
    from = at + part.size();
    theirs.replace(value, theirs.find_first_of(",;", value) - value, mine, value, from - value);
  }
  return mine == theirs;
}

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
/// needed. It belongs to one model, condition, solver and grid. Several runs may use one calibration at once.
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
  std::optional<detail::Signature> signature{};  ///< For a model with no id, under one condition.
  std::optional<Sampler> replaced{};             ///< The sampler that was named, if another won.
  std::map<std::string, std::string> notes{};    ///< Yours, or a wrapper's. A file keeps them.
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
    same("model", model.id, other.id);
    same("shape", model.shape, other.shape);
    if (!detail::same_but_for(model.mixed, model.condition, other.condition))
      same("condition", model.condition, other.condition);
    same("prediction type", prediction_names().name(model.predicts), prediction_names().name(other.predicts));
    require(model.clipped_to == other.clipped_to,
            "the calibration is for another clipping of the model's estimates");
    require(model.schedule.matches(other.schedule), "the calibration is for another schedule");
  }

  /// The same, and for a model with no id, unless it answers as that one did. The first such check of a model
  /// costs a few evaluations, under the condition of this sample.
  void require_model(const Model<Scalar>& other, Index sample = 0) const {
    require_model(other.options());
    // Maps and clusters move samples to one place. A solver follows the model's mean, wherever that lies.
    if (signature) signature->require_match(other, !clusters && !has_maps(), sample);
  }

  /// Fails unless the solver and the grid are each this calibration's, or the one that it `replaced`.
  void require_sampler(const Sampler& other) const {
    const bool stands_in =
        replaced && std::abs(replaced->grid.start_scale / sampler.grid.start_scale - 1) < 0.01;
    const char* note = replaced ? " (it replaced the sampler that was named, which did worse)" : "";
    require(sampler.solver == other.solver || (stands_in && replaced->solver == other.solver),
            "the calibration is for another solver: '", sampler.solver, "', not '", other.solver, "'", note);
    const std::string difference = detail::difference(sampler.grid, other.grid);
    require(difference.empty() || (stands_in && detail::difference(replaced->grid, other.grid).empty()),
            "the calibration is for another grid: ", difference, note);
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

/// Draws samples with a calibration's solver, grid and maps.
template <class Scalar>
Result<Scalar> sample(const Model<Scalar>& model, const Calibration<Scalar>& calibration,
                      SampleOptions<Scalar> options) {
  require(!options.guide, "a calibration was fitted without another guide, and cannot be combined with one");
  require((options.from.rows() > 0) == calibration.part_way, "the calibration was fitted to runs from ",
          calibration.part_way ? "data, and cannot start from noise" : "noise, and cannot start from data");
  calibration.require_model(model, options.first);
  options.guide = calibration.guide();
  return sample(model, calibration.sampler, options);
}

}  // namespace chardiff
