#include "chardiff/chf/frequencies.hpp"
#include "chardiff/metric/wasserstein.hpp"
#include "support/check.hpp"
#include "support/targets.hpp"

// Counterexamples to statements in the CharDiff paper's supplement. docs/method.md lists them all.
namespace paper_tests {

using namespace chardiff;

TEST_CASE("Eq. 8 fails: the score error of a shifted narrow Gaussian is W2 over its variance") {
  const Level level{1, 0.1};
  const auto point_at = [](double place) {
    return Mixture<double>({testing::round_mode(1, Eigen::VectorXd::Constant(1, place), 0)});
  };
  const Batch<double> x = testing::noised(point_at(0), level, 100);
  const double w2 = sliced_wasserstein(x, testing::noised(point_at(0.3), level, 100));
  const Batch<double> score_error =
      (point_at(0.3).model().denoise(x, level) - point_at(0).model().denoise(x, level)) / 0.01;
  CHECK(std::abs(w2 - 0.3) < 1e-9);
  CHECK((score_error.array() - 100 * w2).abs().maxCoeff() < 1e-6);
}

TEST_CASE("Eq. 13 fails: the ChF distance is a bounded kernel discrepancy, not a bound on W2") {
  const Batch<double> u = make_frequencies<double>(1, {.count = 20000});
  const Batch<double> origin = Batch<double>::Zero(1, 1);
  for (const double w2 : {0.5, 2.0, 100.0}) {
    CHECK(std::abs(chf_distance(Batch<double>(origin.array() + w2), u, ecf(origin, u)) -
                   2 * (1 - std::exp(-w2 * w2 / 2))) < 0.03);
  }
}

TEST_CASE("Eq. 19 has the wrong sign: the Jacobian of mu is I + sigma^2 Hessian") {
  const Level level{0.8, 0.6};
  const Model<double> model = Mixture<double>({testing::round_mode(1, Eigen::VectorXd::Zero(1), 2)}).model();
  const Batch<double> one = Batch<double>::Ones(1, 1);
  const double hessian = -1 / (0.64 * 4 + 0.36);
  CHECK(std::abs(0.8 * model.pullback(one, level, model.denoise(one, level), one)(0, 0) -
                 (1 + 0.36 * hessian)) < 1e-12);
}

}  // namespace paper_tests
