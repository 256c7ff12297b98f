#include "chardiff/condition/classifier_free.hpp"
#include "chardiff/io/calibration.hpp"
#include "support/fields.hpp"
#include "support/quality.hpp"

// Calibration when the data is not the model's, or the model is not the calibration's.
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
    CHECK_REFUSED(fit(2 * data, mixture.model()), "this model does not make this data");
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

TEST_CASE("A model with no id is known by its answers, in any precision") {
  const std::vector<Component> modes = testing::example_mixture<float>("plane").components();
  std::vector<Component> others = modes;
  others[0].weight *= 5;
  others[1].mean *= 0.5;
  Index rows = 0;
  const Model<float> model = anonymous(modes, rows);
  const testing::TemporaryFolder folder;
  const CalibrateOptions options{.count = 256};
  for (const auto& made :
       {calibrate(model, 3, {.count = 32}), calibrate(model, 3, sketch_model(model, options), options)}) {
    io::write_calibration(folder / "file", made);
    const auto calibration = io::read_calibration<float>(folder / "file");
    CHECK_REFUSED(sample(anonymous(others, rows), calibration, {.count = 1}), "for another model");
    CHECK_NOTHROW(sample(anonymous(modes, rows, 8), calibration, {.count = 1}));
  }
}

TEST_CASE(
    "A model whose weights change in place is refused, or else served no worse than by the plain sampler") {
  std::array weights{0.0, 0.6, 0.3};
  for (const Index conditions : {0, 16}) {
    const Model<float> model = testing::elementwise<float>(
        {.shape = {2, 6, 6}, .conditions = conditions},
        [&](double y, double ratio, Index sample, Index /*j*/) {
          const double prompt = conditions > 0 ? 0.3 * testing::prompt_mean(sample % conditions, 0) : 0;
          return testing::two_modes(y, ratio, weights[0] + prompt, weights[1], weights[2]);
        });
    weights = {0, 0.6, 0.3};
    const auto calibration = calibrate(model, 5, {.count = 64});
    const Sampler plain = default_sampler(model.options(), 5);
    CHECK(testing::Truth(model).ratio(calibration, plain) < 0.3);
    for (const auto other : {std::array{0.0, 0.0, 0.67},
                             {0, 0.2, 0.1},
                             {0, 1.5, 0.3},
                             {0.5, 0.6, 0.1},
                             {0, 0, 2},
                             {0, 0.45, 0.4},
                             {1, 0.3, 0.3}}) {
      weights = other;
      CAPTURE(conditions, weights);
      if (conditions == 0) {
        CHECK_REFUSED(sample(model, calibration, {.count = 1}), "for another model");
      } else {
        CHECK(testing::Truth(model).ratio(calibration, plain) <= 1);
      }
    }
  }
}

TEST_CASE("What the conditions did not span is served no worse than by the plain sampler") {
  const auto given = [](std::vector<double> means, const Schedule& schedule) {
    return testing::elementwise<float>({.shape = {2, 6, 6},
                                        .predicts = Prediction::clean,
                                        .schedule = schedule,
                                        .conditions = std::ssize(means)},
                                       [=](double y, double ratio, Index sample, Index /*j*/) {
                                         return testing::two_modes(y, ratio, means[sample % means.size()],
                                                                   0.6, 0.3);
                                       });
  };
  for (const Schedule& schedule : {Schedule::discrete(), Schedule::flow()}) {
    for (const auto& seen : {std::vector{0.0}, {0, 0.1}}) {
      const auto calibration = calibrate(given(seen, schedule), 5, {.count = 64});
      for (const double mean : {0.02, 0.1, 0.2, 0.3, 0.5, 1.0, -3.0}) {
        const Model<float> model = given({mean}, schedule);
        CAPTURE(schedule.process, seen, mean);
        CHECK(testing::Truth(model).ratio(calibration, default_sampler(model.options(), 5)) <= 1);
      }
    }
  }
}

TEST_CASE("One solver serves other sizes and other guidance") {
  const auto guided = [](const Shape& shape, double scale) {
    const ModelOptions options{.shape = shape, .predicts = Prediction::clean, .conditions = 100};
    const auto branch = [&](double share) {
      return testing::elementwise<float>(options, [=](double y, double ratio, Index sample, Index /*j*/) {
        return testing::two_modes(y, ratio, share * testing::prompt_mean(sample % 100, 0), 0.6, 0.3);
      });
    };
    return classifier_free(branches(branch(0.1), branch(0)), {.scale = scale});
  };
  const auto calibration = calibrate(guided({2, 6, 6}, 4), 5, {.count = 128, .any_size = true});
  for (const auto& [shape, scale] :
       {std::pair{Shape{2, 4, 9}, 4}, {Shape{2, 14, 12}, 2}, {Shape{2, 3, 3}, 8}}) {
    const Model<float> model = guided(shape, scale);
    CAPTURE(shape);
    CHECK(testing::Truth(model).ratio(calibration, default_sampler(model.options(), 5)) < 0.7);
  }
  CHECK_REFUSED(sample(guided({3, 6, 6}, 4), calibration, {.count = 1}), "another shape");
}

TEST_CASE("A table gives no weight to the rounding of its mean, which another size or machine would change") {
  const auto calibration =
      calibrate(testing::two({.shape = {2, 8, 8}}, 0.3), 2, {.count = 8, .any_size = true});
  REQUIRE(calibration.sampler.solver.table() != nullptr);
  for (const detail::FittedRow& row : calibration.sampler.solver.table()->rows) {
    for (const double weight : row.weights) CHECK(std::abs(weight) < 1000);
  }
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
