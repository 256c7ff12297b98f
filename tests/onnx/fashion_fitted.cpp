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

  CHECK(sample(flow(Batch<double>{{2}}), calibration, {.count = 1}).model_calls == 10);
  const Model<float> stronger = flow(Batch<double>{{2, 5, 8}}, 6);
  const Batch<float> aim = sample(stronger, default_sampler(model.options(), 30), fresh).samples;
  CHECK((sample(stronger, calibration, fresh).samples - aim).norm() <
        (sample(stronger, default_sampler(model.options(), 5), fresh).samples - aim).norm());
}

TEST_CASE("Images on another scale are refused, and a guided model's own class is not", "[quality]") {
  const Model<float> plain = flow(Batch<double>{{4}}, 1);
  const Batch<float> images = sample(plain, testing::sampler("unipc-3", 12, plain.schedule()), {.count = 128})
                                  .samples.cwiseMax(-1)
                                  .cwiseMin(1);
  const auto gather = [](const Model<float>& model, const Batch<float>& data) {
    const Sketch<float> sketch =
        make_sketch(data, model.options().shape, {.condition = model.options().condition});
    const auto reporter = [](std::string_view stage, double /*share*/) {
      require(stage != "maps", "accepted");
    };
    return calibrate(model, testing::sampler("ddim", 2, model.schedule()), sketch,
                     {.count = 256, .reporter = reporter});
  };
  CHECK_REFUSED(gather(plain, (127.5F * (images.array() + 1)).round()), "the data's values run from 0 to 2");
  CHECK_REFUSED(gather(plain, images.array() / 2 + 0.5F), "and the model's from -1");
  CHECK_REFUSED(gather(plain, (images.array() > 0).cast<float>() / 127.5F - 1), "from -1 to -0.99");
  CHECK_REFUSED(gather(plain, (images.array() / 2 + 0.5F - 0.449F) / 0.226F),
                "the data's values run from -1.9");
  CHECK_REFUSED(gather(flow(Batch<double>{{4}}, 6), images), "accepted");
}

}  // namespace onnx_fashion_fitted
