#include "chardiff/calibrate/calibrate.hpp"
#include "chardiff/onnx/model.hpp"
#include "support/quality.hpp"

namespace onnx_fashion_fitted {

using namespace chardiff;

Model<float> flow(const Batch<double>& labels, double guidance = 3, double without = 10) {
  const onnx::Graph graph(testing::source_path("examples/models/fashion/flow.onnx"),
                          {.predicts = Prediction::flow, .schedule = Schedule::flow(1000)},
                          {{"class_labels", labels.transpose(), {}, true}});
  return classifier_free(graph.branches<float>({{"class_labels", Batch<double>{{without}}}}),
                         {.scale = guidance});
}

TEST_CASE("A solver fitted to a real network on some classes gains on the others", "[quality]") {
  const auto calibration = calibrate(flow(Batch<double>{{0, 1, 3, 4, 6, 7, 9}}), 5, {.count = 48});
  const Model<float> model = flow(Batch<double>{{2, 5, 8}});
  const SampleOptions<float> fresh{.count = 63, .seed = 1};
  const Batch<float> truth = sample(model, testing::sampler("unipc-3", 40, model.schedule()), fresh).samples;
  const auto median_error = [&](const auto& run) {
    Eigen::VectorXf errors = (sample(model, run, fresh).samples - truth).rowwise().squaredNorm();
    std::sort(errors.begin(), errors.end());
    return errors[errors.size() / 2];
  };
  float plain = std::numeric_limits<float>::infinity();
  for (const char* solver : {"ddim", "unipc-2", "ipndm"}) {
    for (const double high : {20, 40, 80}) {
      const GridOptions grid{.steps = 5, .spacing = Spacing::karras, .sigma_max = high, .sigma_min = 0.3};
      plain = std::min(plain, median_error(Sampler{make_solver(solver), make_grid(model.schedule(), grid)}));
    }
  }
  CHECK(median_error(calibration) < 0.45 * plain);
  CHECK(calibration.validation.after.error < 0.8 * calibration.validation.before.error);

  // Only what varied in the fit may vary in replay.
  CHECK(sample(flow(Batch<double>{{2}}), calibration, {.count = 1}).model_calls == 10);
  CHECK_REFUSED(sample(flow(Batch<double>{{2}}, 4), calibration, {.count = 1}), "another condition");
  CHECK_REFUSED(sample(flow(Batch<double>{{2}}, 3, 9), calibration, {.count = 1}), "another condition");
  const auto single =
      calibrate(flow(Batch<double>{{0}}), 2, {.count = 8, .validate = false, .refine = false});
  CHECK_REFUSED(sample(model, single, {.count = 1}), "another condition");
}

}  // namespace onnx_fashion_fitted
