#include "support/posterior.hpp"

#include "chardiff/guide/gradient.hpp"
#include "support/quality.hpp"

namespace posterior_sampling {

using namespace chardiff;
using testing::InverseProblem;
using testing::random_operator;
using testing::relative_error;

Mixture<float> stretched_gaussian() {
  return Mixture<float>({testing::example_mixture<float>("d32").components()[0]});
}

Batch<float> draw(const Model<float>& model, Index count, Index first = 0) {
  return sample(model, posterior_sampler(model.schedule()), {.count = count, .first = first}).samples;
}

TEST_CASE("One observation repeated on each row is one observation") {
  const Model<float> prior = testing::example_mixture<float>("plane").model();
  const auto samples = [&](Index rows) {
    const Observation<float> observation(Dense<float>(Batch<float>{{1, 0.5}}),
                                         Batch<float>::Constant(rows, 1, 0.2F).eval(), 0.05);
    return draw(posterior(prior, observation), 64);
  };
  CHECK(samples(64) == samples(1));
}

TEST_CASE("On a Gaussian the posterior model is the exact posterior's denoiser") {
  const Index measurements = GENERATE(1, 8, 40);
  const double noise = GENERATE(0.0, 0.3);
  const bool differences = GENERATE(false, true);
  CAPTURE(measurements, noise, differences);
  const InverseProblem problem(stretched_gaussian(), random_operator(measurements, 32, 1), noise, 1);
  const Model<float> opaque = Model<float>::wrap(
      problem.prior.options(),
      [&](auto x, const Query& query, auto& out) { problem.prior.denoise(x, query, out); });
  const Model<float> model =
      posterior(differences ? opaque : problem.prior, problem.observation, {.pilot = 0});
  for (const double ratio : {0.02, 0.5, 5.0}) {
    CAPTURE(ratio);
    const Level level = model.schedule().at_ratio(ratio);
    const Batch<float> x = testing::noised(problem.exact, level, 8);
    CHECK(relative_error(model.denoise(x, level), problem.exact.model().denoise(x, level)) <
          (differences ? 0.03 : 0.005));
  }
}

TEST_CASE("The pilot gives the modes of a posterior their shares, and stands aside on a Gaussian") {
  const Mixture<float> mixture = testing::example_mixture<float>("plane");
  const InverseProblem problem(mixture, random_operator(1, 2, 1), 0.05, 1);
  const Model<float>& prior = problem.prior;
  const Batch<float> matrix = random_operator(1, 2, 1);
  const Batch<float>& y = problem.y;

  const Observation<float> observation(Dense<float>(matrix), y, 0.05);
  const Model<float> model = posterior(prior, observation);
  const Batch<float> x = sample(model, posterior_sampler(model.schedule()), {.count = 512}).samples;

  CHECK(problem.distance(x) < 0.06);
  CHECK(testing::share_off(problem.exact, x) < 0.01);
  CHECK(problem.distance(draw(posterior(prior, observation, {.pilot = 0}), 512)) > 0.2);
  CHECK(relative_error(draw(model, 3, 100), x.middleRows(100, 3)) < 1e-4);

  const InverseProblem simple(Mixture<float>({mixture.components()[3]}), matrix, 0.05, 1);
  Index evaluations = 0;
  CHECK(draw(posterior(simple.prior, simple.observation, {.pilot = 512, .pilot_evaluations = &evaluations}),
             4) == draw(posterior(simple.prior, simple.observation, {.pilot = 0}), 4));
  CHECK(evaluations > 32 * 512);
}

TEST_CASE("Samples meet an exact observation on every kind of schedule") {
  const Schedule schedule =
      GENERATE(Schedule::discrete({.betas = Betas::cosine}), Schedule::discrete({.zero_terminal_snr = true}),
               Schedule::ve(), Schedule::flow());
  const Index pilot = GENERATE(0, 1024);
  // The repeated row makes the system singular.
  const InverseProblem problem(Mixture<float>(testing::thin_plane()),
                               random_operator(1, 8, 2).replicate(2, 1), 0, 2, schedule);
  const Batch<float> x = draw(posterior(problem.prior, problem.observation, {.pilot = pilot}), 32);
  CHECK(problem.observation.residual(x).cwiseAbs().maxCoeff() < 1e-3);
  CHECK(testing::share_off(Mixture<float>(testing::thin_plane()), x) < 0.1);
}

TEST_CASE("Each sample may have its own observation, and Jacobian products are counted") {
  const Model<float> prior = stretched_gaussian().model();
  const Dense<float> map(random_operator(2, 32, 3));
  const Batch<float> y = Noise{}.batch<float>(6, 2);
  const Model<float> model = posterior(prior, Observation<float>(map, y, 0));
  const Result<float> result =
      sample(model, posterior_sampler(model.schedule(), 10), {.count = 4, .first = 2});
  CHECK(relative_error(map.apply(result.samples), y.bottomRows(4)) < 1e-3);
  CHECK(result.model_calls == 30);
  CHECK_REFUSED(draw(model, 7), "the observation has shape (6, 2)");
  CHECK_REFUSED(posterior(prior, Observation<float>(map, y, 0), {.pilot = 512}), "one observation");
}

TEST_CASE("A posterior's condition names the operator, the values and the noise") {
  const Model<float> prior = stretched_gaussian().model();
  const auto name = [&](std::uint64_t map, float y, double noise) {
    const Observation<float> observation(Dense<float>(random_operator(1, 32, map)), Batch<float>{{y}}, noise);
    return posterior(prior, observation, {.pilot = 0}).options().condition;
  };
  CHECK(name(1, 0, 0) == name(1, -0.0F, 0));
  CHECK(name(1, 0, 0) != name(2, 0, 0));
  CHECK(name(1, 0, 0) != name(1, 1, 0));
  CHECK(name(1, 0, 0) != name(1, 0, 1));
}

TEST_CASE("An operator for other samples is refused with both shapes") {
  const Model<float> prior = stretched_gaussian().model();
  const Observation<float> observation(Dense<float>(random_operator(1, 5, 1)), Batch<float>{{1}}, 0);
  const char* shapes =
      "the operator has shape (1, 5) and takes samples of shape (5), but the model's have shape (32)";
  CHECK_REFUSED(posterior(prior, observation), shapes);
  CHECK_REFUSED(sample(prior, testing::sampler("ddpm", 2), {.count = 1, .guide = Dps<float>{observation}}),
                shapes);
}

TEST_CASE("DPS moves down the gradient of the residual's length") {
  const Model<double> model = testing::example_mixture<double>("plane").model();
  const Observation<double> observation(Dense<double>(Noise{}.batch<double>(3, 2)),
                                        Noise{1}.batch<double>(1, 3), 0);
  const Move move = make_grid(model.schedule()).move(12);
  const Batch<double> x = Noise{2}.batch<double>(1, 2);
  const auto guide = Dps<double>{observation, 0.5}({model});
  Batch<double> push = Batch<double>::Zero(1, 2);
  guide->observe(x, model.denoise(x, move.from), move);
  guide->apply(push, move);
  const auto length = [&](const Batch<double>& at) {
    return observation.residual(model.denoise(at, move.from)).norm();
  };
  for (const Index j : {0, 1}) {
    const Batch<double> step = 1e-6 * Eigen::RowVector2d::Unit(j);
    CHECK(std::abs(push(0, j) + 0.5 * (length(x + step) - length(x - step)) / 2e-6) < 1e-6);
  }
}

TEST_CASE("The gradient guide follows the posterior, not the prior") {
  const InverseProblem problem(Mixture<float>({testing::round_mode(1, Eigen::Vector2d::Zero(), 1)}),
                               Batch<float>{{1, 0}}, 0.3, 1);
  const Model<float> model = posterior(problem.prior, problem.observation, {.pilot = 0});
  const auto distance = [&](const GuideMaker<float>& guide) {
    return problem.distance(
        sample(model, testing::sampler("ddpm", 8), {.count = 2048, .guide = guide}).samples);
  };
  CHECK(distance(Gradient{}) < 0.9 * distance({}));
}

TEST_CASE("The posterior sampler has at most half the distance of tuned DPS", "[quality]") {
  const bool flat = GENERATE(true, false);
  const InverseProblem problem =
      flat ? InverseProblem(testing::example_mixture<float>("plane"), random_operator(1, 2, 1), 0, 1)
           : InverseProblem(testing::example_mixture<float>("d32"), random_operator(4, 32, 3), 0.05, 3);
  const Batch<float> x = draw(posterior(problem.prior, problem.observation), 1024);
  CHECK(problem.distance(x) < 0.5 * problem.tuned_dps(1024, {0.03, 0.1, 0.3, 1}));
  CHECK(problem.distance(x) < 0.05);
}

}  // namespace posterior_sampling
