#include "chardiff/condition/conditional.hpp"

#include "support/quality.hpp"

namespace conditional_tests {

using namespace chardiff;

/// The exact estimate of x0, for data that is normal about each sample's own condition with a deviation of 0.1.
Batch<float> network(ConstView<float> x, const Level& level, ConstView<float> means) {
  const double gain = 0.01 * level.alpha / (0.01 * level.alpha * level.alpha + level.sigma * level.sigma);
  return means + static_cast<float>(gain) * (x - static_cast<float>(level.alpha) * means);
}

TEST_CASE("Each sample is drawn under its own row of the conditions, in any batch") {
  const Batch<float> seen = Noise{1}.batch<float>(100, 3);
  const Batch<float> unseen = Noise{2}.batch<float>(500, 3);
  const Conditional<float> policy(network, {.shape = {3}, .predicts = Prediction::clean});
  const Calibration<float> calibration = calibrate(policy, 4, seen, {.count = 100, .batch = 7});
  const Batch<float> actions = sample(policy, calibration, unseen).samples;
  CHECK(std::abs(std::sqrt((actions - unseen).array().square().mean()) / 0.1 - 1) < 0.1);
  CHECK(sample(policy, calibration, unseen.middleRows(10, 3), {.first = 10}).samples.isApprox(actions.middleRows(10, 3)));
  const Batch<float> shared = sample(policy, calibration, unseen.topRows(1), {.count = 200}).samples;
  CHECK((shared.colwise().mean() - unseen.row(0)).norm() < 0.05);

  CHECK_REFUSED(sample(policy, calibration, unseen, {.count = 3}), "count is 3, but there are 500 conditions");
  CHECK_REFUSED(calibrate(policy, 4, Batch<float>()), "they are empty");
}

}  // namespace conditional_tests
