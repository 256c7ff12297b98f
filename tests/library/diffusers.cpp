#include "chardiff/io/diffusers.hpp"

#include <functional>

#include "support/gaussian.hpp"

namespace diffusers_tests {

using namespace chardiff;
using io::SchedulerConfig;

SchedulerConfig config(const std::string& name, const std::string& members = "") {
  return SchedulerConfig::parse(R"({"_class_name": ")" + name + R"(Scheduler", )" + members + "}");
}

const std::vector<std::string> table_classes{"DDPM",
                                             "DDIM",
                                             "PNDM",
                                             "EulerDiscrete",
                                             "EulerAncestralDiscrete",
                                             "HeunDiscrete",
                                             "DPMSolverMultistep",
                                             "UniPCMultistep"};

TEST_CASE("A config file gives a model and a sampler") {
  const io::Path path = testing::source_path("examples/models/fashion/scheduler_config.json");
  const auto network = [](ConstView<float> x, const Level&, View<float> out) { out = x; };

  const auto config = io::SchedulerConfig::read(path);
  Model<float> model(network, {.shape = {1, 28, 28},
                               .predicts = config.prediction(),
                               .schedule = config.schedule(),
                               .learned_variance = config.learned_variance()});
  if (const auto clipping = config.clipping()) model = clipped(model, *clipping);
  const auto result = sample(model, config.sampler(20), {.count = 4});

  CHECK(result.model_calls == 20);
  CHECK(config.prediction() == Prediction::v);
  CHECK(std::abs(config.schedule().ratio(999) / Schedule::discrete().ratio(999) - 1) < 1e-12);
}

TEST_CASE("Errors in a config file name the file") {
  const testing::TemporaryFolder folder;
  CHECK_REFUSED(SchedulerConfig::read(folder / "absent.json"), "absent.json");
  CHECK_REFUSED(SchedulerConfig::read(folder.write("cut.json", "{\"a\": ")), "cut.json: not valid JSON");
  CHECK_REFUSED(SchedulerConfig::read(folder.write("empty.json", "{}")),
                "empty.json: _class_name is missing");
}

TEST_CASE("Missing keys take the class's defaults, and keys of other classes are ignored") {
  CHECK(config("DDIM").prediction() == Prediction::noise);
  CHECK(config("DDIM").clipping().has_value());
  CHECK(config("FlaxDDIM").sampler(5).grid == config("DDIM").sampler(5).grid);
  CHECK(!config("PNDM", R"("beta_schedule": "scaled_linear", "skip_prk_steps": true)").clipping());
  CHECK(!config("EulerDiscrete", R"("clip_sample": true, "thresholding": true)").clipping());
  CHECK(config("DDIM", R"("use_karras_sigmas": true, "solver_order": 9)").sampler(5).grid ==
        config("DDIM").sampler(5).grid);
  CHECK(config("DPMSolverMultistep", R"("lambda_min_clipped": -Infinity, "variance_type": null)")
            .sampler(5)
            .grid == config("DPMSolverMultistep").sampler(5).grid);
  CHECK(config("DPMSolverMultistep", R"("variance_type": "learned_range")").learned_variance());
}

TEST_CASE("A class whose solver we lack still gives its schedule") {
  const auto lms = config("LMSDiscrete", R"("prediction_type": "v_prediction")");
  CHECK(lms.schedule() == config("DDPM").schedule());
  CHECK(lms.prediction() == Prediction::v);
  CHECK_REFUSED(lms.sampler(10), "LMSDiscreteScheduler");
  CHECK(std::abs(config("LCM").schedule().ratio(999) - 14.6146) < 1e-4);
  CHECK(config("FlowMatchHeunDiscrete").schedule() == Schedule::flow(1000));
}

TEST_CASE("A setting of the run that we lack loads, and is refused by name by the sampler") {
  const std::vector<std::array<std::string, 3>> cases{
      {"DPMSolverMultistep", "algorithm_type", R"("dpmsolver")"},
      {"DPMSolverMultistep", "solver_order", "4"},
      {"DPMSolverMultistep", "solver_type", R"("taylor")"},
      {"DPMSolverMultistep", "final_sigmas_type", R"("denoise_to_zero")"},
      {"DPMSolverMultistep", "lambda_min_clipped", "99"},
      {"UniPCMultistep", "predict_x0", "false"},
      {"UniPCMultistep", "solver_p", "{}"},
      {"UniPCMultistep", "disable_corrector", "[3]"},
      {"UniPCMultistep", "use_flow_sigmas", R"(true, "use_beta_sigmas": true)"},
      {"LCM", "timestep_scaling", "0.01"},
      {"LCM", "original_inference_steps", "5"},
      {"EDMEuler", "sigma_schedule", R"("linear")"},
      {"EulerDiscrete", "interpolation_type", R"("log_linear")"},
      {"EulerDiscrete", "use_beta_sigmas", R"(true, "use_karras_sigmas": true)"},
      {"EulerDiscrete", "sigma_min", R"(-1, "use_karras_sigmas": true)"},
      {"DDIM", "timestep_spacing", R"("quadratic")"},
      {"DDPM", "variance_type", R"("other")"},
      {"FlowMatchEulerDiscrete", "use_dynamic_shifting", "true"},
      {"UniPCMultistep", "use_dynamic_shifting", R"(true, "use_flow_sigmas": true)"},
      {"FlowMatchEulerDiscrete", "shift", "0"}};
  for (const auto& entry : cases) {
    const auto loaded = config(entry[0], '"' + entry[1] + "\": " + entry[2]);
    CHECK_REFUSED(loaded.sampler(10), entry[1]);
  }
  CHECK_REFUSED(config("HeunDiscrete").sampler(10, 0.5), "eta");
  CHECK(config("DDPM").sampler(10, 1).solver == make_solver("ddpm"));
}

TEST_CASE("A setting of the model that we lack is refused by name on reading") {
  CHECK_REFUSED(config("UnCLIP"), "UnCLIPScheduler");
  CHECK_REFUSED(config("EDMEuler", R"("prediction_type": "v_prediction")"), "sigma_data");
  CHECK_REFUSED(config("DDIM", R"("beta_schedule": "cauchy")"), "beta_schedule");
  CHECK_REFUSED(config("DDIM", R"("beta_end": "0.02")"), "beta_end");
  CHECK_REFUSED(config("DDIM", R"("prediction_type": "flow_prediction")"), "prediction_type");
  CHECK_REFUSED(config("DDIM", R"("rescale_betas_zero_snr": true)"),
                "rescale_betas_zero_snr cannot be used with prediction_type");
  CHECK_REFUSED(config("FlowMatchEulerDiscrete", R"("invert_sigmas": true)"), "invert_sigmas");
}

/// The distance of a run on Gaussian data from the exact flow.
double flow_error(const Sampler& sampler) {
  const testing::Gaussian gaussian;
  const Batch<double> z = Batch<double>::Ones(1, 3);
  const Batch<double> start = gaussian.state(sampler.grid.levels[0], z);
  const auto result = sample(gaussian.model(sampler.grid.schedule), sampler, {.start = start});
  return testing::relative_error(result.samples, gaussian.state(sampler.grid.levels.back(), z));
}

Grid public_grid(const std::string& name) {
  return SchedulerConfig::read(testing::source_path("tests/data/diffusers/configs/" + name + ".json"))
      .sampler(4)
      .grid;
}

template <class Value>
void check_levels(const std::string& name, const Value& value, const std::array<double, 4>& expected) {
  INFO(name);
  const Grid grid = public_grid(name);
  REQUIRE(grid.steps() == 4);
  for (int i = 0; i < 4; ++i)
    CHECK(std::invoke(value, grid.levels[i]) == Approx(expected[i]).epsilon(2e-4).margin(1e-7));
}

TEST_CASE("Public models' configs give their pipelines' levels") {
  check_levels("cogvideox-2b", &Level::time, {999, 749, 499, 249});
  check_levels("cogvideox-2b", [](const Level& level) { return level.alpha * level.alpha; },
               {0, 0.010966, 0.095970, 0.390890});
  check_levels("playground", &Level::ratio, {80, 9.7232, 0.46998, 0.002});
  check_levels("stable-audio", &Level::ratio, {500, 42.17, 3.557, 0.3});
  check_levels("lcm", &Level::time, {999, 759, 499, 259});
  const Level edm = public_grid("playground").levels[1];
  CHECK(edm.alpha == Approx(1 / std::hypot(0.5, edm.ratio())));
  CHECK(edm.time == Approx(std::log(edm.ratio()) / 4));
  const Level angle = public_grid("stable-audio").levels[2];
  CHECK(angle.sigma == Approx(std::sin(angle.time * M_PI / 2)));
}

TEST_CASE("Levels that a flow config does not fix are refused, and can be given") {
  for (const char* name : {"flux-schnell", "flux-dev", "qwen-image", "flux2-klein", "krea-2"})
    CHECK_REFUSED(public_grid(name), "does not fix the run's levels");
  const testing::TemporaryFolder folder;
  std::filesystem::create_directory(folder / "scheduler");
  const io::Path path = folder.write("scheduler/scheduler_config.json",
                                     R"({"_class_name": "FlowMatchEulerDiscreteScheduler", "shift": 1})");
  (void)folder.write("model_index.json", R"({"_class_name": "StableDiffusion3Pipeline"})");
  CHECK(SchedulerConfig::read(path).sampler(4).grid.levels[3].sigma == Approx(0.001));
  (void)folder.write("model_index.json", R"({"_class_name": "NewPipeline"})");
  const auto unknown = SchedulerConfig::read(path);
  CHECK_REFUSED(unknown.sampler(4), "NewPipeline may set its own");

  const Grid given = Grid::from_sigmas(unknown.schedule(), {1, 0.967, 0.767});
  CHECK(given == Grid::from_sigmas(unknown.schedule(), {1, 0.967, 0.767, 0}));
  CHECK(given.levels[0].alpha == 0);
  CHECK(given.levels[2].time == Approx(767));
  CHECK(Grid::from_sigmas(Schedule::discrete(), {14.6}).levels[0].ratio() == Approx(14.6));
  CHECK_REFUSED(Grid::from_sigmas(unknown.schedule(), {14.6}), "from 0 to 1");
}

TEST_CASE("Every solver follows the flow on EDM's schedules") {
  for (const bool angle : {false, true}) {
    const ModelOptions model{.predicts = Prediction::edm, .schedule = Schedule::edm(0.002, 80, 0.5, angle)};
    for (const char* name : {"unipc-3", "dpmpp-2m", "heun", "ipndm"}) {
      CAPTURE(angle, name);
      const Sampler sampler{make_solver(name),
                            make_grid(model.schedule, {.steps = 80, .spacing = Spacing::karras})};
      CHECK(flow_error(sampler) < 0.01);
      CHECK(default_grid(model, sampler.solver, 10).levels[0].ratio() > 10);
    }
  }
}

// The rest are the differences from diffusers that docs/configs.md lists.

TEST_CASE("A config's run has the steps asked for and stays inside the table") {
  for (const std::string& name : table_classes) {
    CAPTURE(name);
    const auto trailing = config(name, R"("timestep_spacing": "trailing")");
    for (const int steps : {61, 103, 999, 1000}) CHECK(trailing.sampler(steps).grid.steps() == steps);
    CHECK_REFUSED(trailing.sampler(1001), "do not fit");
    CHECK_REFUSED(trailing.sampler(0), "steps");
    CHECK_REFUSED(config(name, R"("timestep_spacing": "leading", "steps_offset": 1)").sampler(1000),
                  "a table of 1000");
    for (const std::string spacing : {"leading", "linspace"}) {
      CHECK(config(name, R"("timestep_spacing": ")" + spacing + '"').sampler(1).grid.levels[0].time == 999);
    }
  }
  const auto clipped =
      config("DPMSolverMultistep", R"("timestep_spacing": "trailing", "lambda_min_clipped": -3)");
  CHECK(clipped.sampler(50).grid.steps() == 50);
}

TEST_CASE("DDIM and PNDM step to the level at which the model is called next") {
  // diffusers moves 1 timestep in each of these steps, where they are 1.67 apart.
  for (const char* name : {"DDIM", "PNDM"}) {
    CHECK(flow_error(config(name, R"("timestep_spacing": "linspace")").sampler(600)) < 0.01);
  }
}

TEST_CASE("DDPM adds no noise to its result") {
  for (const std::string variance : {"fixed_large", "fixed_large_log", "learned", "learned_range"}) {
    const auto ddpm =
        config("DDPM", R"("timestep_spacing": "trailing", "variance_type": ")" + variance + '"');
    CHECK(!Plan(ddpm.sampler(1), Prediction::noise).stochastic());
    CHECK(Plan(ddpm.sampler(2), Prediction::noise).stochastic());
  }
}

TEST_CASE("Levels that share a timestep are each visited") {
  for (const char* name : {"DPMSolverMultistep", "UniPCMultistep"}) {
    const auto cosine = config(name, R"("beta_schedule": "squaredcos_cap_v2", "use_karras_sigmas": true)");
    std::vector<Level> calls;
    const auto model = testing::Gaussian().model<float>(cosine.schedule(), 3, Prediction::noise, &calls);
    CHECK(sample(model, cosine.sampler(20), {.count = 2}).samples.allFinite());
    REQUIRE(calls.size() == 20);
    CHECK(calls[2].time == calls[3].time);
  }
}

TEST_CASE("Runs in which diffusers gives NaN or fails follow the flow") {
  CHECK(flow_error(config("UniPCMultistep", R"("solver_type": "bh1")").sampler(100)) < 0.01);
  CHECK(flow_error(config("UniPCMultistep", R"("lower_order_final": false)").sampler(100)) < 0.01);
  const char* still_end =
      R"("solver_type": "heun", "use_karras_sigmas": true, "final_sigmas_type": "sigma_min")";
  CHECK(flow_error(config("DPMSolverMultistep", still_end).sampler(100)) < 0.01);
  CHECK(flow_error(config("PNDM").sampler(3)) < 0.3);
}

TEST_CASE("A config's flow shift is applied once") {
  const Grid grid = config("FlowMatchEulerDiscrete", R"("shift": 3)").sampler(10).grid;
  CHECK(std::abs(grid.levels[9].sigma - 0.003 / 1.002) < 1e-12);
}

TEST_CASE("UniPC's flow levels end at shift_terminal") {
  const auto unipc =
      config("UniPCMultistep", R"("use_flow_sigmas": true, "prediction_type": "flow_prediction",
                                                 "flow_shift": 3, "shift_terminal": 0.1)");
  CHECK(std::abs(unipc.sampler(5).grid.levels[4].sigma - 0.1) < 1e-12);
}

TEST_CASE("A Stable Diffusion pipeline overrules its config's clipping and offset, and no other does") {
  const testing::TemporaryFolder folder;
  std::filesystem::create_directory(folder / "scheduler");
  const io::Path path =
      folder.write("scheduler/scheduler_config.json", R"({"_class_name": "DDIMScheduler"})");
  const std::string pipeline =
      GENERATE("StableDiffusion", "OnnxStableDiffusion", "StableDiffusionXL", "DDIM");
  (void)folder.write("model_index.json", R"({"_class_name": ")" + pipeline + R"(Pipeline"})");
  const bool overrules = pipeline.ends_with("Diffusion");
  const auto loaded = SchedulerConfig::read(path);
  CHECK(loaded.clipping().has_value() == !overrules);
  CHECK(loaded.sampler(10).grid.levels[0].time == (overrules ? 901 : 900));
}

}  // namespace diffusers_tests
