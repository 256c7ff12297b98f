#pragma once

#include <concepts>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <tuple>

#include "chardiff/schedule/grid.hpp"
#include "chardiff/solver/context.hpp"

namespace chardiff {

/// A solver is its settings and one function, `step`, that moves the state between two levels.
/// `settings(visit)` calls `visit(name, field)` on each setting, so that a calibration can record them.
/// `order()` is the order of convergence on smooth data (for a stochastic solver, of the distribution).
template <class Method>
concept SolverMethod = requires(Method method, const Method& fixed, Context& context, const Move& move) {
  std::string(Method::name);
  fixed.step(context, move);
  { fixed.order() } -> std::convertible_to<int>;
  method.settings([](const char*, auto&) {});
};

/// A solver's settings by name. Flags and choices are stored as numbers.
using SolverSettings = std::map<std::string, double>;

/// Any solver. It holds no run state, so one object serves any number of runs.
class Solver {
 public:
  template <SolverMethod Method>
  Solver(Method method)
      : name_(Method::name),
        order_(method.order()),
        step_([method](Context& context, const Move& move) { method.step(context, move); }) {
    method.settings([&](const char* key, const auto& value) { settings_[key] = static_cast<double>(value); });
    if constexpr (requires { Method::template begin_run<float>; }) {
      table_ = method.table;
      require(table_ != nullptr, "the fitted solver needs a table, which calibrate() makes");
      table_->check();
      begin_run_ = {Method::template begin_run<float>, Method::template begin_run<double>};
    }
  }

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const SolverSettings& settings() const { return settings_; }
  [[nodiscard]] int order() const { return order_; }
  /// The fitted solver's weights. Null for any other.
  [[nodiscard]] const detail::FittedTable* table() const { return table_.get(); }
  /// Its run on a batch.
  template <class Scalar>
  [[nodiscard]] std::unique_ptr<detail::FittedRun<Scalar>> fitted_run(ConstView<Scalar> x) const {
    require_size(x, x.rows(), table_->bands->layout().volume.dimension(), "the fitted solver's batch");
    return std::get<BeginRun<Scalar>>(begin_run_)(*table_, x.rows());
  }
  void step(Context& context, const Move& move) const { step_(context, move); }

  bool operator==(const Solver& other) const {
    return name_ == other.name_ && settings_ == other.settings_ &&
           (table_ == other.table_ || (table_ && other.table_ && *table_ == *other.table_));
  }

  friend std::ostream& operator<<(std::ostream& stream, const Solver& solver) {
    stream << solver.name_;
    for (const auto& [key, value] : solver.settings_) stream << ' ' << key << '=' << value;
    return stream;
  }

 private:
  template <class Scalar>
  using BeginRun = std::unique_ptr<detail::FittedRun<Scalar>> (*)(const detail::FittedTable&, Index);

  std::string name_;
  int order_;
  SolverSettings settings_;
  std::shared_ptr<const detail::FittedTable> table_;
  std::tuple<BeginRun<float>, BeginRun<double>> begin_run_;
  std::function<void(Context&, const Move&)> step_;
};

/// A solver and the grid that it walks.
struct Sampler {
  Solver solver;
  Grid grid;
};

}  // namespace chardiff
