#pragma once

#include <cmath>
#include <optional>
#include <ranges>
#include <vector>

#include "chardiff/solver/solver.hpp"

namespace chardiff {

/// A step as a sum of the state, the estimate of x0, that estimate's last change, and unit noise.
struct StepWeights {
  double state = 0;
  double clean = 0;
  double change = 0;
  double noise = 0;
};

/// A whole run of a solver on a grid, worked out in double before any model call: where the model is called,
/// and the weights of every update.
class Plan {
 public:
  Plan(const Sampler& sampler, Prediction prediction) : steps_(sampler.grid.steps()) {
    const Grid& grid = sampler.grid;
    grid.check(steps_ > 0 && grid.levels.back().ratio() > grid.levels.front().ratio());
    Context context(grid.schedule, prediction);
    for (int step = 0; step < steps_; ++step) {
      within([&] { sampler.solver.step(context, grid.move(step)); }, sampler.solver.name(), ", step ", step);
      context.end_step(grid.move(step));
    }
    passes_ = std::move(context.passes_);
    values_ = std::move(context.values_);
    assign_buffers();
  }

  [[nodiscard]] int steps() const { return steps_; }

  /// The level of each model call, in order.
  [[nodiscard]] std::vector<Level> calls() const {
    std::vector<Level> levels;
    for (const detail::Pass& pass : passes_) {
      if (pass.call) levels.push_back(*pass.call);
    }
    return levels;
  }

  /// Whether most steps call the model more than once.
  [[nodiscard]] bool repeats_calls() const {
    std::vector<int> counts(steps_);
    for (const detail::Pass& pass : passes_) counts[pass.step] += pass.call ? 1 : 0;
    return 2 * std::ranges::count(counts, 1) <= steps_;
  }

  /// Whether the run draws any noise after its start.
  [[nodiscard]] bool stochastic() const {
    return std::ranges::any_of(passes_, [](const detail::Pass& pass) { return pass.draw > 0; });
  }

  /// Whether the run needs the model's variance channels.
  [[nodiscard]] bool learned_variance() const {
    return std::ranges::any_of(passes_, [](const detail::Pass& pass) { return pass.learned.has_value(); });
  }

  /// Each step's, if it is no more than such a sum, and the plan was made for `Prediction::clean`.
  [[nodiscard]] std::vector<std::optional<StepWeights>> weights() const {
    struct Response {
      double state, clean, lambda, noise;  // To a unit of each. `lambda` is to an estimate that equals it.
      bool plain = true;
      int oldest = 0;  // The first step whose estimate it holds.
    };
    std::vector<Response> values(values_.size());
    std::vector<std::optional<StepWeights>> all(steps_);
    double lambda = 0;
    for (const auto& [index, pass] : std::views::enumerate(passes_)) {
      const bool begins = index == 0 || passes_[index - 1].ends_step;
      const bool alone = begins && pass.call && pass.ends_step;
      const double before = lambda;
      if (begins && pass.call) lambda = std::max(pass.call->lambda(), -1e3);
      for (const auto& [value, sum] : pass.assignments) {
        Response total{0, 0, 0, 0, alone && !pass.learned && !pass.table_move, pass.step};
        for (const auto& [term, weight] : sum.terms) {
          using enum detail::Origin;
          const detail::Origin source = values_[term].source;
          const Response each = source == kept    ? values[term]
                                : source == state ? Response{1, 0, 0, 0}
                                : source == noise ? Response{0, 0, 0, 1}
                                                  : Response{0, 1, lambda, 0};
          total = {total.state + weight * each.state,
                   total.clean + weight * each.clean,
                   total.lambda + weight * each.lambda,
                   total.noise + weight * each.noise,
                   total.plain && each.plain,
                   source == kept ? std::min(total.oldest, each.oldest) : total.oldest};
        }
        values[value] = total;
        values[value].plain = total.plain && total.state == 0 && total.noise == 0;
        if (values_[value].source != detail::Origin::state) continue;
        const double change = pass.step > 0 ? (total.lambda - total.clean * lambda) / (lambda - before) : 0;
        all[pass.step] = total.plain && total.oldest + 1 >= pass.step && !all[pass.step]
                             ? std::optional(StepWeights{total.state, total.clean, change, total.noise})
                             : std::nullopt;
      }
    }
    return all;
  }

 private:
  template <class Scalar>
  friend class Stepper;

  /// Gives each kept value a buffer, reusing those that nothing will read again.
  void assign_buffers() {
    std::vector<int> busy_until;
    buffer_of_.resize(values_.size());
    for (int index = 0; index < static_cast<int>(passes_.size()); ++index) {
      for (const detail::Assignment& assignment : passes_[index].assignments) {
        if (values_[assignment.value].source != detail::Origin::kept) continue;
        std::size_t buffer = 0;
        while (buffer < busy_until.size() && busy_until[buffer] >= index) ++buffer;
        busy_until.resize(std::max(busy_until.size(), buffer + 1));
        busy_until[buffer] = values_[assignment.value].last_pass;
        buffer_of_[assignment.value] = static_cast<int>(buffer);
      }
    }
    buffers_ = static_cast<int>(busy_until.size());
  }

  int steps_;
  int buffers_ = 0;
  std::vector<detail::Pass> passes_;
  std::vector<detail::Value> values_;
  std::vector<int> buffer_of_;
};

}  // namespace chardiff
