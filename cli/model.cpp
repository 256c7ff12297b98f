#include "model.hpp"

#include "chardiff/condition/posterior.hpp"
#include "chardiff/io/mixture.hpp"
#include "chardiff/model/wrappers.hpp"
#include "chardiff/sample.hpp"
#include "chardiff/schedule/spacing.hpp"
#include "chardiff/solver/catalogue.hpp"
#include "chardiff/solver/defaults.hpp"

namespace cli {

namespace {

using chardiff::require;
using chardiff::io::extension;
using chardiff::io::SchedulerConfig;

chardiff::Model<float> mixture_model(const ModelOptions& options, const chardiff::Schedule& schedule) {
  const auto mixture = chardiff::io::read_mixture<float>(options.path);
  require(options.shape.empty(), "--shape is for ONNX models; a mixture's samples are vectors");
  require(options.condition.inputs.empty(), "--input is for ONNX models; a mixture has no further inputs");
  return mixture.model(schedule, chardiff::io::mixture_id(mixture.components()));
}

#ifdef CHARDIFF_WITH_ONNX
chardiff::Model<float> onnx_model(const ModelOptions& options, const chardiff::ModelOptions& trained,
                                  Conditions& conditions) {
  return conditioned_network(options.path,
                             {.shape = chardiff::Shape(options.shape.begin(), options.shape.end()),
                              .predicts = trained.predicts,
                              .schedule = trained.schedule,
                              .learned_variance = trained.learned_variance},
                             options.condition, conditions);
}
#else
chardiff::Model<float> onnx_model(const ModelOptions& /*options*/, const chardiff::ModelOptions& /*trained*/,
                                  Conditions& /*conditions*/) {
  chardiff::fail("this chardiff was built without ONNX Runtime; run scripts/install onnx, then build again");
}
#endif

chardiff::ModelOptions described_beside(const std::string& model) {
  return chardiff::within([&] { return SchedulerConfig::beside(model).model_options(); }, "without --config");
}

}  // namespace

LoadedModel load_model(const ModelOptions& options, const chardiff::ModelOptions* recorded) {
  const bool onnx = extension(options.path) == ".onnx";
  require(onnx || extension(options.path) == ".json",
          "--model must be a mixture .json or an .onnx file, got ", options.path);
  require(std::filesystem::exists(options.path), options.path, ": no such file");
  std::optional<SchedulerConfig> given;
  if (!options.config.empty()) given = SchedulerConfig::read(options.config);
  const chardiff::ModelOptions trained = given                 ? given->model_options()
                                         : recorded != nullptr ? *recorded
                                         : onnx                ? described_beside(options.path)
                                                               : chardiff::ModelOptions{};
  Conditions conditions;
  auto model = onnx ? onnx_model(options, trained, conditions) : mixture_model(options, trained.schedule);
  if (options.condition.noise) model = observed(model, options.condition, conditions);
  return {trained.clipped_to ? chardiff::clipped(model, *trained.clipped_to) : model, given, conditions};
}

chardiff::Sampler make_sampler(const LoadedModel& loaded, const RunOptions& options) {
  const int steps = options.steps.value_or(loaded.conditions.observed ? chardiff::posterior_steps
                                                                      : chardiff::GridOptions{}.steps);
  const auto named_grid = [&] {
    if (!options.sigmas.empty()) return chardiff::Grid::from_sigmas(loaded.model.schedule(), options.sigmas);
    const bool bounded = options.sigma_max || options.sigma_min;
    return make_grid(
        loaded.model.schedule(),
        {.steps = steps,
         .spacing = chardiff::spacing_names().parse(options.grid.value_or(bounded ? "karras" : "quadratic")),
         .sigma_max = options.sigma_max,
         .sigma_min = options.sigma_min,
         .shift = options.shift.value_or(1)});
  };
  if (loaded.config && !options.solver) {
    if (!options.names_grid()) return fit_to(loaded.model, loaded.config->sampler(steps, options.eta));
    const chardiff::Grid grid = named_grid();
    return fit_to(loaded.model, {loaded.config->solver(grid.steps(), options.eta), grid});
  }
  chardiff::SolverSettings settings;
  if (options.eta) settings["eta"] = *options.eta;
  const chardiff::Solver solver = options.solver || options.eta
                                      ? chardiff::make_solver(options.solver.value_or("dpmpp-2m"), settings)
                                  : loaded.conditions.observed ? chardiff::posterior_solver()
                                                               : chardiff::default_solver();
  return options.names_grid() ? fit_to(loaded.model, {solver, named_grid()})
                              : default_sampler(loaded.model.options(), steps, solver);
}

}  // namespace cli
