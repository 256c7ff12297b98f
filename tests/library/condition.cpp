#include "chardiff/condition/classifier_free.hpp"
#include "chardiff/condition/steering.hpp"
#include "support/quality.hpp"

namespace condition {

using namespace chardiff;
using testing::relative_error;

const Level level = Schedule::discrete().at_ratio(0.8);

Model<double> gaussian(double mean, double deviation, const std::string& id = {}) {
  return Mixture<double>({testing::round_mode(1, Eigen::Vector3d(mean, 0, -mean), deviation)})
      .model(Schedule::discrete(), id);
}

/// A network that predicts the noise as `without` on even rows and as `with` on odd ones, and counts its
/// calls.
Branches<float> fixed_outputs(const Batch<float>& without, const Batch<float>& with, int& calls) {
  const auto paired = [=, &calls](ConstView<float> x, const Query& query, View<float> out) {
    ++calls;
    for (Index i = 0; i < x.rows(); ++i) out.row(i) = (query.first + i) % 2 == 0 ? without : with;
  };
  const auto alone = [=](ConstView<float> x, const Level&) { return with.replicate(x.rows(), 1); };
  return {{alone, {.shape = {with.cols()}}}, {paired, {.shape = {with.cols()}}}};
}

Batch<float> predicted_noise(const Model<float>& model, const Query& query) {
  const Batch<float> x = Noise{}.batch<float>(1, model.dimension());
  return (x - static_cast<float>(query.alpha) * model.denoise(x, query)) / static_cast<float>(query.sigma);
}

TEST_CASE("Classifier-free guidance between Gaussians of one spread extrapolates the mean") {
  const Model<double> guided = classifier_free(branches(gaussian(2, 0.5), gaussian(1, 0.5)), {.scale = 3});
  const Batch<double> x = Noise{}.batch<double>(5, 3);
  CHECK(relative_error(guided.denoise(x, level), gaussian(4, 0.5).denoise(x, level)) < 1e-12);
}

TEST_CASE("Classifier-free guidance makes one batched call, and only inside its interval") {
  int calls = 0;
  const Batch<float> with{{1, 2}};
  const auto guided = classifier_free(fixed_outputs(Batch<float>{{0, 1}}, with, calls),
                                      {.scale = 3, .sigma_min = 0.5, .sigma_max = 1});
  Index evaluations = 0;
  CHECK(relative_error(predicted_noise(guided, {level, 3, &evaluations}), Batch<float>{{3, 4}}) < 1e-5);
  for (const double ratio : {0.4, 1.1}) {
    CHECK(relative_error(predicted_noise(guided, {guided.schedule().at_ratio(ratio), 0, &evaluations}),
                         with) < 1e-5);
  }
  CHECK(calls == 1);
  CHECK(evaluations == 4);
}

TEST_CASE("Rescaling restores the prediction's spread, and leaves a constant prediction alone") {
  int calls = 0;
  const auto noise = [&](const Batch<float>& without, const Batch<float>& with, double rescale) {
    return predicted_noise(
        classifier_free(fixed_outputs(without, with, calls), {.scale = 2, .rescale = rescale}), level);
  };
  const Batch<float> zero = Batch<float>::Zero(1, 3);
  const Batch<float> ramp{{1, 2, 4}};
  const Batch<float> flat = Batch<float>::Constant(1, 3, 0.3F);
  CHECK(relative_error(noise(zero, ramp, 1), ramp) < 1e-5);
  CHECK(relative_error(noise(zero, ramp, 0.5), 1.5F * ramp) < 1e-5);
  CHECK(relative_error(noise(zero, flat, 1), 2 * flat) < 1e-5);
  CHECK(noise(zero, zero, 1).norm() < 1e-5);
}

TEST_CASE("Classifier-free guidance keeps the branches' own Jacobian product") {
  const auto linear = [](bool pairs) {
    const auto times = [pairs](ConstView<double> x, const Query& query, View<double> out) {
      for (Index i = 0; i < x.rows(); ++i)
        out.row(i) = (pairs && (query.first + i) % 2 == 0 ? 1 : 2) * x.row(i);
    };
    return Model<double>(times, {.shape = {3}, .predicts = Prediction::clean},
                         [times](auto /*x*/, const Query& query, auto v, auto out) { times(v, query, out); });
  };
  const auto guided = classifier_free<double>({linear(false), linear(true)}, {.scale = 3, .sigma_max = 1});
  const Batch<double> v = Noise{}.batch<double>(4, 3);
  REQUIRE(guided.has_pullback());
  CHECK(relative_error(guided.pullback(v, level, v, v), 4 * v) < 1e-14);
  CHECK(relative_error(guided.pullback(v, guided.schedule().at_ratio(2), v, v), 2 * v) < 1e-14);
}

TEST_CASE("Steering by the exact gradient of a class's log-probability gives that class's denoiser") {
  const Mixture<double> both({testing::round_mode(1, Eigen::Vector3d(1, 0, -1), 0.5),
                              testing::round_mode(1, Eigen::Vector3d(-1, 0, 1), 0.5)});
  const auto classifier = [](ConstView<double> x, const Query& at) -> Batch<double> {
    const Eigen::RowVector3d slope =
        Eigen::RowVector3d(2, 0, -2) * at.alpha / (0.25 * at.alpha * at.alpha + at.sigma * at.sigma);
    return (1 + (x * slope.transpose()).array().exp()).inverse().matrix() * slope;
  };
  const Model<double> first_class = steered(both.model(), {.name = "class 0", .gradient = classifier});
  const Batch<double> x = Noise{}.batch<double>(6, 3);
  CHECK(relative_error(first_class.denoise(x, level), gaussian(1, 0.5).denoise(x, level)) < 1e-12);
}

TEST_CASE("Steering the estimate of x0 by a constant gradient tilts a Gaussian") {
  const auto constant = [](ConstView<double> x, const Query&) -> Batch<double> {
    return Eigen::RowVector3d(1, 0, -1).replicate(x.rows(), 1);
  };
  const Model<double> tilted = steered(gaussian(1, 0.5), {"tilt", constant, 2, true});
  const Batch<double> x = Noise{}.batch<double>(6, 3);
  Index evaluations = 0;
  CHECK(relative_error(tilted.denoise(x, {level, 0, &evaluations}), gaussian(1.5, 0.5).denoise(x, level)) <
        1e-12);
  CHECK(evaluations == 12);
}

TEST_CASE("Each setting of a guidance changes the name of its condition") {
  const auto name = [](const ClassifierFree& guidance, const std::string& other = "a") {
    return classifier_free(branches(gaussian(2, 1), gaussian(1, 1, other)), guidance).options().condition;
  };
  CHECK_FALSE(name({}).empty());
  CHECK(name({}, "b") != name({}));
  for (const ClassifierFree& changed :
       {ClassifierFree{.scale = 2}, {.rescale = 1}, {.sigma_min = 1}, {.sigma_max = 1}}) {
    CHECK(name(changed) != name({}));
  }
}

TEST_CASE("Bad guidance is refused") {
  const Model<double> model = gaussian(0, 1);
  const Branches<double> network = branches(model, model);
  CHECK_REFUSED(classifier_free(network, {.scale = NAN}), "scale must be finite");
  CHECK_REFUSED(classifier_free(network, {.rescale = 2}), "between 0 and 1");
  CHECK_REFUSED(classifier_free(network, {.sigma_min = 2, .sigma_max = 1}), "interval");
  CHECK_REFUSED(branches(model, Mixture<double>(testing::ring()).model()),
                "(3), but the unconditional model's have shape (2)");
  const auto narrow = [](ConstView<double> x, const Query&) -> Batch<double> { return x.leftCols(2); };
  CHECK_REFUSED(steered(model, {.gradient = narrow}), "a name");
  CHECK_REFUSED(steered(model, {"narrow", narrow}).denoise(Noise{}.batch<double>(4, 3), level),
                "has shape (4, 2), expected (4, 3)");
}

}  // namespace condition
