#include "chardiff/io/calibration.hpp"
#include "chardiff/io/memory.hpp"
#include "support/fields.hpp"
#include "support/quality.hpp"

// Calibration when the data is not the model's, the model is not the calibration's, or the run fails.
namespace mistake_tests {

using namespace chardiff;

TEST_CASE("Data that the model does not make is refused, with both ranges") {
  for (const char* name : {"plane", "d32"}) {
    INFO(name);
    const Mixture<float> mixture = testing::example_mixture<float>(name);
    const Batch<float> data = mixture.draw(4000, 1);
    const auto fit = [&](const Batch<float>& rows, const Model<float>& model) {
      return calibrate(model, 3, make_sketch(rows), {.count = 2048});
    };
    Batch<float> swapped = data;
    swapped.col(0).swap(swapped.col(1));
    CHECK_REFUSED(fit(swapped, mixture.model()), "this model does not make this data");
    CHECK_REFUSED(fit(100 * data, mixture.model()), "the data's values run from -1");
    CHECK_REFUSED(fit(data / 100, mixture.model()), " and the model's from -1.");

    const Schedule flow = Schedule::flow();
    const auto backwards = [&, inner = mixture.model(flow)](ConstView<float> x,
                                                            const Level& level) -> Batch<float> {
      const Level other = flow.at_time(std::max(1e-3, 1 - level.time));
      return (x - inner.denoise(x, other)) / static_cast<float>(other.sigma);
    };
    CHECK_REFUSED(fit(data, {backwards, {{data.cols()}, Prediction::flow, flow}}), "does not make this data");
  }
}

/// A mixture's model with no id, whose answers are rounded to this many bits, and which counts its rows.
Model<float> anonymous(const std::vector<Component>& components, Index& rows, int bits = 24) {
  return {[&rows, bits, inner = Mixture<float>(components).model()](ConstView<float> x,
                                                                    const Level& level) -> Batch<float> {
            rows += x.rows();
            return inner.denoise(x, level).unaryExpr([=](float value) {
              int power = 0;
              const float fraction = std::frexp(value, &power);
              return std::ldexp(std::round(std::ldexp(fraction, bits)), power - bits);
            });
          },
          {{components[0].mean.size()}, Prediction::clean}};
}

TEST_CASE("A model with no id is known by its answers, in any precision, and is asked once") {
  const std::vector<Component> modes = testing::example_mixture<float>("plane").components();
  std::vector<Component> others = modes;
  others[0].weight *= 5;
  others[1].mean *= 0.5;
  Index rows = 0;
  const Model<float> model = anonymous(modes, rows);
  const testing::TemporaryFolder folder;
  for (const RunOutline& outline : {RunOutline(3), RunOutline(testing::sampler("ddim", 3))}) {
    io::write_calibration(folder / "file", calibrate(model, outline, {.count = outline.solver ? 1024 : 32}));
    const auto calibration = io::read_calibration<float>(folder / "file");
    CHECK_REFUSED(sample(anonymous(others, rows), calibration, {.count = 1}), "for another model");
    const Model<float> halved = anonymous(modes, rows, 8);
    CHECK_NOTHROW(sample(halved, calibration, {.count = 1}));
    rows = 0;
    for (const Model<float>& known : {model, halved}) (void)sample(known, calibration, {.count = 1});
    CHECK(rows == 6);
  }
}

TEST_CASE("A calibration that fails at its last call keeps its long runs, for the same model alone") {
  const RunOutline outline = GENERATE(RunOutline(3), RunOutline(testing::sampler("ddim", 3)));
  const bool on_disk = GENERATE(false, true);
  const CalibrateOptions options{.count = outline.solver ? 256 : 32};
  const testing::TemporaryFolder folder;
  Index rows = 0;
  Index spoilt = -1;
  double deviation = 0.5;
  const Model<float> plain(
      [&](ConstView<float> x, const Level& level) -> Batch<float> {
        rows += x.rows();
        return testing::normal({2, 3}, deviation).denoise(x, level) * (rows == spoilt ? NAN : 1.0F);
      },
      {{2, 3}, Prediction::clean, Schedule::discrete(), "named"});
  // On disk, each try is as if in a new process.
  const auto model = [&] {
    return on_disk ? plain.with_memory(std::make_shared<io::FolderMemory<float>>(folder / "runs")) : plain;
  };
  const auto samples = [&](const Calibration<float>& calibration) {
    return sample(plain, calibration, {.count = 4}).samples;
  };
  const auto whole = calibrate(model(), outline, options);
  const auto fail_once = [&] {
    spoilt = rows + whole.model_evaluations;
    CHECK_REFUSED(calibrate(model(), outline, options), "not finite");
    spoilt = -1;
  };

  fail_once();
  const auto resumed = calibrate(model(), outline, options);
  CHECK(resumed.model_evaluations == whole.model_evaluations - (outline.solver ? 2 * 256 * 32 : 32 * 23));
  CHECK(samples(resumed) == samples(whole));
  CHECK(!exists(folder / "runs"));

  fail_once();
  deviation = 0.7;
  const Batch<float> after_failure = samples(calibrate(model(), outline, options));
  CHECK(after_failure == samples(calibrate(model(), outline, options)));
}

TEST_CASE("A lasting folder serves another step count, unless a single prompt has changed") {
  const testing::TemporaryFolder folder;
  const auto model = [&](Index odd_prompt, bool cached) {
    const Model<float> plain = testing::elementwise<float>(
        {.shape = {2, 4}, .conditions = 32}, [=](double y, double ratio, Index sample, Index j) {
          const double mean = testing::prompt_mean(sample % 32 == odd_prompt ? 99 : sample % 32, j);
          return mean + 0.09 / (0.09 + ratio * ratio) * (y - mean);
        });
    return cached ? plain.with_memory(std::make_shared<io::FolderMemory<float>>(folder / "runs", true))
                  : plain;
  };
  const auto saved = [&](Index odd_prompt, int steps) {
    const auto cached = calibrate(model(odd_prompt, true), steps, {.count = 32});
    const auto anew = calibrate(model(odd_prompt, false), steps, {.count = 32});
    CHECK(cached.sampler.solver == anew.sampler.solver);
    return anew.model_evaluations - cached.model_evaluations;
  };
  CHECK(saved(-1, 3) == 0);
  CHECK(saved(-1, 4) == 32 * 23);
  for (const Index prompt : {0, 1, 2}) CHECK(saved(prompt, 4) == 0);
}

TEST_CASE("A reporter can stop a calibration before any model call, and between any two maps") {
  const Shape shape{1, 10, 10};
  const Model<float> inner = testing::two_tones<float>({.shape = shape, .predicts = Prediction::clean});
  Sketch<float> sketch =
      make_sketch(sample(inner, testing::sampler("unipc-3", 12), {.count = 1024}).samples, shape);
  sketch.slices.resize(1);  // So that the texture maps have work to do.
  int reports = 0;
  int unannounced = 0;
  int most = 0;
  const Model<float> model(
      [&](ConstView<float> x, const Level& level) {
        unannounced += reports == 0 ? 1 : 0;
        most = std::max(most, std::exchange(reports, 0));
        return inner.denoise(x, level);
      },
      inner.options());
  const auto reporter = [&](std::string_view /*stage*/, double share) { reports += share < 1 ? 1 : 0; };
  (void)calibrate(model, testing::sampler("ddim", 3), sketch, {.count = 256, .reporter = reporter});
  CHECK(unannounced == 0);
  CHECK(most > std::ssize(sketch.slices) + 4);
}

}  // namespace mistake_tests
