#include "chardiff/calibrate/calibrate.hpp"
#include "support/quality.hpp"

// Each of these makes an unguarded projection worse than the plain solver. Doing nothing fails too, wherever
// there is something to gain.
namespace hard_target_tests {

using namespace chardiff;
using testing::sampler;

/// The result must be no worse than the plain run, and its sliced W2 or its share off at most `most` times as
/// high.
void check(const std::vector<Component>& components, const Sampler& run, double most, Index sketched = 20000,
           Index count = 4096, double more_off = 3e-4) {
  const testing::Target target(components);
  const Model<float> model = target.mixture.model(run.grid.schedule);
  CAPTURE(run.solver, run.grid.steps(), sketched, count);
  const auto calibrated = [&](std::uint64_t seed) {
    const auto calibration = calibrate(model, run, make_sketch(target.mixture.draw(sketched, seed + 1)),
                                       {.count = count, .seed = seed});
    // With fewer, exact draws of narrow modes score as badly as a plain run.
    return sample(model, calibration, {.count = 16384, .seed = seed}).samples;
  };
  const testing::Comparison found = target.compare_with(run, calibrated, 3);
  found.check_not_worse(more_off);
  CHECK(std::min(found.ratio, found.plain_off > 0.01 ? found.guided_off / found.plain_off : 2) <= most);
}

constexpr double no_worse = 1.05;

TEST_CASE("Calibration gains on narrow modes, and keeps samples on them", "[quality]") {
  check(testing::ring(), sampler("ddim", 3), 0.8);
  // From here on DDIM misses the ring by less than a sketch does.
  for (const int steps : {5, 10}) check(testing::ring(), sampler("ddim", steps), no_worse);
  check(testing::sparse_bits(), sampler("ddim", 5), 0.6);
  check(testing::sparse_bits(), sampler("unipc-3", 10), no_worse);
}

TEST_CASE("Calibration gains on thin data, and keeps it thin", "[quality]") {
  for (const int steps : {2, 5, 10}) {
    check(testing::thin_plane(), sampler("ddim", steps), 0.6);
    check(testing::constant_coordinates(0.3, 1e-4), sampler("ddim", steps), 0.6);
  }
  check(testing::constant_coordinates(50, 1e-3), sampler("ddim", 5), 0.6);
}

TEST_CASE("Calibration does not harm a converged sampler, however small the sketch", "[quality]") {
  for (const Index sketched : {100, 20000})
    check(testing::example_mixture<float>("plane").components(), sampler("dpmpp-2m", 30), no_worse, sketched);
  check(testing::sparse_bits(), sampler("dpmpp-2m", 30), no_worse, 500, 1024);
}

TEST_CASE("Calibration on a small batch does not fling heavy tails about", "[quality]") {
  for (const Index count : {256, 1024}) {
    check(testing::heavy_tails(), sampler("ddim", 10), count > 256 ? 0.9 : no_worse, 20000, count);
    check(testing::heavy_tails(), sampler("unipc-3", 10), no_worse, 20000, count);
  }
}

TEST_CASE("Calibration gains beside a rare narrow mode, and does not overshoot it", "[quality]") {
  // Maps leave a few samples off here, which calibration allows.
  check(testing::rare_mode(), sampler("ddim", 5), 0.6, 20000, 4096, detail::tuning::rare);
}

TEST_CASE("Calibration of UniPC-3 from pure noise is finite, and gains", "[quality]") {
  check(testing::example_mixture<float>("plane").components(), sampler("unipc-3", 5, Schedule::flow()), 0.9);
}

}  // namespace hard_target_tests
