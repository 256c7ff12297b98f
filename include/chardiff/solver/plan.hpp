#pragma once

#include <vector>

#include "chardiff/solver/solver.hpp"

namespace chardiff {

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

  /// Whether the run draws any noise after its start.
  [[nodiscard]] bool stochastic() const {
    return std::ranges::any_of(passes_, [](const detail::Pass& pass) { return pass.draw > 0; });
  }

  /// Whether the run needs the model's variance channels.
  [[nodiscard]] bool learned_variance() const {
    return std::ranges::any_of(passes_, [](const detail::Pass& pass) { return pass.learned.has_value(); });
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
