#include "chardiff/calibrate/calibrate.hpp"
#include "support/quality.hpp"

// Each of these makes an unguarded projection worse than the plain solver.
namespace hard_target_tests {

using namespace chardiff;
using testing::round_mode;
using testing::sampler;

/// Two modes in the first two of six coordinates. The others all but never leave `value`.
std::vector<Component> constant_coordinates(double value, double thickness) {
  std::vector<Component> modes;
  for (const double side : {-1.0, 1.0}) {
    Eigen::VectorXd mean = Eigen::VectorXd::Constant(6, value);
    mean.head(2) << side, side / 2;
    modes.push_back(round_mode(3 + side, mean, thickness));
    modes.back().covariance.diagonal().head(2) << 0.05, 0.1;
  }
  return modes;
}

std::vector<Component> sparse_bits() {
  std::vector<Component> modes;
  for (int bits = 0; bits < 16; ++bits) {
    const Eigen::VectorXd mean = Eigen::VectorXd::NullaryExpr(4, [&](Index j) { return (bits >> j) & 1; });
    modes.push_back(round_mode(std::pow(0.05 / 0.95, mean.sum()), mean, 0.01));
  }
  return modes;
}

void check(const std::vector<Component>& components, const Sampler& run, Index sketched = 20000,
           Index count = 4096) {
  const testing::Target target(components);
  const Model<float> model = target.mixture.model(run.grid.schedule);
  CAPTURE(run.solver, run.grid.steps(), sketched, count);
  const auto calibrated = [&](std::uint64_t seed) {
    const auto calibration = calibrate(model, run, make_sketch(target.mixture.draw(sketched, seed + 1)),
                                       {.count = count, .seed = seed});
    return sample(model, calibration, {.count = 4096, .seed = seed}).samples;
  };
  target.compare_with(run, calibrated, 3).check_not_worse();
}

TEST_CASE("Calibration keeps samples on narrow modes", "[quality]") {
  for (const int steps : {5, 10}) check(testing::ring(), sampler("ddim", steps));
  check(sparse_bits(), sampler("ddim", 5));
  check(sparse_bits(), sampler("unipc-3", 10));
}

TEST_CASE("Calibration keeps thin data thin", "[quality]") {
  for (const int steps : {2, 5, 10}) {
    check(testing::thin_plane(), sampler("ddim", steps));
    check(constant_coordinates(0.3, 1e-4), sampler("ddim", steps));
  }
  check(constant_coordinates(50, 1e-3), sampler("ddim", 5));
}

TEST_CASE("Calibration does not harm a converged sampler, however small the sketch", "[quality]") {
  for (const Index sketched : {100, 500, 20000}) {
    check(testing::example_mixture<float>("plane").components(), sampler("dpmpp-2m", 30), sketched);
  }
  for (const Index sketched : {100, 500}) check(sparse_bits(), sampler("dpmpp-2m", 30), sketched, 1024);
}

TEST_CASE("Calibration on a small batch does not fling heavy tails about", "[quality]") {
  const Eigen::VectorXd zero = Eigen::VectorXd::Zero(4);
  for (const Index count : {256, 1024}) {
    for (const char* solver : {"ddim", "unipc-3"})
      check({round_mode(0.98, zero, 0.2), round_mode(0.02, zero, 5)}, sampler(solver, 10), 20000, count);
  }
}

TEST_CASE("Calibration does not overshoot a rare narrow mode", "[quality]") {
  check({round_mode(0.995, Eigen::Vector2d(0, 0), 0.5), round_mode(0.005, Eigen::Vector2d(3, 1), 0.02)},
        sampler("ddim", 5));
}

TEST_CASE("Calibration of UniPC-3 from pure noise is finite and no worse", "[quality]") {
  check(testing::example_mixture<float>("plane").components(), sampler("unipc-3", 5, Schedule::flow()));
}

}  // namespace hard_target_tests
