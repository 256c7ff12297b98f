#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "chardiff/band/table.hpp"
#include "chardiff/model/prediction.hpp"
#include "chardiff/schedule/schedule.hpp"
#include "chardiff/solver/brownian.hpp"
#include "chardiff/solver/sum.hpp"

namespace chardiff {

/// How the model's variance channels set the size of a noise draw.
struct LearnedNoise {
  bool range =
      true;  ///< The channel, in [-1, 1], interpolates the log variance. Otherwise it is the variance.
  double small = 0;  ///< The variance at -1.
  double large = 0;  ///< The variance at 1.
};

namespace detail {

/// The kinds of batch that a Sum can name.
enum class Origin { state, output, unclipped, noise, kept };

struct Value {
  Origin source;
  int last_pass = 0;  // The last pass that reads it.
};

struct Assignment {
  int value;
  Sum sum;
};

/// A move that is no Sum, because its weights differ by band and by pixel.
struct TableMove {
  std::shared_ptr<const FittedTable> table;
  Move move;
  int clean;  // The kept estimate of x0.
};

/// What happens in one sweep over the batch: at most one model call before it, and one draw of noise.
struct Pass {
  int step = 0;
  std::optional<Level> call{};
  int draw = 0;               // Counted from 1; 0 if there is none.
  BrownianStretch stretch{};  // What that draw stands for.
  std::optional<LearnedNoise> learned{};
  std::vector<Assignment> assignments{};
  std::optional<TableMove> table_move{};  // Follows the assignments.
  bool ends_step = false;
};

}  // namespace detail

/// What a solver works with: the state, the model, noise and its own history. Nothing is computed here. The
/// context records the whole run first, so a run that cannot work is refused before any model call.
///
/// A Sum that mentions the state, the model's answer or noise is valid until the next `move_to` or
/// `denoise`. Pass it to `keep` or `remember` to use it later.
class Context {
 public:
  /// The model's answer at the current state.
  struct Answer {
    Sum clean;            ///< Its estimate of x0.
    Sum noise;            ///< Its estimate of epsilon.
    Sum unclipped_noise;  ///< The same from before any clipping of x0.
  };

  struct Memory {
    Level level;
    Sum value;
  };

  Context(const Schedule& schedule, Prediction prediction) : schedule_(schedule), prediction_(prediction) {}

  [[nodiscard]] const Schedule& schedule() const { return schedule_; }

  /// The current state.
  [[nodiscard]] Sum x() const { return Sum::of(state_); }

  /// Calls the model on the current state, which is at `level`.
  Answer denoise(const Level& level) {
    require(level.sigma > 0, "the model cannot be called at sigma = 0");
    const Conversion weights = conversion(prediction_, level);
    open_pass().call = level;
    const auto clean = [&](detail::Origin source) {
      return weights.state * x() + weights.output * fresh(source);
    };
    const auto noise = [&](const Sum& estimate) { return (x() - level.alpha * estimate) / level.sigma; };
    const Sum estimate = clean(detail::Origin::output);
    return {estimate, noise(estimate), noise(clean(detail::Origin::unclipped))};
  }

  /// Fresh noise with this standard deviation. None is drawn for 0.
  Sum noise(double deviation) {
    if (deviation == 0) return {};
    (pass().draw == 0 ? pass() : open_pass()).draw = ++draws_;
    return deviation * fresh(detail::Origin::noise);
  }

  /// Fresh noise with the variance that the model gave in its last answer.
  Sum noise(const LearnedNoise& learned) {
    Sum unit = noise(1);
    require(pass().call.has_value(), "learned noise must follow a model call");
    pass().learned = learned;
    return unit;
  }

  /// Stores a sum in a buffer of its own.
  Sum keep(Sum sum) { return Sum::of(assign(detail::Origin::kept, std::move(sum))); }

  /// Keeps a sum and puts it first in the history.
  void remember(const Level& level, Sum sum) { history_.push_back({level, keep(std::move(sum))}); }

