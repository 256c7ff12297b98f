#include "chardiff/io/npy.hpp"
#include "chardiff/metric/features.hpp"
#include "chardiff/metric/two_sample.hpp"
#include "job.hpp"
#include "options.hpp"

#ifdef CHARDIFF_WITH_ONNX
#include "chardiff/onnx/features.hpp"
#endif

namespace cli {

namespace {

/// The samples of a file, or what the --features network makes of them.
chardiff::Batch<float> compared_values(chardiff::io::NpyReader& file,
                                       [[maybe_unused]] const chardiff::Shape& shape,
                                       const std::string& network) {
  if (network.empty()) return file.read<float>();
#ifdef CHARDIFF_WITH_ONNX
  const chardiff::Batch<float> images = file.read<float>().cwiseMax(-1).cwiseMin(1);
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
  chardiff::io::NpyReader first(options.first);
  chardiff::io::NpyReader second(options.second);
  second.require_shape(first.shape(), ("those of " + options.first).c_str());
  const chardiff::Shape shape = first.shape().size() > second.shape().size() ? first.shape() : second.shape();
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
  const auto thinned = [](const chardiff::Batch<float>& x, chardiff::Index most) {
    return chardiff::detail::thinned<float>(x, most);
  };
  const chardiff::Index most = a.cols() > 2048 ? 2048 : a.rows() + b.rows();
  job.report("frechet_distance", chardiff::frechet_distance(thinned(a, most), thinned(b, most)));
  const chardiff::Index each = std::min<chardiff::Index>({2048, a.rows(), b.rows()});
  const auto [precision, recall] = chardiff::precision_recall(thinned(a, each), thinned(b, each));
  job.report("precision", precision).report("recall", recall).report("model_calls", 0);
}

}  // namespace cli
