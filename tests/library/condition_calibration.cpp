#include "chardiff/calibrate/calibrate.hpp"
#include "chardiff/condition/classifier_free.hpp"
#include "support/posterior.hpp"
#include "support/quality.hpp"

namespace condition_calibration {

using namespace chardiff;

/// A mixture whose component k belongs to class k mod 2.
struct Classes {
  Mixture<float> all;

  [[nodiscard]] Mixture<float> only(std::size_t label) const {
    std::vector<Component> components;
    for (std::size_t k = label; k < all.components().size(); k += 2)
      components.push_back(all.components()[k]);
    return Mixture<float>(components);
  }

  [[nodiscard]] Model<float> given(std::size_t label) const {
    const Model<float> model = only(label).model();
    return Model<float>::wrap(
        detail::conditioned(model.options(), text("class ", label)),
        [model](auto x, const Query& query, auto& out) { model.denoise(x, query, out); });
  }

  [[nodiscard]] double share_in(std::size_t label, const Batch<float>& x) const {
    return (only(label).log_density(x).array() > only(1 - label).log_density(x).array())
        .cast<double>()
        .mean();
  }
};

TEST_CASE("Calibration at 5 calls nears a class's long run, and stays in the class", "[quality]") {
  const std::string name = GENERATE("plane", "d32");
  const Classes classes{testing::example_mixture<float>(name)};
  const Model<float> model = classes.given(0);
  const Sketch<float> sketch = sketch_model(model);
  const Batch<float> slow =
      sample(model, testing::sampler("dpmpp-2m", 40), {.count = 16384, .seed = 1}).samples;
  for (const char* solver : name == "plane" ? std::vector{"ddim", "unipc-2"} : std::vector{"unipc-2"}) {
    const Sampler quick = testing::sampler(solver, 5);
    const Batch<float> plain = sample(model, quick, {.count = 16384, .seed = 2}).samples;
    RunOutline outline(5);
    outline.solver = quick.solver;
    const Result<float> calibrated =
        sample(model, calibrate(model, outline, sketch), {.count = 16384, .seed = 2});
    const double before = sliced_wasserstein(plain, slow, 32);
    const double after = sliced_wasserstein(calibrated.samples, slow, 32);
    const double kept_before = classes.share_in(0, plain);
    const double kept_after = classes.share_in(0, calibrated.samples);
    CAPTURE(name, solver, before, after, kept_before, kept_after);
    CHECK(calibrated.model_calls == 5);
    CHECK(after < 0.5 * before);
    CHECK(kept_after >= std::max(0.95, kept_before - 0.001));
  }
}

TEST_CASE("A mix of classes starts from noise, so that each sample keeps its own class") {
  const Classes classes{testing::example_mixture<float>("plane")};
  const std::array models{classes.given(0), classes.given(1)};
  const auto by_parity = [&](ConstView<float> x, const Query& query) {
    Batch<float> clean = models[0].denoise(x, query);
    const Batch<float> other = models[1].denoise(x, query);
    for (Index i = 0; i < x.rows(); ++i) {
      if (query.condition(query.first + i) % 2 == 1) clean.row(i) = other.row(i);
    }
    return clean;
  };
  const Model<float> mix(by_parity, {.shape = {2}, .predicts = Prediction::clean, .conditions = 2});
  const auto calibration =
      calibrate(mix, 5, make_sketch(sample(mix, testing::sampler("unipc-3", 20), {.count = 8192}).samples),
                {.count = 4096});
  CHECK(!calibration.clusters);
  const Batch<float> x = sample(mix, calibration, {.count = 2000}).samples;
  CHECK(classes.share_in(0, x(Eigen::seq(0, 1999, 2), Eigen::seq(0, 1))) > 0.9);
}

TEST_CASE("A sketch of the whole data is refused under any condition") {
  const Classes classes{testing::example_mixture<float>("plane")};
  const Model<float> prior = classes.all.model();
  const Sketch<float> whole = make_sketch(classes.all.draw(512), {2});
  const Observation<float> observation(Dense<float>(Batch<float>{{1, 0}}), Batch<float>{{0}}, 0.1);
  CHECK_REFUSED(calibrate(classes.given(0), 5, whole),
                "the sketch has no condition but the model has 'class 0'");
  CHECK_REFUSED(calibrate(posterior(prior, observation, {.pilot = 0}), 5, whole),
                "the model has 'observation");
  CHECK_REFUSED(calibrate(classifier_free(branches(classes.only(0).model(), prior), {.scale = 2}), 5, whole),
                "classifier-free");
}

}  // namespace condition_calibration
