#include "chardiff/sample.hpp"

#include "chardiff/guide/gradient.hpp"
#include "console.hpp"
#include "model.hpp"
#include "output.hpp"

namespace cli {

namespace {

using chardiff::Index;
using chardiff::require;

chardiff::GuideMaker<float> live_guide(const SampleOptions& options) {
  if (options.guide == "none") {
    require(!options.form && !options.strength, "--form and --strength need --guide gradient");
    return {};
  }
  chardiff::Gradient gradient;
  if (options.form) gradient.form = chardiff::form_names().parse(*options.form);
  if (options.strength) gradient.strength = *options.strength;
  return gradient;
}

/// How many batches to draw. They are of equal size, so that a live guide never meets a small remainder.
Index batch_count(const SampleOptions& options, Index count, Index dimension) {
  // A live guide works better on more samples; without one, a batch that stays in cache is faster.
  const Index values = Index{1} << (options.guide == "none" ? 19 : 24);
  const Index least = options.guide == "none" ? 1 : 2 * chardiff::Gradient::min_batch;
  return chardiff::detail::divide_up(count, options.run.batch.value_or(std::max(least, values / dimension)));
}

}  // namespace

void sample(const CommonOptions& common, const SampleOptions& options) {
  Console console(common.json);
  const LoadedModel loaded = load_model(options.model);
  const chardiff::Model<float>& model = loaded.model;
  const chardiff::Sampler sampler = make_sampler(loaded, options.run);
  const chardiff::GuideMaker<float> guide = live_guide(options);

  std::optional<chardiff::io::NpyReader> start;
  if (!options.start.empty()) {
    start.emplace(options.start).require_shape(model.options().shape, "the model's");
    require(options.count.value_or(start->count()) == start->count(), "--count is ",
            options.count.value_or(0), ", but ", options.start, " holds ", start->count(), " samples");
  }
  const Index count = start ? start->count() : options.count.value_or(0);
  require(count > 0, "--count is required, unless --start is given");
  loaded.conditions.require_count(count);

  SampleOutput output(options.out, count, model.options().shape);
  const Index batches = batch_count(options, count, model.dimension());
  Index model_calls = 0;
  for (Index batch = 0, first = 0; batch < batches; ++batch) {
    const Index size = (count - first) / (batches - batch);
    const chardiff::Batch<float> noise = start ? start->read<float>(first, size) : chardiff::Batch<float>();
    const auto observer = [&](const chardiff::Progress<float>& progress) {
      console.progress("sampling",
                       (static_cast<double>(batch) + (progress.move.step + 1.0) / progress.move.steps) /
                           static_cast<double>(batches));
      return true;
    };
    const auto result = chardiff::sample(model, sampler,
                                         {.count = size,
                                          .seed = common.seed,
                                          .first = first,
                                          .start = noise,
                                          .guide = guide,
                                          .observer = observer});
    output.write(result.samples);
    model_calls = std::max(model_calls, result.model_calls);
    first += size;
  }
  output.commit();
  if (loaded.conditions.pilot_calls > 0) console.report("pilot_calls", loaded.conditions.pilot_calls);
  console.report("out", options.out).report("count", count).report("solver", chardiff::text(sampler.solver));
  console.report("steps", sampler.grid.steps()).report("model_calls", model_calls).finish();
}

}  // namespace cli
