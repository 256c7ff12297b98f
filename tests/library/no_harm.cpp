#include <algorithm>

#include "chardiff/io/calibration.hpp"
#include "support/fields.hpp"
#include "support/quality.hpp"
#include "support/sweep.hpp"

// Calibration's promise: no worse than the plain samplers, by either measure, and a report that says why.
namespace no_harm_tests {

using namespace chardiff;
using testing::Bits;

Sampler trailing(int steps) {
  return {Ddim{}, make_grid(Schedule::discrete(), {.steps = steps, .spacing = Spacing::trailing})};
}

double deviation(const Batch<float>& x) { return x.norm() / std::sqrt(x.size()); }

const Judged& winner(const Validation& report) {
  return *std::find_if(report.candidates.begin(), report.candidates.end(),
                       [](const Judged& each) { return each.outcome.starts_with("kept"); });
}

TEST_CASE("On random targets, shapes, schedules and steps it does no harm, and mostly gains", "[quality]") {
  int improvable = 0;
  int improved = 0;
  for (std::uint32_t seed = 1000; seed < 1016; ++seed) {
    testing::sweep::Case setting(seed);
    if (setting.outline.solver || setting.sketched > 0) setting.count = 1024;  // To be quick.
    const testing::sweep::Outcome outcome = testing::sweep::run(setting, 2048);
    CAPTURE(seed, setting.name, outcome.report);
    CHECK(outcome.w2_ratio() <= 1.05);
    CHECK(outcome.per_sample_ratio() <= 1.05);
    if (outcome.plain.w2 < 3 * outcome.floor) continue;
    ++improvable;
    improved += outcome.ours.w2 < 0.7 * outcome.plain.w2 ? 1 : 0;
  }
  CHECK(2 * improved > improvable);
}

TEST_CASE("Bits stay bits", "[quality]") {
  const Bits bits{{1, 16, 16}, 0.1};
  const Model<float> model = bits.model();
  const Sketch<float> sketch = make_sketch(bits.draw(10000, 1), bits.shape);
  const RunOutline named = testing::sampler("ddim", 10);
  const auto off_share = [&](const Calibration<float>& calibration) {
    return Bits::off_share(sample(model, calibration, {.count = 2048, .seed = 2}).samples);
  };
  CHECK(off_share(calibrate(model, 10, sketch)) == 0);
  CHECK(off_share(calibrate(model, named, sketch)) == 0);
  // A few hundred long runs cannot show a fault that is rarer than this.
  CHECK(off_share(calibrate(model, 10)) < 0.01);
}

TEST_CASE("Sparse bits gain on the default sampler, and the report is against that", "[quality]") {
  const Bits bits{{1, 32, 32}, 0.02};
  const Model<float> model = bits.model();
  const Batch<float> truth = bits.draw(4096, 3);
  const Batch<float> plain = sample(model, default_sampler(model.options(), 5), {.count = 2048}).samples;
  const Sketch<float> sketch = make_sketch(bits.draw(4000, 1), bits.shape);
  for (const RunOutline& outline : {RunOutline(5), RunOutline(trailing(5))}) {
    const auto calibration = calibrate(model, outline, sketch, {.count = 1024});
    const Batch<float> x = sample(model, calibration, {.count = 2048}).samples;
    CAPTURE(calibration.validation);
    CHECK(sliced_wasserstein(x, truth) < (outline.solver ? 1.001 : 0.5) * sliced_wasserstein(plain, truth));
    CHECK(Bits::off_share(x) <= Bits::off_share(plain));
    CHECK(calibration.validation.before.sliced_w2 < 1.1 * sliced_wasserstein(plain, truth));
  }
}

TEST_CASE("A good last map is kept", "[quality]") {
  for (const auto& [shape, wanted] : {std::pair{Shape{4, 8, 8}, 0.5F}, {Shape{16, 7}, 0.05F}}) {
    const Model<float> model = testing::normal(shape, wanted);
    const Sketch<float> sketch =
        make_sketch(Batch<float>(wanted * Noise{1}.batch<float>(4000, shape.dimension())), shape);
    for (const auto& calibration : {calibrate(model, trailing(4), sketch), calibrate(model, trailing(4))}) {
      CAPTURE(shape, calibration.validation);
      CHECK(calibration.validation.kept == Verdict::whole);
      CHECK(std::abs(deviation(sample(model, calibration, {.count = 512}).samples) / wanted - 1) < 0.03);
    }
  }
}

TEST_CASE("A named solver that loses to the default gives way, unless it must stay") {
  const Bits bits{{4}, 0.2};
  const Model<float> model = bits.model();
  // It stops so soon that no map could sharpen what it leaves.
  const Sampler named{Ddim{}, Grid::from_ratios(model.schedule(), {150, 120, 90, 70, 50, 40, 0})};
  const auto replaced = calibrate(model, named, {.count = 1024});
  CAPTURE(replaced.validation);
  REQUIRE(replaced.replaced);
  CHECK(!replaced.has_maps());
  const Judged& loser = replaced.validation.candidates[0];
  CHECK(loser.name == "ddim, as named");
  CHECK(loser.outcome == "rejected: its sliced W2 is higher than that of unipc-2, the default");
  CHECK(loser.score.sliced_w2 > 2 * winner(replaced.validation).score.sliced_w2);
  CHECK(replaced.validation.plain == "unipc-2, the default");

  const testing::TemporaryFolder folder;
  io::write_calibration(folder / "file", replaced);
  const auto read = io::read_calibration<double>(folder / "file");
  CHECK(text(read.validation) == text(replaced.validation));
  CHECK_NOTHROW(read.require_sampler(named));
  CHECK_REFUSED(read.require_sampler({Heun{}, named.grid}), "it replaced the sampler that was named");

  const auto kept = calibrate(model, named, {.count = 1024, .replace = false});
  CHECK((kept.sampler.solver == named.solver && kept.sampler.grid == named.grid));
}

TEST_CASE("A run that stops just short of clean data gets its texture maps, and one that stops early none",
          "[quality]") {
  const Shape shape{1, 10, 10};
  const Model<float> model = testing::two_tones<float>({.shape = shape});
  const Batch<float> data = sample(model, testing::sampler("unipc-3", 30), {.count = 4000}).samples;
  for (const double end : {0.029, 0.5}) {
    Sketch<float> sketch = make_sketch(data, shape);
    if (end < 0.5) sketch.slices.clear();  // They would leave nothing for the texture maps to do.
    const Sampler sampler{Ddim{}, Grid::from_ratios(model.schedule(), {14, 4, 1.6, 0.7, end})};
    const auto calibration = calibrate(model, sampler, sketch, {.count = 1024, .replace = false});
    CAPTURE(end, calibration.validation);
    REQUIRE(calibration.has_maps());
    CHECK(calibration.corrections.back().texture.empty() == (end == 0.5));
    CHECK(winner(calibration.validation).name.ends_with("texture") == (end != 0.5));
    const Level level = sampler.grid.levels.back();
    const double wanted = std::hypot(level.alpha * deviation(data), level.sigma);
    CHECK(std::abs(deviation(sample(model, calibration, {.count = 512}).samples) / wanted - 1) < 0.05);
  }
}

TEST_CASE("Where the data shows that the model is off, the result beats the model's long run", "[quality]") {
  const testing::Target target(testing::example_mixture<float>("plane").components());
  const Sketch<float> sketch = make_sketch(target.mixture.draw(20000, 1));
  std::vector<Component> uneven = target.mixture.components();
  std::vector<Component> shifted = uneven;
  for (std::size_t k = 0; k < uneven.size(); k += 2) uneven[k].weight *= 6;
  for (Component& mode : shifted) mode.mean.array() += 0.08;
  for (const auto& components : {uneven, shifted}) {
    const Model<float> model = Mixture<float>(components).model();
    const double long_run =
        target.distance(sample(model, testing::sampler("unipc-3", 40), {.count = 8192}).samples);
    const auto calibration = calibrate(model, 5, sketch, {.count = 8192});
    CAPTURE(calibration.validation);
    CHECK(target.distance(sample(model, calibration, {.count = 8192}).samples) < 0.65 * long_run);
  }
}

}  // namespace no_harm_tests
