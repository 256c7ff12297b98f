#include "chardiff/guide/gradient.hpp"
#include "chardiff/io/calibration.hpp"
#include "chardiff/ode/adaptive.hpp"
#include "job.hpp"
#include "model.hpp"
#include "output.hpp"

namespace cli {

namespace {

using chardiff::Index;
using chardiff::require;

std::optional<chardiff::Gradient> live_guide(const SampleOptions& options, const chardiff::Shape& shape) {
  if (options.guide == "none") {
    require(!options.form && !options.strength, "--form and --strength need --guide gradient");
    return {};
  }
  chardiff::Gradient gradient{.strength = options.strength};
  if (options.form) gradient.form = chardiff::form_names().parse(*options.form);
  if (options.run.batch) gradient.require_batch(*options.run.batch, shape);
  return gradient;
}

/// How many batches to draw. They are of equal size, so that a guide that `couples` them never meets a small
/// remainder.
Index batch_count(const RunOptions& run, bool couples, Index count, Index dimension, Index ranks) {
  // Such a guide works better on more samples. Otherwise a batch that stays in cache is faster.
  constexpr Index enough = chardiff::Gradient::min_batch;
  const Index size = run.batch.value_or(couples ? std::max(2 * enough, (Index{1} << 23) / dimension)
                                                : ranks * std::max<Index>(1, (Index{1} << 19) / dimension));
  const Index batches = 1 + (count - 1) / size;
  const Index least = std::max(ranks, couples ? std::min(size, enough) : 1);
  require(count >= ranks, "there are more ranks than samples: ", ranks, " and ", count);
  return std::clamp<Index>(count / least, 1, batches);
}

/// The calibration's sampler, once whatever the options say of the run is seen to agree with it.
chardiff::Sampler calibrated_sampler(const chardiff::Calibration<float>& calibration,
                                     const LoadedModel& loaded, RunOptions run) {
  calibration.require_model(loaded.model.options());
  chardiff::Sampler asked = calibration.sampler;
  run.steps = run.steps.value_or(asked.grid.steps());
  if (run.eta && !run.solver) {
    const chardiff::Solver named = asked.solver;
    chardiff::SolverSettings settings = named.settings();
    settings["eta"] = *run.eta;
    asked.solver = chardiff::make_solver(named.name(), settings);
  }
  if (run.solver) asked.solver = make_sampler(loaded, run).solver;
  if (run.names_grid() || run.steps != asked.grid.steps()) asked.grid = make_sampler(loaded, run).grid;
  calibration.require_sampler(asked);
  return calibration.sampler;
}

/// Nothing unless it is the solver that the options name.
std::optional<chardiff::Adaptive> adaptive_solver(const SampleOptions& options) {
  const RunOptions& run = options.run;
  if (run.solver != chardiff::Adaptive::name) {
    require(!options.tolerance, "--tolerance needs --solver adaptive");
    return std::nullopt;
  }
  require(!run.steps && !run.eta && !run.names_grid() && options.calibration.empty(),
          "the adaptive solver chooses its own steps, so it takes no steps, grid, eta or calibration");
  return chardiff::Adaptive{options.tolerance.value_or(chardiff::Adaptive{}.tolerance)};
}

}  // namespace

void sample(Job& job, const CommonOptions& common, const SampleOptions& options) {
  job.require_writable(options.out, input_files(options.model, {options.start, options.calibration}));
  std::optional<chardiff::Calibration<float>> calibration;
  if (!options.calibration.empty()) calibration = chardiff::io::read_calibration<float>(options.calibration);
  const LoadedModel loaded = load_model(options.model, calibration ? &calibration->model : nullptr);
  const chardiff::Model<float>& model = loaded.model;
  const std::optional<chardiff::Adaptive> adaptive = adaptive_solver(options);
  std::optional<chardiff::Sampler> sampler;
  if (!adaptive)
    sampler = calibration ? calibrated_sampler(*calibration, loaded, options.run)
                          : make_sampler(loaded, options.run);
  const chardiff::Team& team = job.team();
  const auto guide = live_guide(options, model.options().shape);

  std::optional<chardiff::io::NpyReader> start;
  if (!options.start.empty()) {
    start.emplace(options.start).require_shape(model.options().shape, "the model's");
    require(options.count.value_or(start->count()) == start->count(), "--count is ",
            options.count.value_or(0), ", but ", options.start, " holds ", start->count(), " samples");
  }
  const auto& per_sample = loaded.conditions.per_sample;
  const Index count =
      start ? start->count() : options.count.value_or(per_sample.empty() ? 0 : per_sample[0].second[0]);
  require(count > 0, "--count is required, unless --start is given");
  loaded.conditions.require_count(count);

  std::optional<SampleOutput> output;
  if (job.leads()) output.emplace(options.out, count, model.options().shape);
  const Index batches = batch_count(options.run, guide && guide->couples(model.options().shape), count,
                                    model.dimension(), team.size);
  Index model_calls = 0;
  int steps = 0;
  bool fell_back = false;
  for (Index batch = 0, first = 0; batch < batches; ++batch) {
    const Index size = (count - first) / (batches - batch);
    const Index mine = first + team.first(size);
    const chardiff::Batch<float> noise =
        start ? start->read<float>(mine, team.share(size)) : chardiff::Batch<float>();
    const auto observer = [&](const chardiff::Progress<float>& progress) {
      job.progress("sampling",
                   (static_cast<double>(batch) + (progress.move.step + 1.0) / progress.move.steps) /
                       static_cast<double>(batches));
      steps = std::max(steps, progress.move.step + 1);
      return true;
    };
    const chardiff::SampleOptions<float> run{.count = team.share(size),
                                             .seed = common.seed,
                                             .first = mine,
                                             .start = noise,
                                             .guide = guide ? *guide : chardiff::GuideMaker<float>(),
                                             .observer = observer,
                                             .team = team,
                                             .brownian = options.noise == "brownian"};
    const auto result = adaptive      ? chardiff::sample(model, *adaptive, run)
                        : calibration ? chardiff::sample(model, *calibration, run)
                                      : chardiff::sample(model, *sampler, run);
    chardiff::Batch<float> all = chardiff::Batch<float>::Zero(size, model.dimension());
    all.middleRows(team.first(size), run.count) = result.samples;
    chardiff::share_rows<float>(all, team);
    if (output) output->write(all);
    model_calls = std::max(model_calls, result.model_calls);
    fell_back = fell_back || result.fell_back;
    first += size;
  }
  if (output) output->commit();
  if (loaded.conditions.pilot_calls > 0) job.report("pilot_calls", loaded.conditions.pilot_calls);
  if (team.total(fell_back) > 0)
    job.report("fell_back", "the model behaves unlike the calibrated one, so the plain sampler ran");
  job.report("out", options.out)
      .report("count", count)
      .report("solver", sampler ? name_of(sampler->solver) : chardiff::Adaptive::name);
  job.report("steps", steps).report("model_calls", model_calls);
}

}  // namespace cli
