#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <random>
#include <utility>

#include "chardiff/core/lines.hpp"
#include "chardiff/core/noise.hpp"
#include "chardiff/model/model.hpp"
#include "chardiff/solver/plan.hpp"

namespace chardiff {

/// The caller's own noise: fills `out` with unit normal values for a draw in this step.
template <class Scalar>
using NoiseSource = std::function<void(View<Scalar> out, int step)>;

template <class Scalar>
struct StepOptions {
  /// What the outputs passed to `advance` stand for. `step(x, model)` needs the default.
  Prediction predicts = Prediction::clean;
  std::optional<std::uint64_t> seed{};  ///< Without one, each run draws noise of its own.
  Index first = 0;              ///< The index of the first row, which with the seed decides its noise.
  NoiseSource<Scalar> noise{};  ///< Replaces the seeded noise.
  /// Takes the seeded noise from one Brownian path, so that a seed gives about the same sample at any number
  /// of steps. Drawing it costs some 25 times more.
  bool brownian = false;
};

/// Turns unit normal noise into a sampler's first state, in place.
template <class Scalar>
void start_state(const Sampler& sampler, View<Scalar> noise) {
  const detail::FittedTable* table = sampler.solver.table();
  if (table != nullptr && table->has_start()) {
    // A run holds ten values for each of the batch's, so this takes a few samples at a time.
    return detail::for_parts(
        noise.rows(), detail::divide_up(1 << 13, noise.cols()), [&](Index first, Index size) {
          sampler.solver.fitted_run<Scalar>(noise.slice(first, size))->start(noise.slice(first, size));
        });
  }
  noise *= static_cast<Scalar>(sampler.grid.start_scale);
}

/// One run of a solver in the caller's own loop, in place on the caller's own buffer:
///
///     while (!stepper.done()) {
///       const Level level = stepper.prepare(x);
///       network(x, level.time, output);
///       stepper.advance(x, output);
///     }
///
/// The caller may move x between steps, as a guide does, and every solver carries that move. Nothing is
/// allocated after the first call.
template <class Scalar>
class Stepper {
 public:
  explicit Stepper(const Sampler& sampler, StepOptions<Scalar> options = {})
      : plan_(sampler, options.predicts),
        solver_(sampler.solver),
        options_(std::move(options)),
        seed_(options_.seed        ? *options_.seed
              : plan_.stochastic() ? fresh_seed()
                                   : 0) {
    require(!options_.brownian || !options_.noise, "a run takes Brownian noise or your own, not both");
  }

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] bool done() const { return next_ == plan_.passes_.size(); }

  /// The step under way, which is also the number of steps finished.
  [[nodiscard]] int step_index() const { return done() ? plan_.steps() : plan_.passes_[next_].step; }

  /// With a fitted solver: how many samples have behaved unlike any that it was fitted to.
  [[nodiscard]] Index strays() const { return table_run_ ? table_run_->strays() : 0; }

  /// Makes x ready for the next model call (only churn changes it), and returns that call's level.
  Level prepare(View<Scalar> x) {
    for (;; run(x, {})) {
      require(!done(), "the run has finished all its ", plan_.steps(), " steps");
      if (const auto& call = plan_.passes_[next_].call) return *call;
    }
  }

  /// Takes the model's output at the prepared x, and moves x to where the model is needed next. Returns
  /// whether that finished a step: some solvers call the model more than once in a step. If the output is
  /// refused, x is unchanged.
  bool advance(View<Scalar> x, ConstView<Scalar> output, ConstView<Scalar> variance = {}) {
    return in_step([&] {
      require_finite(output, "the model's output", options_.first);
      return finish_call(x, {output, output, variance});
    });
  }

  /// The same for a Model's answer.
  bool advance(View<Scalar> x, const Estimate<Scalar>& estimate) {
    return in_step([&] {
      require(options_.predicts == Prediction::clean,
              "a Model answers with x0: leave `predicts` at its default");
      const Batch<Scalar>& unclipped = estimate.unclipped.size() > 0 ? estimate.unclipped : estimate.clean;
      return finish_call(x, {estimate.clean, unclipped, estimate.variance});
    });
  }

  /// One whole step, with as many model calls as it takes.
  void step(View<Scalar> x, const Model<Scalar>& model) {
    do {
      const Level level = prepare(x);
      in_step([&] { model.denoise(x, {level, options_.first}, estimate_); });
    } while (!advance(x, estimate_));
  }

 private:
  using Line = detail::Line<Scalar>;
  using ConstLine = detail::ConstLine<Scalar>;
  static constexpr Index tile = 1024;  // Values at a time, so that a pass reads memory once.

  struct Answer {
    ConstView<Scalar> output, unclipped, variance;
  };

  static std::uint64_t fresh_seed() {
    std::random_device source;
    return std::uint64_t{source()} << 32 | source();
  }

  template <class Work>
  auto in_step(const Work& work) {
    return within(work, "step ", step_index());
  }

