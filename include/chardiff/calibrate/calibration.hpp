#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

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

}  // namespace detail

/// How samples from fresh noise compare with the data or, for the fitted solver, each with the long run from
/// the same noise. Lower is better in each.
struct Score {
  double chf_distance = 0;  ///< At frequencies that nothing was fitted to. For pairs, of their patches.
  double sliced_w2 = 0;     ///< To the held-out samples.
  double off_share = 0;     ///< The share of samples that lie clearly off the data, or off their long run.
  /// For pairs only: the root mean square difference of a typical one, over the data's standard deviation.
  double error = 0;
};

/// What validation kept.
enum class Verdict {
  unchecked,  ///< Validation was not asked for.
  whole,      ///< Every map.
  no_last,    ///< All but the last level's maps.
  plain,      ///< None: this is the plain sampler.
  fitted,     ///< The fitted solver, which needs no maps.
};

inline Names<Verdict> verdict_names() {
  return {"verdict",
          {{"unchecked", Verdict::unchecked},
           {"all maps", Verdict::whole},
           {"all but the last level", Verdict::no_last},
           {"no maps", Verdict::plain},
           {"fitted solver", Verdict::fitted}}};
}

struct Validation {
  Verdict kept = Verdict::unchecked;
  Score before{};       ///< The plain sampler.
  Score after{};        ///< What was kept.
  double chance = 0;    ///< The ChF distance that perfect samples would have.
  std::string plain{};  ///< For pairs: the solver and the grid of the best plain sampler.
  double worth = 0;     ///< For pairs: the model calls that a plain sampler needs to do as well.
};

/// A fitted solver, or the maps that projected one large batch, to be replayed on any noise. Replay is a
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

  /// The same for a solver and a grid.
  void require_sampler(const Sampler& other) const {
    require(sampler.solver == other.solver, "the calibration is for another solver: '", sampler.solver,
            "', not '", other.solver, "'");
    require(sampler.grid.steps() == other.grid.steps(),
            "the calibration is for another grid: ", sampler.grid.steps(), " steps, not ",
            other.grid.steps());
    require(detail::nearly_equal(sampler.grid.start_scale, other.grid.start_scale) &&
                detail::nearly_equal(sampler.grid.end_scale, other.grid.end_scale),
            "the calibration is for another grid: its start or its end is scaled differently");
    for (std::size_t i = 0; i < sampler.grid.levels.size(); ++i) {
      const double mine = sampler.grid.levels[i].ratio();
      const double theirs = other.grid.levels[i].ratio();
      require(detail::nearly_equal(mine, theirs),
              "the calibration is for another grid: sigma/alpha at position ", i, " is ", mine, ", not ",
              theirs);
    }
  }

  /// The guide that replays this calibration. `sample` uses it, and a DriftMeter can wrap it.
  [[nodiscard]] GuideMaker<Scalar> guide() const {
    return [this](const Setting<Scalar>& setting) {
      require_model(setting.model.options());
      return std::make_unique<Replay>(*this);
    };
  }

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
  require(options.from.rows() == 0,
          "a calibration was fitted to runs from noise, and cannot start from data");
  options.guide = calibration.guide();
  return sample(model, calibration.sampler, options);
}

}  // namespace chardiff
