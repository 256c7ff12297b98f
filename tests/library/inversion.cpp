#include "chardiff/io/diffusers.hpp"
#include "support/gaussian.hpp"

namespace inversion_tests {

using namespace chardiff;
using testing::relative_error;

const testing::Gaussian gaussian;

TEST_CASE("Inversion finds the noise of the exact flow, and sampling from it returns the data") {
  const Schedule schedule = GENERATE(Schedule::discrete(), Schedule::ve(), Schedule::flow());
  const Model<double> model = gaussian.model(schedule);
  const Batch<double> z = Noise{1}.batch<double>(2, 3);
  const Batch<double> data = gaussian.state({}, z);
  for (const Solver& solver : testing::all_solvers()) {
    if (testing::is_stochastic(solver)) continue;
    CAPTURE(solver, schedule.process);
    const Sampler sampler{solver, make_grid(schedule, {.steps = 100, .spacing = Spacing::karras})};

    const Batch<double> noise = invert(model, sampler, data).samples;
    const Batch<double> again = sample(model, sampler, {.start = noise}).samples;

    const double tolerance = solver.order() == 1 ? 0.1 : 0.01;
    CHECK(relative_error(sampler.grid.start_scale * noise, gaussian.state(sampler.grid.levels[0], z)) <
          tolerance);
    CHECK(relative_error(again, data) < tolerance);
  }
}

TEST_CASE("Inversion reaches pure noise, and undoes a config's scales and last level") {
  const char* json =
      GENERATE(R"({"_class_name": "FlowMatchEulerDiscreteScheduler"})",
               R"({"_class_name": "EulerDiscreteScheduler", "final_sigmas_type": "sigma_min"})",
               R"({"_class_name": "UniPCMultistepScheduler", "use_karras_sigmas": true,
                                  "final_sigmas_type": "sigma_min", "solver_order": 3})");
  CAPTURE(json);
  const Sampler sampler = io::SchedulerConfig::parse(json).sampler(200);
  const Model<float> model = gaussian.model<float>(sampler.grid.schedule);
  const Batch<float> data = Noise{1}.batch<float>(2, 3);
  const Batch<float> noise = invert(model, sampler, data).samples;
  CHECK(relative_error(sample(model, sampler, {.start = noise}).samples, data) < 0.04);
}

TEST_CASE("Inversion counts its model calls, and refuses a stochastic solver") {
  std::vector<Level> calls;
  const Model<double> model = gaussian.model(Schedule::vp(), 3, Prediction::clean, &calls);
  const Grid grid = make_grid(model.schedule(), {.steps = 5});
  const Batch<double> data = Batch<double>::Ones(2, 3);
  CHECK(invert(model, {Ddim{}, grid}, data).model_calls == 5);
  CHECK(calls.size() == 5);
  CHECK_REFUSED(invert(model, {Ddim{.eta = 1}, grid}, data), "deterministic");
}

}  // namespace inversion_tests