  bool finish_call(View<Scalar> x, const Answer& answer) {
    require(!done() && plan_.passes_[next_].call, "advance() needs a call to prepare() first");
    require_size(answer.output, x.rows(), x.cols(), "the model's output");
    if (plan_.passes_[next_].learned) {
      require(answer.variance.size() > 0, "the solver uses learned variances, but the model gives none");
      require_size(answer.variance, x.rows(), x.cols(), "the model's variance");
      require_finite(answer.variance, "the model's variance", options_.first);
      require(plan_.passes_[next_].learned->range || answer.variance.minCoeff() >= 0,
              "the model's learned variance is negative");
    }
    run(x, answer);
    while (!plan_.passes_[next_ - 1].ends_step && !plan_.passes_[next_].call) run(x, {});
    return plan_.passes_[next_ - 1].ends_step;
  }

  void run(View<Scalar> x, const Answer& answer) {
    if (next_ == 0) {
      Noise::require_index(options_.first, x.cols());
      size_ = {x.rows(), x.cols()};
      buffers_.resize(plan_.buffers_, x.size());
      own_noise_.resize(options_.noise ? x.rows() : 0, x.cols());
    }
    require_size(x, size_[0], size_[1], "the state");
    const detail::Pass& pass = plan_.passes_[next_];
    if (pass.draw > 0 && options_.noise) {
      options_.noise(own_noise_, pass.step);
      require_finite(own_noise_, "the caller's noise", options_.first);
    }
    // Drawing noise costs several times more than summing, so it repays a second thread sooner.
    detail::for_parts(x.size(), (pass.draw > 0 ? 8 : 32) * tile, [&](Index part, Index length) {
      detail::for_tiles(length, tile,
                        [&](Index first, Index size) { run_tile(pass, x, answer, part + first, size); });
    });
    if (const auto& by = pass.table_move) {
      if (!table_run_) table_run_ = solver_.fitted_run<Scalar>(x);
      table_run_->step(x, buffers_.row(plan_.buffer_of_[by->clean]).data(), by->move);
    }
    ++next_;
  }

  void run_tile(const detail::Pass& pass, View<Scalar> x, const Answer& answer, Index first, Index size) {
    alignas(64) std::array<Scalar, tile> noise;
    if (pass.draw > 0) draw(pass, answer, first, {noise.data(), size});
    const auto writable = [&](int value) {
      const bool state = plan_.values_[value].source == detail::Origin::state;
      return (state ? x.data() : buffers_.row(plan_.buffer_of_[value]).data()) + first;
    };
    const auto source = [&](const Sum::Term& term) {
      const detail::Origin kind = plan_.values_[term.value].source;
      const Scalar* values = kind == detail::Origin::output      ? answer.output.data() + first
                             : kind == detail::Origin::unclipped ? answer.unclipped.data() + first
                             : kind == detail::Origin::noise     ? noise.data()
                                                                 : writable(term.value);
      return static_cast<Scalar>(term.weight) * ConstLine(values, size);
    };
    alignas(64) std::array<Scalar, tile> partial;
    for (const auto& [value, sum] : pass.assignments) {
      // The target may be one of the terms, so it is written only with the last two of them.
      Line target(writable(value), size);
      Line total(partial.data(), size);
      const std::size_t count = sum.terms.size();
      if (count == 0) target.setZero();
      if (count == 1) target = source(sum.terms[0]);
      if (count == 2) target = source(sum.terms[0]) + source(sum.terms[1]);
      if (count < 3) continue;
      total = source(sum.terms[0]);
      for (std::size_t k = 1; k + 2 < count; ++k) total += source(sum.terms[k]);
      target = total + source(sum.terms[count - 2]) + source(sum.terms[count - 1]);
    }
  }

  void draw(const detail::Pass& pass, const Answer& answer, Index first, Line noise) const {
    if (options_.noise) {
      std::copy_n(own_noise_.data() + first, noise.size(), noise.data());
    } else if (options_.brownian && !pass.stretch.empty()) {
      alignas(64) std::array<Scalar, tile> room;
      pass.stretch.increment(seed_, options_.first * size_[1] + first, noise, room.data());
    } else {
      const Noise source{seed_, Purpose::sampling, static_cast<std::uint32_t>(pass.draw)};
      source.values(options_.first * size_[1] + first, noise.size(), noise.data());
    }
    if (!pass.learned) return;
    const ConstLine channel(answer.variance.data() + first, noise.size());
    if (pass.learned->range) {
      const double small = std::log(pass.learned->small) / 4;
      const double large = std::log(pass.learned->large) / 4;
      noise *= (static_cast<Scalar>(large - small) * channel + static_cast<Scalar>(large + small)).exp();
    } else {
      noise *= channel.sqrt();
    }
  }

  Plan plan_;
  Solver solver_;
  StepOptions<Scalar> options_;
  std::uint64_t seed_;
  std::size_t next_ = 0;
  std::array<Index, 2> size_{};
  Batch<Scalar> buffers_;  // One row for each kept value that is alive at once.
  Batch<Scalar> own_noise_;
  std::unique_ptr<detail::FittedRun<Scalar>> table_run_;
  Estimate<Scalar> estimate_;
};

}  // namespace chardiff
