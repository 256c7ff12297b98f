#include "chardiff/calibrate/calibrate.hpp"

#include <cstdlib>
#include <ranges>

#include "chardiff/io/calibration.hpp"
#include "chardiff/io/memory.hpp"
#include "chardiff/io/report.hpp"
#include "chardiff/io/sketch.hpp"
#include "job.hpp"
#include "model.hpp"

namespace cli {

namespace {

/// What the options name is kept, and the rest is left for calibration to choose.
chardiff::RunOutline make_outline(const LoadedModel& loaded, const RunOptions& run) {
  chardiff::RunOutline outline = make_sampler(loaded, run);
  if (loaded.conditions.observed) return outline;
  if (!run.solver && !run.eta) outline.solver.reset();
  if (!run.names_grid()) outline.grid.reset();
  return outline;
}

/// Removes all that is in our own cache, but for this folder and the newest other.
void prune(const chardiff::io::Path& own) {
  namespace files = std::filesystem;
  std::error_code ignored;
  std::vector<std::pair<files::file_time_type, files::path>> others;
  for (const auto& entry : files::directory_iterator(own.parent_path(), ignored)) {
    const std::string name = entry.path().filename().string();
    if (entry.path() != own && name.size() <= 16 &&
        name.find_first_not_of("0123456789abcdef") == std::string::npos && name.size() > 12)
      others.emplace_back(entry.last_write_time(ignored), entry.path());
  }
  std::ranges::sort(others, std::greater());
  for (const auto& [time, path] : others | std::views::drop(1)) files::remove_all(path, ignored);
}

/// The model, with its long runs kept in the given folder, or else in the user's cache until a calibration
/// succeeds.
chardiff::Model<float> with_kept_runs(const chardiff::Model<float>& model, const CommonOptions& common,
                                      const CalibrateOptions& options) {
  using Folder = chardiff::io::FolderMemory<float>;
  if (!options.cache.empty()) return model.with_memory(std::make_shared<Folder>(options.cache, true));
  const std::string job = chardiff::text(model.options().id, ' ', model.options().condition, ' ', common.seed,
                                         ' ', options.count.value_or(0), ' ', options.run.steps.value_or(0),
                                         ' ', options.sketch.empty());
  for (const auto& [variable, below] :
       {std::pair{"XDG_CACHE_HOME", "chardiff"}, {"HOME", ".cache/chardiff"}}) {
    const char* root = std::getenv(variable);
    if (root == nullptr || *root != '/') continue;
    const chardiff::io::Path folder =
        chardiff::io::Path(root) / below / chardiff::Fingerprint().add(job).hex();
    prune(folder);
    return model.with_memory(std::make_shared<Folder>(folder));
  }
  return model;
}

/// Nothing if the options ask for none.
std::optional<chardiff::Sketch<float>> load_sketch(const chardiff::Model<float>& model,
                                                   const CalibrateOptions& options,
                                                   const chardiff::CalibrateOptions& settings,
                                                   chardiff::Index& evaluations) {
  if (options.sketch_model) return chardiff::sketch_model(model, settings, &evaluations);
  if (options.sketch.empty()) return std::nullopt;
  return chardiff::io::read_sketch<float>(options.sketch);
}

void report_score(Job& job, const chardiff::Score& score, const std::string& when) {
  job.report("chf_distance_" + when, score.chf_distance)
      .report("sliced_w2_" + when, score.sliced_w2)
      .report("off_share_" + when, score.off_share);
}

}  // namespace

void calibrate(Job& job, const CommonOptions& common, const CalibrateOptions& options) {
  job.require_writable(options.out, input_files(options.model, {options.sketch}));
  if (!options.report.empty()) {
    chardiff::require(chardiff::io::extension(options.report) == ".png", "--report must end in .png, got ",
                      options.report);
    chardiff::require(weakly_canonical(absolute(chardiff::io::Path(options.report))) !=
                          weakly_canonical(absolute(chardiff::io::Path(options.out))),
                      "--report and --out are one file");
    job.require_writable(options.report, input_files(options.model, {options.sketch}));
  }
  const LoadedModel loaded = load_model(options.model);
  const chardiff::RunOutline outline = make_outline(loaded, options.run);
  chardiff::CalibrateOptions settings{.count = options.count.value_or(0),
                                      .batch = options.run.batch.value_or(0),
                                      .seed = common.seed,
                                      .reporter = job.reporter(),
                                      .team = job.team(),
                                      .chart = !options.report.empty(),
                                      .any_size = options.any_size};
  // The fitted solver deals the rows of its inputs out to its runs, however many there are.
  const bool maps = options.sketch_model || !options.sketch.empty();
  if (const auto& per_sample = loaded.conditions.per_sample; !per_sample.empty())
    loaded.conditions.require_count(maps ? settings.count_for(loaded.model.dimension())
                                         : per_sample[0].second[0]);
  const std::string cost =
      chardiff::text(", of about ", calibration_cost(loaded.model.options(), {outline}, maps, settings),
                     " model evaluations");
  const chardiff::Model<float> model = with_kept_runs(loaded.model, common, options);
  chardiff::Index sketching = 0;
  const auto sketch = load_sketch(model, options, settings, sketching);
  settings.reporter = [&](std::string_view stage, double share) { job.progress(stage, share, cost); };
  auto calibration = sketch ? chardiff::calibrate(model, outline, *sketch, settings)
                            : chardiff::calibrate(model, outline, settings);
  calibration.model_evaluations += sketching;
  if (const std::string& reason = calibration.validation.unfitted; !reason.empty()) {
    chardiff::require(options.report.empty(), "there is no report to draw: ", reason);
    job.report("nothing_calibrated", reason);
  }
  job.save(options.out,
           [&](chardiff::io::OutputFile& file) { chardiff::io::write_calibration(file, calibration); });
  if (!options.report.empty()) {
    job.save(options.report, [&](chardiff::io::OutputFile& file) {
      file.write(chardiff::io::draw_report(calibration).png());
      file.commit();
    });
  }

  const chardiff::Grid& grid = calibration.sampler.grid;
  job.report("out", options.out)
      .report("solver", name_of(calibration.sampler.solver))
      .report("steps", grid.steps());
  job.report("sigma_max", grid.levels.front().ratio())
      .report("sigma_min", grid.levels[grid.steps() - 1].ratio());
  job.report("start", calibration.clusters ? "clusters" : "noise");
  report_score(job, calibration.validation.before, "before");
  report_score(job, calibration.validation.after, "after");
  job.report("chf_distance_chance", calibration.validation.chance)
      .report("kept", chardiff::verdict_names().name(calibration.validation.kept));
  job.report("best_plain", calibration.validation.plain);
  if (const chardiff::Validation& found = calibration.validation; found.after.error > 0) {
    job.report("error_before", found.before.error);
    job.report("error_after", found.after.error).report("worth_plain_calls", found.worth);
    job.report("worth_at_least", found.at_least);
  }
  job.report("model_calls", chardiff::Plan(calibration.sampler, chardiff::Prediction::clean).calls().size());
  job.report("model_evaluations", calibration.model_evaluations);
  job.report_candidates(calibration.validation);
}

}  // namespace cli
