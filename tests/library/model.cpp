#include "chardiff/model/model.hpp"

#include "support/check.hpp"
#include "support/targets.hpp"

namespace model_tests {

using namespace chardiff;
using testing::relative_error;
using Input = ConstView<double>;

TEST_CASE("Every kind of prediction gives the same denoiser and Jacobian product") {
  const auto exact = testing::example_mixture<double>("plane").model();
  const Batch<double> x = Noise{1}.batch<double>(20, 2);
  const Batch<double> v = Noise{2}.batch<double>(20, 2);
  const Level level{0.8, 0.6};
  const Batch<double> clean = exact.denoise(x, level);
  const Batch<double> product = exact.pullback(x, level, clean, v);
  struct Kind {
    Prediction prediction;
    double of_clean, of_noise;
  };
  for (const Kind kind : {Kind{Prediction::noise, 0, 1},
                          {Prediction::score, 0, -1 / 0.6},
                          {Prediction::clean, 1, 0},
                          {Prediction::v, -0.6, 0.8},
                          {Prediction::flow, -1, 1}}) {
    const auto mix = [&](Input state, const Batch<double>& estimate) -> Batch<double> {
      return kind.of_clean * estimate + kind.of_noise * (state - 0.8 * estimate) / 0.6;
    };
    const auto predict = [&](Input state, const Level& at) { return mix(state, exact.denoise(state, at)); };
    const Model<double> plain(predict, {.shape = {2}, .predicts = kind.prediction});
    const Model<double> differentiable(
        predict, plain.options(),
        [&](Input, const Level&, Input along, View<double> out) { out = mix(along, product); });
    CHECK(relative_error(plain.denoise(x, level), clean) < 1e-12);
    CHECK(relative_error(differentiable.pullback(x, level, clean, v), product) < 1e-12);
    CHECK(relative_error(plain.pullback(x, level, clean, v), product) < 0.01);
    CHECK(plain.pullback(x, level, clean, Batch<double>(0 * v)).norm() < 1e-12);
  }
}

TEST_CASE("Eq. 12 holds with a plus sign: x0 = (x + sigma^2 score) / alpha") {
  const auto mixture = testing::example_mixture<double>("plane");
  const Level level{0.9, 0.4};
  const Batch<double> x = testing::noised(mixture, level, 30);
  Batch<double> score(30, 2);
  for (Index j = 0; j < 2; ++j) {
    Batch<double> step = Batch<double>::Zero(30, 2);
    step.col(j).setConstant(1e-5);
    score.col(j) = (mixture.log_density(Batch<double>(x + step), level) -
                    mixture.log_density(Batch<double>(x - step), level)) /
                   2e-5;
  }
  const Batch<double> clean = mixture.model().denoise(x, level);
  CHECK(relative_error((x + 0.16 * score) / 0.9, clean) < 1e-8);
  CHECK(relative_error((x - 0.16 * score) / 0.9, clean) > 0.1);

  // Its bound on the change in the ChF, which is tight at low frequency.
  const Batch<double> truth = mixture.draw(30);
  const Batch<double> u = Noise{3}.batch<double>(40, 2);
  double tightest = 0;
  for (Index i = 0; i < 30; ++i) {
    const auto of = [&](const Batch<double>& points) {
      return forward_chf([&](const Batch<double>& at) { return ecf(points.middleRows(i, 1), at); }, u, level);
    };
    const Eigen::ArrayXd lengths = u.rowwise().squaredNorm();
    const Eigen::ArrayXd bound =
        0.81 * lengths * (truth.row(i) - clean.row(i)).squaredNorm() * (-0.16 * lengths).exp();
    tightest = std::max(tightest, ((of(truth) - of(clean)).array().abs2() / bound).maxCoeff());
  }
  CHECK(tightest <= 1);
  CHECK(tightest > 0.95);
}

TEST_CASE("A mixture's density integrates to one, whatever its weights sum to") {
  const Mixture<double> mixture({testing::round_mode(3, Eigen::VectorXd::Constant(1, -1), 0.2),
                                 testing::round_mode(0, Eigen::VectorXd::Constant(1, 0), 0.2),
                                 testing::round_mode(9, Eigen::VectorXd::Constant(1, 2), 0.5)});
  const Batch<double> line = Eigen::VectorXd::LinSpaced(2001, -10, 10);
  CHECK(std::abs(mixture.log_density(line).array().exp().sum() * 0.01 - 1) < 1e-9);
  CHECK(std::abs(mixture.draw(100000).mean() - 1.25) < 0.02);
}

TEST_CASE("A bad mixture is refused") {
  const Eigen::Vector2d mean(0, 0);
  CHECK_REFUSED(Mixture<double>({testing::round_mode(-1, mean, 1)}), "component 0: the weight");
  CHECK_REFUSED(Mixture<double>({testing::round_mode(0, mean, 1)}), "sum to 0");
  CHECK_REFUSED(Mixture<double>({{1, mean, Eigen::Matrix2d{{1, 2}, {2, 1}}}}), "negative eigenvalue");
  CHECK_REFUSED(Mixture<double>({{1, mean, Eigen::Matrix2d{{1, 0.5}, {0, 1}}}}), "not symmetric");
  CHECK_REFUSED(Mixture<double>({{1, mean, Eigen::Matrix3d::Identity()}}), "shape (3, 3), expected (2, 2)");
}

}  // namespace model_tests
