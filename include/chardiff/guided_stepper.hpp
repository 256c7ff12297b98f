#pragma once

#include <memory>
#include <utility>

#include "chardiff/guide/guide.hpp"
#include "chardiff/model/wrappers.hpp"
#include "chardiff/solver/stepper.hpp"

namespace chardiff {

/// A Stepper that also applies a guide, or a calibration's maps, for your own loop.
template <class Scalar>
class GuidedStepper {
 public:
  /// The guide may be null. `options.predicts` keeps its default, as `advance` is told what an output means.
  GuidedStepper(const Sampler& sampler, const StepOptions<Scalar>& options,
                std::unique_ptr<Guide<Scalar>> guide)
      : stepper_(sampler, options), grid_(sampler.grid), first_(options.first), guide_(std::move(guide)) {}

  [[nodiscard]] const Plan& plan() const { return stepper_.plan(); }
  [[nodiscard]] bool done() const { return stepper_.done(); }
  [[nodiscard]] int step_index() const { return stepper_.step_index(); }
  [[nodiscard]] Index strays() const { return stepper_.strays(); }
  /// The latest step, from the level of its first model call.
  [[nodiscard]] const Move& move() const { return move_; }

  /// As `Stepper::prepare`. The first time, the guide may move x too.
  Level prepare(View<Scalar> x) {
    if (!std::exchange(begun_, true) && guide_) guide_->begin(x);
    level_ = stepper_.prepare(x);
    prepared_ = true;
    return level_;
  }

  /// As `Stepper::advance`. If that finishes a step, the guide then moves x.
  bool advance(View<Scalar> x, const Estimate<Scalar>& estimate) {
    require_prepared();
    const int step = step_index();
    if (step != observed_) {
      move_ = grid_.move(step);
      move_.from = level_;  // Churn raises it.
      if (guide_) within([&] { guide_->observe(x, estimate.clean, move_); }, "step ", step);
      observed_ = step;
    }
    const bool finished = stepper_.advance(x, estimate);
    prepared_ = false;
    if (!finished) return false;
    within(
        [&] {
          if (guide_) guide_->apply(x, move_);
          require_finite(x, "the state", first_);
        },
        "step ", step);
    return true;
  }

  /// The same for the raw output of a network that these options describe, which is clipped if they say so.
  bool advance(View<Scalar> x, ConstView<Scalar> output, const ModelOptions& network) {
    require_prepared();
    const Model<Scalar> given([&](ConstView<Scalar> /*x*/, const Level& /*level*/) { return output; },
                              network);
    within(
        [&] {
          (network.clipped_to ? clipped(given, *network.clipped_to) : given)
              .denoise(x, {level_, first_}, estimate_);
        },
        "step ", step_index());
    return advance(x, estimate_);
  }

 private:
  void require_prepared() const { require(prepared_, "each advance() needs a call to prepare() first"); }

  Stepper<Scalar> stepper_;
  Grid grid_;
  Index first_;
  std::unique_ptr<Guide<Scalar>> guide_;
  bool begun_ = false;
  bool prepared_ = false;
  int observed_ = -1;  // The last step whose first model call the guide has seen.
  Level level_;
  Move move_;
  Estimate<Scalar> estimate_;
};

}  // namespace chardiff
