#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "chardiff/fit/levels.hpp"
#include "chardiff/solver/catalogue.hpp"

namespace chardiff::detail {

/// A stochastic solver has no path to compare with a long run's, so its grid is chosen for DDIM.
inline Solver without_noise(const Solver& solver, const Grid& grid) {
  return Plan({solver, grid}, Prediction::clean).stochastic() ? Solver(Ddim{}) : solver;
}

/// A plain solver and grid, at any number of steps.
struct Recipe {
  const char* solver;
  Spacing spacing = Spacing::quadratic;
  double high = 1.6;  ///< A Karras grid's first level, in units of the data's spread, over the steps squared.
  double low = 1;     ///< Its last, times the number of steps.
  double loss = 0;
};

/// Finds the plain sampler that ends nearest the long runs, by a dozen trials.
template <class Scalar>
class PlainSearch {
 public:
  static constexpr int trials = 13;

  /// A solver or a grid that is given is kept.
  PlainSearch(const Study<Scalar>& study, int steps, std::optional<Solver> solver, std::optional<Grid> grid,
              Runs runs)
      : study_(study), steps_(steps), solver_(std::move(solver)), grid_(std::move(grid)), runs_(runs) {
    Recipe timed = tried({"unipc-2"});
    std::vector<Recipe> leaders;
    if (!grid_) {
      timed = better(timed, tried({"unipc-2", Spacing::trailing}));
      Recipe karras = tried({"unipc-2", Spacing::karras});
      for (const auto end : {&Recipe::high, &Recipe::low}) {
        const Recipe middle = karras;
        for (const double factor : {0.5, 2.0}) {
          Recipe moved = middle;
          moved.*end *= factor;
          karras = better(karras, tried(moved));
        }
      }
      leaders.push_back(karras);
    }
    leaders.push_back(timed);
    for (Recipe leader : leaders) {
      Recipe best = leader;
      for (const char* name : {"unipc-3", "ipndm", "ddim"}) {
        leader.solver = name;
        if (!solver_) best = better(best, tried(leader));
      }
      finalists_.push_back(best);
    }
    std::sort(finalists_.begin(), finalists_.end(),
              [](const Recipe& a, const Recipe& b) { return a.loss < b.loss; });
  }

  [[nodiscard]] Sampler best() const { return sampler(finalists_[0], steps_); }

  [[nodiscard]] std::string name() const {
    const Recipe& recipe = finalists_[0];
    return text(name_of(best().solver), ", ",
                grid_ ? "the named grid" : spacing_names().name(recipe.spacing));
  }

  /// How many plain calls reach this loss on the held-out runs, given what the best sampler has there. It is
  /// interpolated from runs of two and four times the steps, and goes no further. Their calls and errors are
  /// added to `errors`.
  double calls_to_reach(double wanted, double loss, std::vector<std::array<double, 2>>& errors) const {
    int steps = steps_;
    for (; loss > wanted && steps < 4 * steps_ && 2 * steps < study_.long_runs.steps(); steps *= 2) {
      // What leads at few steps often does not at more, where these two do.
      std::vector<Recipe> recipes;
      for (Recipe recipe : finalists_) {
        for (const char* solver : {"unipc-2", "ipndm"}) recipes.emplace_back(recipe).solver = solver;
      }
      Recipe leader{"", {}, 0, 0, std::numeric_limits<double>::infinity()};
      for (Recipe recipe : recipes) {
        recipe.loss =
            study_.loss(sampler(recipe, 2 * steps), runs_.head(divide_up(runs_.count * steps_, 2 * steps)));
        leader = better(leader, recipe);
      }
      const std::vector<Gap> gaps = study_.gaps(sampler(leader, 2 * steps), study_.held_out);
      errors.push_back({2.0 * steps, mean_error(gaps)});
      const double more = mean_loss(gaps);
      if (more <= wanted) return steps * std::pow(2, std::log(loss / wanted) / std::log(loss / more));
      loss = more;
    }
    return steps;
  }

 private:
  static Recipe better(const Recipe& a, const Recipe& b) { return b.loss < a.loss ? b : a; }

  [[nodiscard]] Sampler sampler(const Recipe& recipe, int steps) const {
    const Solver solver = solver_.value_or(make_solver(recipe.solver));
    if (grid_ && steps == steps_) return {solver, *grid_};
    if (recipe.spacing == Spacing::karras)
      return {solver, karras_grid(study_.model.options(), study_.spread, steps, recipe.high * steps * steps,
                                  recipe.low / steps)};
    const ModelOptions& model = study_.model.options();
    const bool whole =
        study_.long_runs.grid().levels[0].time == model.schedule.last_time || !magnifies_error(model);
    const std::optional<double> high =
        whole ? std::nullopt : std::optional(study_.long_runs.grid().levels[0].ratio());
    return fit_to(
        study_.model,
        {solver, make_grid(model.schedule, {.steps = steps, .spacing = recipe.spacing, .sigma_max = high})});
  }

  [[nodiscard]] Recipe tried(Recipe recipe) const {
    const auto [solver, grid] = sampler(recipe, steps_);
    recipe.loss = study_.loss({without_noise(solver, grid), grid}, runs_);
    return recipe;
  }

  const Study<Scalar>& study_;
  int steps_;
  std::optional<Solver> solver_;
  std::optional<Grid> grid_;
  Runs runs_;
  std::vector<Recipe> finalists_;  // The best on each kind of grid, best first.
};

}  // namespace chardiff::detail
