#include "chardiff/schedule/spacing.hpp"
#include "support/check.hpp"

namespace grid_tests {

using namespace chardiff;

const Schedule table = Schedule::discrete();

std::vector<double> times(const Grid& grid) {
  std::vector<double> all(grid.steps());
  for (int i = 0; i < grid.steps(); ++i) all[i] = std::round(grid.levels[i].time * 1e6) / 1e6;
  return all;
}

/// Whether the grid has this many steps, on distinct whole timesteps of the table.
bool on_timesteps(const Grid& grid, int steps) {
  double before = 1000;
  for (const double time : times(grid)) {
    if (time != std::floor(time) || time >= before || time < 0) return false;
    before = time;
  }
  return grid.steps() == steps && grid.levels.back().sigma == 0;
}

TEST_CASE("Each spacing puts its levels where its definition says") {
  using Times = std::vector<double>;
  const auto four = [](const Schedule& schedule, Spacing spacing) {
    return times(make_grid(schedule, {4, spacing}));
  };
  CHECK(four(table, Spacing::trailing) == Times{999, 749, 499, 249});
  CHECK(four(table, Spacing::leading) == Times{750, 500, 250, 0});
  CHECK(four(table, Spacing::linspace) == Times{999, 666, 333, 0});
  CHECK(four(table, Spacing::quadratic) == Times{999, 561.9375, 249.75, 62.4375});
  CHECK(four(Schedule::ve(1, 9), Spacing::trailing) == Times{9, 7, 5, 3});
  CHECK(four(Schedule::ve(1, 9), Spacing::leading) == Times{7, 5, 3, 1});
  CHECK(four(Schedule::ve(1, 27), Spacing::log_snr) == Times{27, 9, 3, 1});
  CHECK(times(make_grid(Schedule::ve(1, 16), {.steps = 4, .spacing = Spacing::karras, .rho = 2})) ==
        Times{16, 9, 4, 1});
}

TEST_CASE("sigma_max and sigma_min are the first and last noisy levels of any spacing") {
  for (const Schedule& schedule : {table, Schedule::vp(), Schedule::ve(), Schedule::flow()}) {
    for (const auto& [name, spacing] : spacing_names().entries) {
      CAPTURE(schedule.process, name);
      const Grid grid =
          make_grid(schedule, {.steps = 5, .spacing = spacing, .sigma_max = 40, .sigma_min = 0.1});
      CHECK(std::abs(grid.levels[0].ratio() - 40) < 1e-9);
      CHECK(std::abs(grid.levels[4].ratio() - 0.1) < 1e-9);
      CHECK(grid.start_scale == (schedule.process == Process::ve ? grid.levels[0].sigma : 1));
    }
  }
}

TEST_CASE("A trailing grid has exactly the steps asked for, from 1 to 1000") {
  for (int steps = 1; steps <= 1000; ++steps) {
    CAPTURE(steps);
    REQUIRE(on_timesteps(make_grid(table, {steps, Spacing::trailing}), steps));
  }
}

TEST_CASE("Snapping to whole timesteps repeats no level") {
  for (const int steps : {77, 78, 200, 1000}) CHECK(on_timesteps(make_grid(table, {steps}).snapped(), steps));
  CHECK(times(make_grid(table, {4}).snapped()) == std::vector<double>{999, 562, 250, 62});

  const Schedule cosine = Schedule::discrete({.betas = Betas::cosine});
  const Grid karras = make_grid(cosine, {20, Spacing::karras});
  REQUIRE(std::round(karras.levels[2].time) == std::round(karras.levels[3].time));
  CHECK(on_timesteps(karras.snapped(), 20));
  CHECK(karras.snapped().levels[3] == cosine.at_time(996));
  CHECK_REFUSED(make_grid(table, {1001}).snapped(), "do not fit");
}

TEST_CASE("A flow shift is applied once") {
  const Grid grid = make_grid(Schedule::flow(1000), {.steps = 10, .spacing = Spacing::linspace, .shift = 3});
  CHECK(grid.levels[0] == Level{0, 1, 1000});
  CHECK(std::abs(grid.levels[9].sigma - 0.003 / 1.002) < 1e-12);
  CHECK(std::abs(grid.levels[9].time - 3 / 1.002) < 1e-9);
}

TEST_CASE("A bad grid is refused, naming the position or the option") {
  CHECK_REFUSED(Grid::from_ratios(table, {5, 1, 2, 0}), "position 2 is out of order");
  CHECK_REFUSED(Grid::from_ratios(table, {5, 5, 0}), "position 1 repeats");
  CHECK_REFUSED(Grid::from_ratios(table, {5, std::nan(""), 0}), "position 1 is not a level");
  CHECK_REFUSED(Grid::from_ratios(table, {5, -1}), "position 1 is not a level");
  CHECK_REFUSED(Grid::from_times(table, {1000, 10}), "position 0");
  CHECK_REFUSED(Grid::from_times(table, {10, std::nan("")}), "position 1");
  CHECK_REFUSED(make_grid(table, {0}), "steps");
  CHECK_REFUSED(make_grid(table, {1001, Spacing::trailing}), "do not fit");
  CHECK_REFUSED(make_grid(table, {1001, Spacing::leading}), "do not fit");
  CHECK_REFUSED(make_grid(table, {.sigma_max = 500}), "sigma_max 500 is outside");
  CHECK_REFUSED(make_grid(table, {.sigma_max = 1, .sigma_min = 2}), "must be below");
  CHECK_REFUSED(make_grid(table, {.rho = 0}), "rho");
  CHECK_REFUSED(make_grid(table, {.shift = 3}), "flow");
}

}  // namespace grid_tests
