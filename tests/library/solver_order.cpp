#include "support/gaussian.hpp"

namespace solver_order_tests {

using namespace chardiff;

/// The error at the end of the grid. The first four steps are replaced by the exact flow, which gives a
/// multistep solver an exact history.
double flow_error(const Solver& solver, const Schedule& schedule, int steps) {
  const testing::Gaussian data;
  const Model<double> model = data.model(schedule, 1);
  const Grid grid = testing::open_grid(schedule, steps);
  const Batch<double> z = Batch<double>::Ones(1, 1);
  Batch<double> x = data.state(grid.levels[0], z);
  Stepper<double> stepper({solver, grid});
  for (int step = 1; step <= steps; ++step) {
    stepper.step(x, model);
    if (step <= 4) x = data.state(grid.levels[step], z);
  }
  return (x - data.state(grid.levels.back(), z)).norm();
}

/// The relative error of the last state's variance, with no sampling error: the run is linear in its noise,
/// so coordinate k can carry the weight of draw k.
double variance_error(const Solver& solver, const Grid& grid) {
  const testing::Gaussian data{.mean = 0};
  const Model<double> model = data.model(grid.schedule, 2 * grid.steps() + 1);
  Batch<double> x = Batch<double>::Zero(1, model.dimension());
  x(0, 0) = data.spread(grid.levels[0]);
  Index draws = 0;
  Stepper<double> stepper({solver, grid}, {.noise = [&](View<double> out, int /*step*/) {
                            out.setZero();
                            out(0, ++draws) = 1;
                          }});
  while (!stepper.done()) stepper.step(x, model);
  return std::abs(x.squaredNorm() / std::pow(data.spread(grid.levels.back()), 2) - 1);
}

Solver untapered(const Solver& solver) {
  SolverSettings settings = solver.settings();
  if (settings.contains("taper")) settings["taper"] = 0;
  return make_solver(solver.name(), settings);
}

TEST_CASE("Each deterministic solver converges at its declared order") {
  const Schedule schedule = GENERATE(Schedule::vp(), Schedule::ve(), Schedule::flow());
  for (const Solver& listed : testing::all_solvers()) {
    if (testing::is_stochastic(listed)) continue;
    const Solver solver = untapered(listed);
    const double slope = std::log2(flow_error(solver, schedule, 160) / flow_error(solver, schedule, 320));
    CAPTURE(solver, schedule.process, slope);
    CHECK(std::abs(slope - solver.order()) < 0.15);
  }
}

TEST_CASE("Each stochastic solver's variance converges at its declared order") {
  const Schedule schedule = GENERATE(Schedule::vp(), Schedule::sub_vp(), Schedule::ve(), Schedule::flow());
  for (const Solver& listed : testing::all_solvers()) {
    if (!testing::is_stochastic(listed) || listed.name() == PredictorCorrector::name) continue;
    const Solver solver = untapered(listed);
    const double coarse = variance_error(solver, testing::open_grid(schedule, 160));
    const double fine = variance_error(solver, testing::open_grid(schedule, 320));
    const double slope = std::log2(coarse / fine);
    CAPTURE(solver, schedule.process, slope, fine);
    CHECK(std::abs(slope - solver.order()) < 0.15);
    CHECK(fine < 0.03);
  }
}

TEST_CASE("Langevin corrections bring the variance closer than their predictor alone") {
  const Grid grid = testing::open_grid(Schedule::vp(), 320, 10, 0.01);
  const double corrected = variance_error(PredictorCorrector{}, grid);
  CHECK(corrected < 0.01);
  CHECK(corrected < variance_error(PredictorCorrector{.corrections = 0}, grid) / 2);
}

TEST_CASE("DDPM's large variance is exact on unit normal data, at any step size") {
  const testing::Gaussian data{.mean = 0, .deviation = 1};
  const Grid grid = testing::open_grid(Schedule::vp(), 3);
  const auto variance = [&](Ddim::Variance kind) {
    const auto result =
        sample(data.model(grid.schedule, 1), {Ddim{.eta = 1, .variance = kind}, grid}, {.count = 20000});
    return result.samples.squaredNorm() / 20000;
  };
  CHECK(std::abs(variance(Ddim::Variance::large) - 1) < 0.03);
  CHECK(variance(Ddim::Variance::small) < 0.7);
}

}  // namespace solver_order_tests
