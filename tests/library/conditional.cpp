#include "chardiff/condition/conditional.hpp"

#include "support/quality.hpp"

namespace conditional_tests {

using namespace chardiff;

/// The exact estimate of x0, for data that is normal about each sample's own condition with a deviation of
/// 0.1.
Batch<float> network(ConstView<float> x, const Level& level, ConstView<float> means) {
  const double gain = 0.01 * level.alpha / (0.01 * level.alpha * level.alpha + level.sigma * level.sigma);
  return means + static_cast<float>(gain) * (x - static_cast<float>(level.alpha) * means);
}

TEST_CASE("Each sample is drawn under its own row of the conditions, in any batch") {
  const Batch<float> prompts = Noise{1}.batch<float>(100, 3);
  const Batch<float> new_prompts = Noise{2}.batch<float>(500, 3);
  const Conditional<float> model(network, {.shape = {3}, .predicts = Prediction::clean});
  const Calibration<float> calibration = calibrate(model, 5, prompts);
  const Batch<float> samples = sample(model, calibration, new_prompts).samples;
  CHECK(std::abs(std::sqrt((samples - new_prompts).array().square().mean()) / 0.1 - 1) < 0.1);
  CHECK(sample(model, calibration, new_prompts.middleRows(10, 3), {.first = 10})
            .samples.isApprox(samples.middleRows(10, 3)));
  const Batch<float> shared = sample(model, calibration, new_prompts.topRows(1), {.count = 200}).samples;
  CHECK((shared.colwise().mean() - new_prompts.row(0)).norm() < 0.05);

  CHECK_REFUSED(sample(model, calibration, new_prompts, {.count = 3}),
                "count is 3, but there are 500 conditions");
  CHECK_REFUSED(calibrate(model, 4, Batch<float>()), "they are empty");
}

TEST_CASE("With a sketch, sorted conditions are calibrated as the mix that they are", "[quality]") {
  Batch<float> labels = Batch<float>::Ones(6000, 2);
  labels.topRows(3000) *= -1;
  const Conditional<float> model(network, {.shape = {2}, .predicts = Prediction::clean});
  const Sketch<float> sketch = make_sketch(Batch<float>(labels + 0.1F * Noise{}.batch<float>(6000, 2)));
  for (const Index count : {512, 8192}) {
    const auto calibration = calibrate(model.given(labels), 3, sketch, {.count = count});
    const Batch<float> errors = sample(model, calibration, labels).samples - labels;
    CHECK(std::abs(errors.topRows(3000).mean()) < 0.02);
    CHECK(std::abs(std::sqrt(errors.array().square().mean()) / 0.1 - 1) < 0.15);
  }
}

}  // namespace conditional_tests
