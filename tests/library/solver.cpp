#include <random>

#include "support/gaussian.hpp"

namespace solver_tests {

using namespace chardiff;
using testing::relative_error;

const testing::Gaussian gaussian;

TEST_CASE("A solver gives the same x / alpha on VP, sub-VP, VE and flow schedules") {
  for (const Solver& solver : testing::all_solvers()) {
    // These three work in the schedule's own x, time or v.
    SolverSettings settings = solver.settings();
    if (solver.name() == EulerMaruyama::name || settings["runge_kutta_start"] + settings["extrapolate_v"] > 0)
      continue;
    const auto run = [&](const Schedule& schedule) {
      Grid grid = testing::open_grid(schedule, 6);
      grid.start_scale = grid.levels.front().sigma;
      grid.end_scale = 1 / grid.levels.back().alpha;
      return sample(gaussian.model(schedule), {solver, grid}, {.count = 2}).samples;
    };
    CAPTURE(solver);
    for (const Schedule& schedule :
         {Schedule::vp(), Schedule::sub_vp(), Schedule::flow(), Schedule::discrete()}) {
      CHECK(relative_error(run(schedule), run(Schedule::ve())) < 1e-10);
    }
  }
}

TEST_CASE("One step is one model call at the noisy end, and returns its estimate of x0") {
  const Schedule schedule = Schedule::discrete();
  const Batch<double> start = Noise{1}.batch<double>(2, 3);
  const Batch<double> expected = gaussian.model(schedule).denoise(start, schedule.at_time(999));
  for (const Solver& solver : testing::all_solvers()) {
    for (const auto& [name, spacing] : spacing_names().entries) {
      CAPTURE(solver, name);
      const Sampler sampler{solver, make_grid(schedule, {.steps = 1, .spacing = spacing})};
      const auto result = sample(gaussian.model(schedule), sampler, {.start = start});
      CHECK(result.model_calls == 1);
      CHECK(relative_error(result.samples, expected) < 1e-9);
    }
  }
}

TEST_CASE("Each solver makes its documented number of model calls") {
  const Grid grid = make_grid(Schedule::vp(), {.steps = 10});
  const std::map<std::string_view, std::size_t> more{
      {"heun", 19}, {"predictor-corrector", 19}, {"plms", 11}, {"pndm", 19}};
  for (const auto& [name, make] : solver_names().entries) {
    CAPTURE(name);
    CHECK(Plan({make({}), grid}, Prediction::clean).calls().size() ==
          (more.contains(name) ? more.at(name) : 10));
  }
}

TEST_CASE("A sample depends on neither the batch size nor earlier runs of its solver") {
  const Model<float> model = gaussian.model<float>(Schedule::vp(), 37);
  for (const Solver& solver : testing::all_solvers()) {
    CAPTURE(solver);
    const Sampler sampler{solver, make_grid(model.schedule(), {.steps = 5})};
    const Batch<float> all = sample(model, sampler, {.count = 64, .seed = 3}).samples;
    CHECK((sample(model, sampler, {.count = 64, .seed = 3}).samples == all));
    for (const Index count : {1, 7}) {
      const Batch<float> part = sample(model, sampler, {.count = count, .seed = 3, .first = 25}).samples;
      // A value at the end of a vectorised loop may be rounded in another way.
      CHECK(relative_error(part, all.middleRows(25, count)) < 1e-5);
    }
  }
}

TEST_CASE("A third-order solver steps to clean data at first order") {
  const Solver solver =
      GENERATE(Solver(Dpmpp{.points = 3, .taper = false}), Solver(UniPc{.points = 3, .taper = false}));
  const Grid grid = make_grid(Schedule::vp(), {.steps = 6});
  Batch<double> last_estimate;
  const auto observer = [&](const Progress<double>& progress) {
    last_estimate = progress.clean;
    return true;
  };
  const auto result =
      sample(gaussian.model(grid.schedule), {solver, grid}, {.count = 2, .observer = observer});
  CHECK(relative_error(result.samples, last_estimate) < 1e-14);
}

TEST_CASE("Zero terminal SNR runs with v prediction, and is refused with noise prediction") {
  const Schedule schedule = Schedule::discrete({.zero_terminal_snr = true});
  const Solver solver = GENERATE(make_solver("ddpm"), make_solver("unipc-3"), make_solver("dpmpp-3m-sde"));
  for (const int steps : {3, 6, 7}) {
    const Sampler sampler{solver, make_grid(schedule, {.steps = steps, .spacing = Spacing::trailing})};
    REQUIRE(sampler.grid.levels[0].alpha == 0);
    const auto result = sample(gaussian.model<float>(schedule, 3, Prediction::v), sampler, {.count = 300});
    CHECK(std::abs(result.samples.mean() - gaussian.mean) < 0.1);
    const Model<float> blind = gaussian.model<float>(schedule, 3, Prediction::noise);
    CHECK_REFUSED(sample(blind, sampler, {.count = 1}), "prediction_type epsilon");
    CHECK_REFUSED(sample(blind, sampler, {.count = 1}), "rescale_betas_zero_snr");
  }
}

TEST_CASE("Ancestral Euler on cosine betas is as good in float as in double") {
  const Schedule schedule = Schedule::discrete({.betas = Betas::cosine});
  const Sampler sampler{make_solver("euler-ancestral"),
                        make_grid(schedule, {.steps = 4, .spacing = Spacing::linspace})};
  const auto single = sample(gaussian.model<float>(schedule, 3, Prediction::noise), sampler, {.count = 8});
  const auto wide = sample(gaussian.model<double>(schedule, 3, Prediction::noise), sampler, {.count = 8});
  CHECK(relative_error(single.samples.cast<double>(), wide.samples) < 1e-2);
}

TEST_CASE("Any solver, grid, schedule and step count gives finite samples, or a refusal before any call") {
  const std::vector<Schedule> schedules{
      Schedule::discrete(),
      Schedule::discrete({.betas = Betas::cosine}),
      Schedule::discrete({.betas = Betas::scaled_linear, .zero_terminal_snr = true}),
      Schedule::discrete({.beta_end = 0.3, .timesteps = 30}),
      Schedule::vp(),
      Schedule::vp(Betas::cosine),
      Schedule::sub_vp(),
      Schedule::ve(),
      Schedule::flow(1000)};
  std::mt19937 random(1);
  int refused = 0;
  int runs = 0;
  for (const Solver& solver : testing::all_solvers()) {
    for (const Schedule& schedule : schedules) {
      for (int spacing = 0; spacing <= static_cast<int>(Spacing::log_snr); ++spacing, ++runs) {
        const int steps = 1 + static_cast<int>(random() % (runs % 5 == 0 ? 60 : 8));
        const Prediction predicts =
            std::array{Prediction::noise, Prediction::clean, Prediction::v}[random() % 3];
        CAPTURE(solver, &schedule - schedules.data(), spacing, steps, predicts);
        std::vector<Level> calls;
        try {
          const Grid grid = make_grid(schedule, {.steps = steps, .spacing = static_cast<Spacing>(spacing)});
          const auto model = gaussian.model<float>(schedule, 3, predicts, &calls);
          const auto result = sample(model, {solver, grid}, {.count = 1, .seed = random()});
          CHECK(result.samples.allFinite());
        } catch (const Error& error) {
          const std::string message = error.what();
          CAPTURE(message);
          CHECK(calls.empty());
          CHECK((message.find("alpha = 0") != std::string::npos ||
                 message.find("do not fit") != std::string::npos));
          ++refused;
        }
      }
    }
  }
  CHECK(refused < runs / 10);
}

TEST_CASE("Image-to-image keeps the end of the grid") {
  const Model<double> model = gaussian.model(Schedule::discrete());
  const Batch<double> image = Noise{2}.batch<double>(2, 3);
  const auto run = [&](int steps, double strength) {
    const Grid grid = make_grid(model.schedule(), {.steps = steps});
    return sample(model, {UniPc{}, grid.tail(strength)}, {.from = image});
  };
  CHECK(run(1, 0.8).model_calls == 1);
  CHECK(run(10, 0.35).model_calls == 3);
  CHECK(run(10, 0).model_calls == 0);
  CHECK((run(10, 0).samples == image));
  CHECK(relative_error(run(40, 0.1).samples, image) < relative_error(run(40, 0.9).samples, image) / 3);
  CHECK_REFUSED(run(10, 1.5), "strength");

  // The image is noised to the first level that is kept, and then follows the flow.
  const Grid tail = make_grid(model.schedule(), {.steps = 200}).tail(0.5);
  const Level& first = tail.levels[0];
  const Batch<double> noise = Noise{4}.batch<double>(2, 3);
  const Batch<double> z =
      (first.alpha * (image.array() - gaussian.mean) + first.sigma * noise.array()) / gaussian.spread(first);
  CHECK(relative_error(sample(model, {UniPc{}, tail}, {.start = noise, .from = image}).samples,
                       gaussian.state({}, z)) < 2e-3);
}

TEST_CASE("A solver is restored from its name and settings, and bad ones are refused") {
  for (const Solver& solver : testing::all_solvers())
    CHECK(make_solver(solver.name(), solver.settings()) == solver);
  CHECK(make_solver("euler") == make_solver("ddim"));
  CHECK_REFUSED(make_solver("rk45"), "choose from");
  CHECK_REFUSED(make_solver("unipc", {{"eta", 1}}), "no setting 'eta'");
  CHECK_REFUSED(make_solver("unipc", {{"points", 1.5}}), "points");
  const auto plan = [](const char* name, const char* key, double value) {
    return Plan({make_solver(name, {{key, value}}), make_grid(Schedule::vp())}, Prediction::clean);
  };
  CHECK_REFUSED(plan("ddim", "eta", 2), "eta");
  CHECK_REFUSED(plan("ddim", "variance", 1), "eta = 1");
  CHECK_REFUSED(plan("ddpm", "variance", 4), "variance");
  CHECK_REFUSED(plan("dpmpp", "points", 4), "points");
  CHECK_REFUSED(plan("unipc", "points", 0), "points");
  CHECK_REFUSED(plan("heun", "churn", -1), "churn");
  CHECK_REFUSED(plan("pndm", "heun_start", 1), "cannot both");
  CHECK_REFUSED(plan("predictor-corrector", "snr", 0), "snr");
}

}  // namespace solver_tests
