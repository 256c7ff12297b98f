#include <future>

#include "chardiff/calibrate/calibrate.hpp"
#include "support/quality.hpp"

namespace calibration_tests {

using namespace chardiff;
using testing::relative_error;
using testing::sampler;

struct Plane {
  testing::Target target{testing::example_mixture<float>("plane").components()};
  Model<float> model = target.mixture.model(Schedule::discrete(), "plane");
  Sketch<float> sketch = make_sketch(target.mixture.draw(20000, 1));
};

const Plane& plane() {
  static const Plane shared;
  return shared;
}

TEST_CASE("A replayed sample is the same at batch size 1 and 4096, and in concurrent runs") {
  const auto& [target, model, sketch] = plane();
  for (const RunOutline& outline : {RunOutline(sampler("ddpm", 5)), RunOutline(5)}) {
    const Calibration<float> calibration = calibrate(model, outline, sketch, {.count = 4096});
    REQUIRE((calibration.has_maps() || calibration.clusters));
    const auto run = [&, &shared = model](Index count, Index first) {
      return sample(shared, calibration, {.count = count, .seed = 3, .first = first}).samples;
    };
    const Batch<float> all = run(4096, 0);
    for (const Index k : {0, 1, 777, 4095}) CHECK(relative_error(run(1, k), all.row(k)) < 1e-4);

    std::vector<std::future<Batch<float>>> runs(3);
    for (auto& other : runs) other = std::async(std::launch::async, run, 4096, 0);
    for (auto& other : runs) CHECK(other.get() == all);
  }
}

TEST_CASE("Calibration improves every solver on every kind of schedule", "[quality]") {
  const auto& [target, unused, sketch] = plane();
  const auto check = [&, &on = target, &data = sketch](const Sampler& run) {
    const Model<float> model = on.mixture.model(run.grid.schedule);
    const auto calibration = calibrate(model, run, data, {.count = 4096});
    const double plain = on.distance(sample(model, run, {.count = 8192}).samples);
    CAPTURE(run.solver, run.grid.schedule.process, plain);
    CHECK(on.distance(sample(model, calibration, {.count = 8192}).samples) < std::max(0.5 * plain, 0.05));
  };
  for (const char* solver :
       {"euler-maruyama", "ddim", "heun", "dpmpp-2m-sde", "unipc-3", "plms", "predictor-corrector"})
    check(sampler(solver, 6));
  check({Ddim{}, make_grid(Schedule::ve(), {.steps = 6, .spacing = Spacing::karras, .sigma_min = 0.05})});
  check(sampler("ddim", 6, Schedule::flow()));
  check(sampler("unipc-2", 6, Schedule::flow()));
}

TEST_CASE("With only a number of steps, calibration comes close to exact draws", "[quality]") {
  const auto& [target, unused, sketch] = plane();
  for (const Schedule& schedule : {Schedule::discrete(), Schedule::ve(), Schedule::flow()}) {
    const Model<float> model = target.mixture.model(schedule);
    const auto result = sample(model, calibrate(model, 5, sketch, {.count = 8192}), {.count = 16384});
    CHECK(result.model_calls == 5);
    CHECK(target.distance(result.samples) < 0.028);
    CHECK(std::abs(target.mixture.log_density(result.samples).mean() -
                   target.mixture.log_density(target.truth).mean()) < 0.18);
  }
}

TEST_CASE("A sketch of the model stands in for data, and every cost is counted") {
  const auto& [target, exact, sketch] = plane();
  Index rows = 0;
  Index largest = 0;
  const Model<float> model(
      [&, &inner = exact](ConstView<float> x, const Level& level) {
        rows += x.rows();
        largest = std::max(largest, x.rows());
        return inner.denoise(x, level);
      },
      exact.options());
  const CalibrateOptions options{.count = 8192, .batch = 300};
  Index sketching = 0;
  const auto calibration =
      calibrate(model, sampler("ddim", 5), sketch_model(model, options, &sketching), options);
  CHECK(sketching + calibration.model_evaluations == rows);
  CHECK(largest == 300);
  CHECK(calibration.validation.after.chf_distance < 0.2 * calibration.validation.before.chf_distance);
  CHECK(target.distance(sample(model, calibration, {.count = 8192}).samples) < 0.06);
}

TEST_CASE("The long run has the widths of narrow modes right on every schedule", "[quality]") {
  const Mixture<float> narrow({testing::round_mode(1, Eigen::Vector2d(1, 0), 0.05)});
  for (const Schedule& schedule :
       {Schedule::discrete({.betas = Betas::cosine}), Schedule::discrete({.zero_terminal_snr = true}),
        Schedule::ve(), Schedule::flow()}) {
    const Sketch<float> sketch = sketch_model(narrow.model(schedule), {.count = 8192});
    CHECK(std::abs(std::sqrt(sketch.slices.back().variance.mean()) / 0.05 - 1) < 0.04);
  }
}

TEST_CASE("Validation keeps a calibration that only brings strays back to their modes", "[quality]") {
  const Mixture<float> ring(testing::ring());
  for (const int steps : {4, 5, 6}) {
    for (const std::uint64_t seed : {1, 2}) {
      const auto calibration =
          calibrate(ring.model(), steps, make_sketch(ring.draw(50000, seed)), {.count = 16384, .seed = seed});
      CAPTURE(steps, seed);
      CHECK(testing::share_off(ring, sample(ring.model(), calibration, {.count = 4096}).samples) < 0.01);
    }
  }
}

TEST_CASE("A solver is chosen for a grid that starts at pure noise") {
  const auto& [target, unused, sketch] = plane();
  RunOutline outline = sampler("ddim", 5, Schedule::flow());
  outline.solver.reset();
  CHECK(calibrate(target.mixture.model(Schedule::flow()), outline, sketch, {.count = 1024}).sampler.grid ==
        outline.grid);
}

TEST_CASE("Live projection corrects its own batch") {
  const auto& [target, model, sketch] = plane();
  CHECK(target.compare(sampler("ddim", 5), Projection<float>{sketch}).ratio < 0.25);
}

TEST_CASE("Fewer samples than dimensions give a sound calibration", "[quality]") {
  // Independent coordinates whose deviations fall from 2 to 0.2.
  const Eigen::Array<float, 1, Eigen::Dynamic> deviations = Eigen::ArrayXf::LinSpaced(600, 2, 0.2F);
  const auto denoise = [&](ConstView<float> x, const Level& level) -> Batch<float> {
    const auto alpha = static_cast<float>(level.alpha);
    return x.array().rowwise() *
           (alpha * deviations.square() /
            ((alpha * deviations).square() + static_cast<float>(level.sigma * level.sigma)));
  };
  for (const Shape& shape : {Shape{600}, Shape{1, 20, 30}}) {
    const Model<float> model(denoise, {.shape = shape, .predicts = Prediction::clean});
    const Batch<float> data = Noise{8}.batch<float>(400, 600).array().rowwise() * deviations;
    const auto error = [&](const Batch<float>& x) {
      return (x.array().square().colwise().mean().sqrt() / deviations - 1).matrix().norm();
    };
    const auto calibration = calibrate(model, sampler("ddim", 4), make_sketch(data, shape), {.count = 256});
    CHECK(error(sample(model, calibration, {.count = 1024}).samples) <
          0.5 * error(sample(model, sampler("ddim", 4), {.count = 1024}).samples));
  }
}

TEST_CASE("Calibration refuses what it cannot do right") {
  const auto& [target, fixed_model, fixed_sketch] = plane();
  const Model<float>& model = fixed_model;
  const Sketch<float>& sketch = fixed_sketch;
  const Mixture<float>& mixture = target.mixture;
  CHECK_REFUSED(make_sketch(mixture.draw(63)), "at least 64 samples, got 63");
  CHECK_REFUSED(make_sketch(mixture.draw(100), {3}), "shape (100, 2), expected (100, 3)");
  CHECK_REFUSED(calibrate(model, 5, sketch, {.count = 255}), "at least 256 samples, got 255");
  CHECK_REFUSED(calibrate(testing::example_mixture<float>("d32").model(), 5, sketch),
                "shape (2), but the model's have shape (32)");
  CHECK_REFUSED(sample(model, sampler("ddim", 5), {.count = 255, .guide = Projection<float>{sketch}}),
                "calibrate on a larger batch");

  const auto calibration = calibrate(model, sampler("ddim", 5), sketch, {.count = 256, .validate = false});
  CHECK_REFUSED(sample(mixture.model(Schedule::discrete(), "other"), calibration, {.count = 1}),
                "another model: 'plane', not 'other'");
  CHECK_REFUSED(sample(mixture.model(Schedule::flow(), "plane"), calibration, {.count = 1}),
                "another schedule");
  CHECK_REFUSED(sample(clipped(model), calibration, {.count = 1}), "another clipping");
  CHECK_REFUSED(calibration.require_sampler(sampler("ddpm", 5)), "another solver");
  CHECK_REFUSED(calibration.require_sampler(sampler("ddim", 6)), "5 steps, not 6");
  CHECK_REFUSED(calibration.require_sampler(
                    {Ddim{}, make_grid(model.schedule(), {.steps = 5, .spacing = Spacing::karras})}),
                "position 1");
  Batch<float> x = Batch<float>::Zero(1, 2);
  CHECK_REFUSED(calibration.apply(x, 5), "step 5 is outside");
}

}  // namespace calibration_tests
