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

TEST_CASE("On random targets, shapes, schedules and steps it does no harm, and mostly gains", "[quality]") {
  int improvable = 0;
  int improved = 0;
  for (std::uint32_t seed = 1000; seed < 1016; ++seed) {
    testing::sweep::Case setting(seed);
    if (setting.sketched > 0) setting.count = 1024;  // To be quick.
    const testing::sweep::Outcome outcome = testing::sweep::run(setting, 2048);
    CAPTURE(seed, setting.name, outcome.report);
    CHECK(outcome.w2_ratio() <= 1.05);
    // Against long runs, the few samples that end in another mode decide the mean, and rounding picks them.
    CHECK(outcome.per_sample_ratio() <= (outcome.report.after.error > 0 ? 1.2 : 1.05));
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
  CHECK(off_share(calibrate(model, named, sketch)) < detail::tuning::rare);
  // A few hundred long runs cannot show a fault that is rarer than this.
  CHECK(off_share(calibrate(model, 10)) < 0.01);
}

TEST_CASE("Sparse bits gain on the plain sampler, and the report is against that", "[quality]") {
  const Bits bits{{1, 32, 32}, 0.02};
  const Model<float> model = bits.model();
  const Batch<float> truth = bits.draw(4096, 3);
  const Sketch<float> sketch = make_sketch(bits.draw(4000, 1), bits.shape);
  for (const RunOutline& outline : {RunOutline(5), RunOutline(trailing(5))}) {
    const Batch<float> plain =
        sample(model, detail::plain_sampler(model.options(), outline), {.count = 2048}).samples;
    const auto calibration = calibrate(model, outline, sketch, {.count = 1024});
    const Batch<float> x = sample(model, calibration, {.count = 2048}).samples;
    CAPTURE(calibration.validation);
    CHECK(sliced_wasserstein(x, truth) < (outline.solver ? 1.001 : 0.6) * sliced_wasserstein(plain, truth));
    CHECK(Bits::off_share(x) <= Bits::off_share(plain));
    CHECK(calibration.validation.before.sliced_w2 < 1.1 * sliced_wasserstein(plain, truth));
  }
}

TEST_CASE("A good last map is kept", "[quality]") {
  for (const auto& [shape, wanted] : {std::pair{Shape{4, 8, 8}, 0.5F}, {Shape{16, 7}, 0.05F}}) {
    const Model<float> model = testing::normal(shape, wanted);
    const Sketch<float> sketch =
        make_sketch(Batch<float>(wanted * Noise{1}.batch<float>(4000, shape.dimension())), shape);
    for (const auto& calibration :
         {calibrate(model, trailing(4), sketch), calibrate(model, trailing(4), sketch_model(model))}) {
      CAPTURE(shape, calibration.validation);
      CHECK(calibration.validation.kept == Verdict::whole);
      CHECK(std::abs(deviation(sample(model, calibration, {.count = 512}).samples) / wanted - 1) < 0.03);
    }
  }
}

TEST_CASE("A named solver is kept, and without a sketch only its levels are chosen") {
  const Model<float> model = testing::two({{2, 6, 6}});
  RunOutline outline(4);
  outline.solver = make_solver("dpmpp-2m");
  const auto placed = calibrate(model, outline, {.count = 32});
  CHECK(placed.sampler.solver == *outline.solver);
  CHECK(testing::Truth(model).ratio(placed, default_sampler(model.options(), 4, *outline.solver)) < 0.9);

  const testing::TemporaryFolder folder;
  io::write_calibration(folder / "file", calibrate(model, trailing(4)));
  const auto named = io::read_calibration<float>(folder / "file");
  CHECK_NOTHROW(named.require_sampler(trailing(4)));
  CHECK(named.model_evaluations == 0);
  CHECK(text(named.validation).contains("sketch_model"));
}

TEST_CASE("A fit that is no better gives way to the plain sampler, and the report says so") {
  // Once the fit is over, the model becomes another.
  bool changed = false;
  const Model<float> model = testing::elementwise<float>({{2, 6, 6}}, [&](double y, double ratio, auto...) {
    return testing::two_modes(y, ratio, 0, changed ? 0.1 : 0.6, 0.3);
  });
  const auto reporter = [&](std::string_view stage, double /*share*/) { changed = stage == "checking"; };
  const auto calibration = calibrate(model, 8, {.count = 16, .reporter = reporter});
  CHECK(calibration.validation.kept == Verdict::plain);
  CHECK_NOTHROW(calibration.require_sampler(default_sampler(model.options(), 8)));
  CHECK(calibration.validation.candidates.at(1).outcome == "rejected: it ends no nearer the long runs");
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
    const auto calibration = calibrate(model, sampler, sketch, {.count = 1024});
    CAPTURE(end, calibration.validation);
    REQUIRE(calibration.has_maps());
    CHECK(calibration.corrections.back().texture.empty() == (end == 0.5));
    CHECK(calibration.validation.candidates.back().name.ends_with("texture") == (end != 0.5));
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
