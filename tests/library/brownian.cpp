#include "support/fields.hpp"
#include "support/quality.hpp"

namespace brownian_tests {

using namespace chardiff;

double correlation(const Batch<float>& a, const Batch<float>& b) {
  const Batch<float> first = a.rowwise() - a.colwise().mean();
  const Batch<float> second = b.rowwise() - b.colwise().mean();
  return first.cwiseProduct(second).sum() / first.norm() / second.norm();
}

Eigen::ArrayXd increment(double from, double to) {
  const Schedule schedule = Schedule::ve();
  const detail::BrownianStretch stretch(
      {schedule.at_ratio(std::exp(-from)), schedule.at_ratio(std::exp(-to))}, 0, 1);
  Eigen::ArrayXd values(20000);
  Eigen::ArrayXd room(20000);
  stretch.increment<double>(3, 0, {values.data(), values.size()}, room.data());
  return values;
}

TEST_CASE("Increments of the Brownian path are unit normal, independent, and add up") {
  for (const auto& [a, b, c] : {std::array{-0.3, 0.0, 0.6}, {1.234, 1.25, 1.9}, {-4.0, -3.2, -3.19}}) {
    const Eigen::ArrayXd first = increment(a, b);
    const Eigen::ArrayXd second = increment(b, c);
    CHECK(std::abs(first.square().mean() - 1) < 0.04);
    CHECK(std::abs((first * second).mean()) < 0.03);
    const Eigen::ArrayXd sum = (std::sqrt(b - a) * first + std::sqrt(c - b) * second) / std::sqrt(c - a);
    CHECK((sum - increment(a, c)).abs().maxCoeff() < 0.01);
  }
}

TEST_CASE("With Brownian noise, a seed gives one sample at any number of steps") {
  const Mixture<float> plane = testing::example_mixture<float>("plane");
  for (const Schedule& schedule : {Schedule::discrete(), Schedule::flow()}) {
    for (const char* solver : {"ddpm", "dpmpp-2m-sde"}) {
      const auto run = [&](int steps, bool brownian) {
        return sample(plane.model(schedule), testing::sampler(solver, steps, schedule),
                      {.count = 400, .brownian = brownian})
            .samples;
      };
      CAPTURE(solver, schedule.last_time);
      CHECK(correlation(run(60, false), run(150, false)) < 0.6);
      CHECK(correlation(run(60, true), run(150, true)) > 0.9);
    }
  }
}

TEST_CASE("Brownian noise leaves the distribution as it is, and a sample free of its batch") {
  const Model<float> model = testing::normal({50}, 0.7);
  for (const char* solver : {"ddpm", "predictor-corrector"}) {
    const Sampler sampler = testing::sampler(solver, 12);
    const Batch<float> x = sample(model, sampler, {.count = 800, .brownian = true}).samples;
    CHECK(std::abs(x.norm() / sample(model, sampler, {.count = 800}).samples.norm() - 1) < 0.02);
    CHECK(sample(model, sampler, {.count = 1, .first = 777, .brownian = true}).samples.isApprox(x.row(777)));
  }
  const NoiseSource<float> own = [](View<float> out, int /*step*/) { out.setZero(); };
  CHECK_REFUSED(sample(model, testing::sampler("ddpm", 2), {.count = 1, .noise = own, .brownian = true}),
                "not both");
}

}  // namespace brownian_tests
