#include "chardiff/guide/gradient.hpp"
#include "chardiff/ode/adaptive.hpp"
#include "chardiff/ode/likelihood.hpp"
#include "support/fields.hpp"
#include "support/quality.hpp"

namespace probability_flow_tests {

using namespace chardiff;

/// The same model with no Jacobian product of its own.
Model<float> opaque(const Model<float>& model) {
  return {[model](ConstView<float> x, const Level& level) { return model.denoise(x, level); },
          {model.options().shape, Prediction::clean, model.schedule()}};
}

TEST_CASE("The likelihood is within 0.05 nats of a mixture's exact density", "[quality]") {
  const std::string name = GENERATE("plane", "d32");
  const Mixture<float> mixture = testing::example_mixture<float>(name);
  Batch<float> data = mixture.draw(16, 3);
  data.row(0) = mixture.components()[0].mean.cast<float>();
  for (const Schedule& schedule : {Schedule::discrete(), Schedule::discrete({.betas = Betas::cosine}),
                                   Schedule::vp(), Schedule::ve(0.002, 500), Schedule::flow()}) {
    for (const Model<float>& model : {mixture.model(schedule), opaque(mixture.model(schedule))}) {
      const Likelihood found = log_likelihood(model, data);
      CAPTURE(name, schedule.last_time, model.has_pullback(), found.model_calls);
      CHECK((found.log_density - mixture.log_density(data)).cwiseAbs().maxCoeff() < 0.05);
    }
  }
}

TEST_CASE("Random probes give an unbiased likelihood, and an exact one where values are independent") {
  const Batch<float> data = 0.5F * Noise{}.batch<float>(4, 300);
  const Likelihood found = log_likelihood(testing::normal({300}, 0.5), data, {.probes = 1});
  for (Index i = 0; i < data.rows(); ++i) {
    const double exact = -2 * data.row(i).squaredNorm() - 150 * std::log(std::numbers::pi / 2);
    CHECK(std::abs(found.log_density[i] - exact) < 0.05);
  }

  const Mixture<float> plane = testing::example_mixture<float>("plane");
  const Batch<float> copies = plane.draw(1).replicate(400, 1);
  const Eigen::ArrayXd errors =
      log_likelihood(plane.model(), copies, {.probes = 1}).log_density - plane.log_density(copies);
  const double spread = std::sqrt((errors - errors.mean()).square().mean());
  CHECK(spread > 0.05);
  CHECK(std::abs(errors.mean()) < 0.02 + 3 * spread / 20);
}

TEST_CASE("The adaptive solver's error follows its tolerance") {
  const Mixture<double> plane = testing::example_mixture<double>("plane");
  for (const Schedule& schedule : {Schedule::vp(), Schedule::ve(), Schedule::flow()}) {
    const Model<double> model = plane.model(schedule);
    const GridOptions fine{.steps = 1000,
                           .spacing = Spacing::log_snr,
                           .sigma_max = std::min(schedule.ratio(schedule.last_time), 1e4)};
    const Batch<double> exact =
        sample(model, {UniPc{.points = 3}, make_grid(schedule, fine)}, {.count = 32}).samples;
    Index calls = 0;
    for (const double tolerance : {1e-2, 1e-4, 1e-6}) {
      const Result<double> result = sample(model, Adaptive{tolerance}, {.count = 32});
      CAPTURE(schedule.last_time, tolerance, result.model_calls);
      CHECK(testing::relative_error(result.samples, exact) < 10 * tolerance);
      CHECK(std::exchange(calls, result.model_calls) < result.model_calls);
    }
  }
}

TEST_CASE("The adaptive solver can be watched and cancelled") {
  std::vector<Move> moves;
  const auto observer = [&](const Progress<float>& progress) {
    moves.push_back(progress.move);
    return moves.size() < 3;
  };
  CHECK(sample(testing::normal({2}, 1), Adaptive{}, {.count = 2, .observer = observer}).cancelled);
  REQUIRE(moves.size() == 3);
  CHECK(moves[2].from == moves[1].to);
  CHECK(moves[2].remaining() > 1);
}

TEST_CASE("What the probability flow cannot do is refused") {
  const Model<float> model = testing::normal({2}, 1);
  const Batch<float> data = Batch<float>::Ones(1, 2);
  CHECK_REFUSED(sample(model, Adaptive{0}, {.count = 1}), "the tolerance must be between");
  CHECK_REFUSED(sample(model, Adaptive{}, {.count = 64, .guide = Gradient{}}), "takes no guide");
  CHECK_REFUSED(log_likelihood(model, Batch<float>(Batch<float>::Ones(1, 3))), "the data has shape (1, 3)");
  CHECK_REFUSED(log_likelihood(model, data, {.probes = -1}), "probes must not be negative");
  const auto rough = [seed = std::uint64_t{0}](ConstView<float> x, const Level& /*level*/) mutable {
    return Noise{++seed}.batch<float>(x.rows(), x.cols());
  };
  CHECK_REFUSED(sample(Model<float>(rough, {{2}}), Adaptive{1e-8}, {.count = 1}), "too rough");
  CHECK_REFUSED(log_likelihood(Model<float>(rough, {.shape = {2}, .integer_time = true}), data),
                "only whole ones");
}

}  // namespace probability_flow_tests
