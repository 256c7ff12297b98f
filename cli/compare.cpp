#include "chardiff/io/data.hpp"
#include "chardiff/metric/features.hpp"
#include "chardiff/metric/two_sample.hpp"
#include "job.hpp"
#include "options.hpp"

#ifdef CHARDIFF_WITH_ONNX
#include "chardiff/onnx/features.hpp"
#endif

namespace cli {

namespace {

/// The samples of a source, or what the --features network makes of them.
chardiff::Batch<float> compared_values(const chardiff::Source<float>& source,
                                       [[maybe_unused]] const chardiff::Shape& shape,
                                       const std::string& network) {
  if (network.empty()) return source.read(0, source.count);
#ifdef CHARDIFF_WITH_ONNX
  const chardiff::Batch<float> images = source.read(0, source.count).cwiseMax(-1).cwiseMin(1);
  return chardiff::within(
      [&] { return chardiff::onnx::features<float>(chardiff::onnx::Network(network), images, shape); },
      network);
#else
  chardiff::fail("this chardiff was built without ONNX Runtime; run scripts/install onnx, then build again");
#endif
}

void require_comparable(const chardiff::Batch<float>& x, const std::string& name) {
  chardiff::require(x.rows() >= 4, name, " holds ", x.rows(), " samples, but a comparison needs at least 4");
  const float largest = x.cwiseAbs().maxCoeff();  // Squares must fit in a float.
  chardiff::require(largest < 1e15, name, " is too large to compare: it reaches ", largest);
}

}  // namespace

void compare(Job& job, const CommonOptions& common, const CompareOptions& options) {
  const auto first = chardiff::io::data_source<float>(options.first);
  const auto second = chardiff::io::data_source<float>(options.second);
  chardiff::require(first.shape.admits(second.shape), options.second, " holds samples of shape ",
                    second.shape, ", but those of ", options.first, " have shape ", first.shape,
                    likely_cause(second.shape, first.shape));
  const chardiff::Shape shape = first.shape.size() > second.shape.size() ? first.shape : second.shape;
  const chardiff::Batch<float> a = compared_values(first, shape, options.features);
  const chardiff::Batch<float> b = compared_values(second, shape, options.features);
  require_comparable(a, options.first);
  require_comparable(b, options.second);

  const chardiff::TwoSampleTest test = chardiff::two_sample_test(a, b, {.seed = common.seed});
  job.report("chf_distance", test.distance)
      .report("chf_distance_chance", test.chance)
      .report("p_value", test.p_value);
  job.progress("comparing", 0.3);
  job.report("sliced_w2", chardiff::sliced_wasserstein(a, b, 128, common.seed));
  job.progress("comparing", 0.6);
  // These two cost more than in proportion to the samples, so large sets are thinned.
  const auto of_few = [&](chardiff::Index most, const auto& measure) {
    if (std::max(a.rows(), b.rows()) <= most) return measure(a, b);
    return measure(chardiff::thinned<float>(a, most), chardiff::thinned<float>(b, most));
  };
  job.report("frechet_distance",
             of_few(a.cols() > 2048 ? 2048 : a.rows() + b.rows(),
                    [](const auto&... sets) { return chardiff::frechet_distance(sets...); }));
  const auto [precision, recall] =
      of_few(std::min<chardiff::Index>({2048, a.rows(), b.rows()}),
             [](const auto&... sets) { return chardiff::precision_recall(sets...); });
  job.report("precision", precision).report("recall", recall).report("model_calls", 0);
}

}  // namespace cli
