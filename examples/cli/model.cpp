#include "model.hpp"

#include <algorithm>
#include <cctype>

#include "chardiff/io/mixture.hpp"
#include "chardiff/model/wrappers.hpp"
#include "chardiff/sample.hpp"
#include "chardiff/schedule/spacing.hpp"
#include "chardiff/solver/catalogue.hpp"

#ifdef CHARDIFF_WITH_ONNX
#include "chardiff/onnx/model.hpp"
#endif

namespace cli {

namespace {

using chardiff::require;
using chardiff::io::SchedulerConfig;

chardiff::Model<float> mixture_model(const ModelOptions& options,
                                     const std::optional<SchedulerConfig>& config) {
  const auto mixture = chardiff::io::read_mixture<float>(options.path);
  require(options.shape.empty(), "--shape is for ONNX models; a mixture's samples are vectors");
  return mixture.model(config ? config->schedule() : chardiff::Schedule::discrete(),
                       chardiff::io::mixture_id(mixture.components()));
}

chardiff::Model<float> onnx_model([[maybe_unused]] const ModelOptions& options,
                                  [[maybe_unused]] const SchedulerConfig& config) {
#ifdef CHARDIFF_WITH_ONNX
  return chardiff::onnx::load_model<float>(options.path,
                                           {.shape = {options.shape.begin(), options.shape.end()},
                                            .predicts = config.prediction(),
                                            .schedule = config.schedule(),
                                            .learned_variance = config.learned_variance()});
#else
  chardiff::fail("this chardiff was built without ONNX Runtime; run scripts/install onnx, then build again");
#endif
}

SchedulerConfig config_beside(const chardiff::io::Path& model) {
  const auto path = model.parent_path() / "scheduler_config.json";
  require(exists(path), model.string(), " has no scheduler_config.json beside it; name one with --config");
  return SchedulerConfig::read(path);
}

}  // namespace

std::string extension(const std::string& path) {
  std::string suffix = chardiff::io::Path(path).extension().string();
  std::transform(suffix.begin(), suffix.end(), suffix.begin(),
                 [](unsigned char c) { return std::tolower(c); });
  return suffix;
}

LoadedModel load_model(const ModelOptions& options) {
  const bool onnx = extension(options.path) == ".onnx";
  require(onnx || extension(options.path) == ".json",
          "--model must be a mixture .json or an .onnx file, got ", options.path);
  require(std::filesystem::exists(options.path), options.path, ": no such file");
  std::optional<SchedulerConfig> given;
  if (!options.config.empty()) given = SchedulerConfig::read(options.config);
  const std::optional<SchedulerConfig> config = given || !onnx ? given : config_beside(options.path);
  const auto model = onnx && config ? onnx_model(options, *config) : mixture_model(options, config);
  const auto clipping = config ? config->clipping() : std::nullopt;
  return {clipping ? chardiff::clipped(model, *clipping) : model, given};
}

chardiff::Sampler make_sampler(const LoadedModel& loaded, const RunOptions& options) {
  const int steps = options.steps.value_or(chardiff::GridOptions{}.steps);
  const auto grid = [&] {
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
    chardiff::Sampler sampler = loaded.config->sampler(steps, options.eta);
    if (options.names_grid()) sampler.grid = grid();
    return fit_to(loaded.model, sampler);
  }
  chardiff::SolverSettings settings;
  if (options.eta) settings["eta"] = *options.eta;
  const char* fallback = options.eta ? "dpmpp-2m" : "unipc-2";
  return fit_to(loaded.model, {chardiff::make_solver(options.solver.value_or(fallback), settings), grid()});
}

}  // namespace cli