  /// How many sums have been remembered.
  [[nodiscard]] int remembered() const { return static_cast<int>(history_.size()); }

  /// How many of them, at most `most` and counting back from the newest, are at finite lambdas far enough
  /// apart to take differences.
  [[nodiscard]] int finite_history(int most) const {
    int count = 0;
    for (; count < std::min(most, remembered()); ++count) {
      const double lambda = past(count).level.lambda();
      if (!std::isfinite(lambda) || (count > 0 && std::abs(lambda - past(count - 1).level.lambda()) < 1e-6))
        break;
    }
    return count;
  }

  /// The history, newest first.
  [[nodiscard]] const Memory& past(int age) const { return history_.at(history_.size() - 1 - age); }

  /// Replaces the state.
  void move_to(Sum sum) { state_ = assign(detail::Origin::state, std::move(sum)); }

  /// Replaces the state by a fitted table's row for this move, given the estimate of x0. It ends the step.
  void move_by(std::shared_ptr<const detail::FittedTable> table, const Move& move, Sum clean) {
    const int kept = assign(detail::Origin::kept, std::move(clean));
    pass().table_move = {std::move(table), move, kept};
    state_ = fresh(detail::Origin::state).terms[0].value;
  }

  /// The update that most solvers share: exact if x0 were `clean` throughout the step. `eta` is the rate at
  /// which noise is renewed: 0 for the probability flow, 1 for the reverse SDE.
  void advance(const Move& move, const Sum& clean, double eta = 0) { advance(move, x(), clean, eta); }

  /// The same from another starting point than the state.
  void advance(const Move& move, const Sum& start, const Sum& clean, double eta = 0) {
    const double kept = eta == 0 ? 1 : std::pow(move.rho(), eta);
    move_to(move.to.alpha * clean +
            move.to.sigma / move.from.sigma * kept * (start - move.from.alpha * clean) +
            noise(move.to.sigma * std::sqrt(1 - kept * kept)));
  }

 private:
  friend class Plan;

  detail::Pass& open_pass() {
    first_of_pass_ = static_cast<int>(values_.size());
    return passes_.emplace_back(detail::Pass{.step = step_});
  }

  detail::Pass& pass() { return passes_.empty() || passes_.back().ends_step ? open_pass() : passes_.back(); }

  void end_step(const Move& move) {
    pass().ends_step = true;
    const int earlier = std::exchange(earlier_draws_, draws_);
    for (auto each = passes_.rbegin(); each != passes_.rend() && each->step == step_; ++each) {
      if (each->draw > 0) each->stretch = {move, each->draw - earlier - 1, draws_ - earlier};
    }
    ++step_;
  }

  Sum fresh(detail::Origin source) {
    values_.push_back({source, static_cast<int>(passes_.size()) - 1});
    return Sum::of(static_cast<int>(values_.size()) - 1);
  }

  int assign(detail::Origin source, Sum sum) {
    detail::Pass& current = pass();
    std::erase_if(sum.terms, [](const Sum::Term& term) { return term.weight == 0; });
    for (const Sum::Term& term : sum.terms) {
      require(std::isfinite(term.weight), "the solver has no finite update between these levels");
      detail::Value& value = values_.at(term.value);
      require(
          value.source == detail::Origin::kept ||
              (value.source == detail::Origin::state ? term.value == state_ : term.value >= first_of_pass_),
          "the solver used a sum that is out of date; pass it to keep() first");
      value.last_pass = static_cast<int>(passes_.size()) - 1;
    }
    const int value = fresh(source).terms[0].value;
    current.assignments.push_back({value, std::move(sum)});
    return value;
  }

  const Schedule& schedule_;
  Prediction prediction_;
  std::vector<detail::Value> values_{{detail::Origin::state}};
  std::vector<detail::Pass> passes_;
  std::vector<Memory> history_;
  int state_ = 0;
  int first_of_pass_ = 0;
  int step_ = 0;
  int draws_ = 0;
  int earlier_draws_ = 0;  // In the steps that have ended.
};

}  // namespace chardiff
