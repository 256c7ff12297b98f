#include "chardiff/guide/gradient.hpp"

#include "chardiff/chf/frequencies.hpp"
#include "support/check.hpp"
#include "support/targets.hpp"

namespace gradient_tests {

using namespace chardiff;
using testing::relative_error;

struct Case {
  Mixture<double> mixture = testing::example_mixture<double>("plane");
  Model<double> model = mixture.model();
  Level level{0.9, 0.45};
  Batch<double> u = make_frequencies<double>(2, {.count = 70, .scale = 1.5});

  [[nodiscard]] Residual residual(Form form, const Batch<double>& x) const {
    const Batch<double> mu = level.alpha * model.denoise(x, level);
    const Consistency<double> consistency({x, mu, level.sigma}, u);
    return form == Form::exact ? consistency.exact_residual() : consistency.tweedie_residual();
  }
};

TEST_CASE("The exact and tweedie gradients match finite differences of their losses") {
  const Case c;
  const Batch<double> x = Noise{1}.batch<double>(100, 2);
  for (const Form form : {Form::exact, Form::tweedie}) {
    const ConsistencyGradient<double> gradient(form, c.model, x, c.model.denoise(x, c.level), c.level, c.u);
    const auto loss = [&](Index row, Index column, double step) {
      Batch<double> moved = x;
      moved(row, column) += step;
      return gradient.residual.weights.dot(c.residual(form, moved).values.cwiseAbs2());
    };
    Batch<double> expected(100, 2);
    for (Index i = 0; i < 200; ++i)
      expected(i / 2, i % 2) = 50 * (loss(i / 2, i % 2, 1e-5) - loss(i / 2, i % 2, -1e-5)) / 2e-5;
    CHECK(relative_error(gradient.values, expected) < 1e-6);
  }
}

TEST_CASE("The exact residual and its weights equal their definitions") {
  const Case c;
  const Batch<double> x = Noise{1}.batch<double>(100, 2);
  const Batch<double> shift = c.level.alpha * c.model.denoise(x, c.level) - x;
  const Residual residual = c.residual(Form::exact, x);
  for (Index k = 0; k < c.u.rows(); ++k) {
    Eigen::ArrayXcd terms(100);
    for (Index i = 0; i < 100; ++i) {
      terms[i] = std::polar(1.0, c.u.row(k).dot(x.row(i))) *
                 std::complex(-0.45 * 0.45 * c.u.row(k).squaredNorm(), c.u.row(k).dot(shift.row(i)));
    }
    CHECK(std::abs(residual.values[k] - terms.mean()) < 1e-12);
    CHECK(std::abs(residual.weights[k] * (terms - terms.mean()).abs2().mean() - 1) < 1e-9);
  }
}

TEST_CASE("The published form is Eq. 21, with the Hessian taken from the density") {
  const Case c;
  const Batch<double> x = Noise{1}.batch<double>(12, 2);
  const Batch<double> clean = c.model.denoise(x, c.level);
  const Batch<double> mu = c.level.alpha * clean;
  const Eigen::RowVector2d delta = (x - mu).colwise().mean();
  const auto half_angles = [](double phase) {
    return std::pow(std::cos(phase / 2) - std::sin(phase / 2), 2);
  };
  Batch<double> expected(12, 2);
  for (Index i = 0; i < 12; ++i) {
    Eigen::RowVector2d a(0, 0);
    Eigen::RowVector2d b(0, 0);
    for (const auto u : c.u.rowwise()) {
      a += u.dot(delta) * u * half_angles(u.dot(x.row(i))) / 70;
      b += std::exp(-0.45 * 0.45 * u.squaredNorm()) * u.dot(delta) * u * half_angles(u.dot(mu.row(i))) / 70;
    }
    Eigen::Matrix2d hessian;
    for (Index entry = 0; entry < 4; ++entry) {
      const auto log_p = [&](double first, double second) {
        Batch<double> at = x.row(i);
        at(0, entry / 2) += first * 1e-4;
        at(0, entry % 2) += second * 1e-4;
        return c.mixture.log_density(at, c.level)[0];
      };
      hessian(entry) = (log_p(1, 1) - log_p(1, -1) - log_p(-1, 1) + log_p(-1, -1)) / 4e-8;
    }
    expected.row(i) = a + b * (Eigen::Matrix2d::Identity() - hessian);
  }
  CHECK(relative_error(ConsistencyGradient<double>(Form::published, c.model, x, clean, c.level, c.u).values,
                       expected) < 1e-6);
}

TEST_CASE("On exact draws the exact residual is at chance, and the tweedie residual is not") {
  const Case c;
  const int runs = 40;
  ChfValues exact = ChfValues::Zero(70);
  ChfValues tweedie = ChfValues::Zero(70);
  Eigen::ArrayXd exact_squares = Eigen::ArrayXd::Zero(70);
  Eigen::ArrayXd tweedie_squares = Eigen::ArrayXd::Zero(70);
  double loss = 0;
  for (int seed = 0; seed < runs; ++seed) {
    const Batch<double> x = testing::noised(c.mixture, c.level, 4096, seed);
    const Residual first = c.residual(Form::exact, x);
    const Residual second = c.residual(Form::tweedie, x);
    exact += first.values;
    exact_squares += first.values.array().abs2();
    tweedie += second.values;
    tweedie_squares += second.values.array().abs2();
    loss += first.loss() * 4096 / 70 / runs;
  }
  // |sum|^2 / sum of squares is about 1 for zero-mean terms, and the number of runs for a constant.
  CHECK((exact.array().abs2() / exact_squares).mean() < 3);
  CHECK((tweedie.array().abs2() / tweedie_squares).mean() > 0.7 * runs);
  CHECK(std::abs(loss - 1) < 0.25);
}

TEST_CASE("Fitted frequencies have the stated spread") {
  const Batch<double> x = Noise{1}.batch<double>(500, 6).array() * 7 + 100;
  const Batch<double> phases = x.lazyProduct(fitted_frequencies<double>(x, 2000, Noise{2}).transpose());
  const Eigen::ArrayXd variances =
      (phases.rowwise() - phases.colwise().mean()).array().square().colwise().mean();
  CHECK(std::abs(variances.minCoeff() - 0.04) < 1e-9);
  CHECK(std::abs(variances.mean() - 1) < 0.1);
}

}  // namespace gradient_tests
