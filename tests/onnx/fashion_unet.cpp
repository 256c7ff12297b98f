#include "chardiff/condition/blur.hpp"
#include "chardiff/condition/posterior.hpp"
#include "chardiff/io/npy.hpp"
#include "chardiff/onnx/model.hpp"
#include "support/quality.hpp"

namespace onnx_fashion_unet {

using namespace chardiff;

Model<float> unet() {
  return onnx::load_model<float>(testing::source_path("examples/models/fashion/unet.onnx"));
}

double root_mean_square(const Batch<float>& x) { return x.norm() / std::sqrt(x.size()); }

TEST_CASE("The Fashion UNet draws varied garments on a black ground") {
  const Model<float> model = unet();
  CHECK(model.options().shape == Shape{1, 28, 28});
  const Batch<float> x = sample(model, testing::sampler("dpmpp-2m", 10), {.count = 16}).samples;
  CHECK((x.array().abs() > 1.2F).cast<double>().mean() < 0.01);
  CHECK(x.col(0).maxCoeff() < -0.9);
  CHECK(x.col(14 * 28 + 16).mean() > -0.2);
  CHECK(std::abs(x.mean() + 0.43) < 0.15);  // The mean pixel of Fashion-MNIST.
  CHECK(root_mean_square(x.rowwise() - x.colwise().mean()) > 0.4);
}

TEST_CASE("An exact observation is restored in float through finite differences of a real network") {
  const Model<float> model = unet();
  const Shape& shape = model.options().shape;
  const Batch<float> images =
      io::NpyReader(testing::source_path("examples/models/fashion/test-images.npy")).read<float>(0, 2);
  const auto check = [&](const auto& map, double most_error) {
    CAPTURE(map.name());
    const Observation<float> observation(map, map.apply(images), 0);
    const Batch<float> x =
        sample(posterior(model, observation), posterior_sampler(model.schedule(), 15), {.count = 2}).samples;
    CHECK(root_mean_square(observation.residual(x)) < 0.02);
    CHECK(root_mean_square(x - images) < most_error);
  };
  Batch<float> keep = Batch<float>::Ones(28, 28);
  keep.block(8, 8, 12, 12).setZero();
  check(Mask<float>(shape, keep), 0.25);
  check(fft::Blur<float>::gaussian(shape, 1.5), 0.2);
  check(Downsample<float>(shape, 4), 0.45);
}

}  // namespace onnx_fashion_unet
