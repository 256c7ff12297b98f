#include "chardiff/calibrate/calibrate.hpp"

#include <cstdlib>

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

/// The model, with its long runs kept in the given folder, or else in the user's cache until a calibration
/// succeeds.
chardiff::Model<float> with_kept_runs(const chardiff::Model<float>& model, const std::string& folder) {
  if (!folder.empty())
    return model.with_memory(std::make_shared<chardiff::io::FolderMemory<float>>(folder, true));
  for (const auto& [variable, below] :
       {std::pair{"XDG_CACHE_HOME", "chardiff"}, {"HOME", ".cache/chardiff"}}) {
    const char* root = std::getenv(variable);
    if (root == nullptr || *root != '/') continue;
    const std::string name =
        chardiff::Fingerprint().add(model.options().id).add(model.options().condition).hex();
    return model.with_memory(
        std::make_shared<chardiff::io::FolderMemory<float>>(chardiff::io::Path(root) / below / name));
  }
  return model;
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
    job.require_writable(options.report, {});
  }
  const LoadedModel loaded = load_model(options.model);
  const chardiff::RunOutline outline = make_outline(loaded, options.run);
  const chardiff::CalibrateOptions settings{.count = options.count.value_or(0),
                                            .batch = options.run.batch.value_or(0),
                                            .seed = common.seed,
                                            .reporter = job.reporter(),
                                            .team = job.team(),
                                            .replace = !options.keep_solver && !loaded.conditions.observed,
                                            .chart = !options.report.empty()};
  // The fitted solver deals the rows of its inputs out to its runs, however many there are.
  const bool maps = (outline.solver && !settings.replace) || !options.sketch.empty();
  if (const auto& per_sample = loaded.conditions.per_sample; !per_sample.empty())
    loaded.conditions.require_count(maps ? settings.count_for(loaded.model.dimension())
                                         : per_sample[0].second[0]);
  const chardiff::Model<float> model = with_kept_runs(loaded.model, options.cache);
  const auto calibration =
      options.sketch.empty()
          ? chardiff::calibrate(model, outline, settings)
          : chardiff::calibrate(model, outline, chardiff::io::read_sketch<float>(options.sketch), settings);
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
  }
  job.report("model_calls", chardiff::Plan(calibration.sampler, chardiff::Prediction::clean).calls().size());
  job.report("model_evaluations", calibration.model_evaluations);
  job.report_candidates(calibration.validation);
}

}  // namespace cli
