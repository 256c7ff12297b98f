#include "chardiff/io/sketch.hpp"

#include "chardiff/io/data.hpp"
#include "job.hpp"
#include "options.hpp"

namespace cli {

void sketch(Job& job, const CommonOptions& common, const SketchOptions& options) {
  job.require_writable(options.out, chardiff::io::DataPath(options.data).files());
  chardiff::Shape shape(options.shape.begin(), options.shape.end());
  chardiff::Source<float> source = chardiff::io::data_source<float>(options.data, shape);
  if (!shape.empty() && shape != source.shape) {
    shape = chardiff::channels_first(shape);
    chardiff::require(shape.admits(source.shape), options.data, " holds samples of shape ", source.shape,
                      ", not ", shape);
    source.shape = shape;
  }
  const auto sketch = make_sketch(
      source,
      {.condition = options.condition, .seed = common.seed, .reporter = job.reporter(), .team = job.team()});
  job.save(options.out, [&](chardiff::io::OutputFile& file) { chardiff::io::write_sketch(file, sketch); });
  job.report("out", options.out)
      .report("count", source.count)
      .report("shape", source.shape)
      .report("model_calls", 0);
}

}  // namespace cli
