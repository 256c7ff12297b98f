#include "chardiff/chf/ecf.hpp"

#include "chardiff/chf/frequencies.hpp"
#include "support/check.hpp"
#include "support/targets.hpp"

namespace ecf_tests {

using namespace chardiff;
using testing::relative_error;

template <class Scalar>
ChfValues long_double_ecf(const Batch<Scalar>& x, const Batch<Scalar>& u) {
  ChfValues values(u.rows());
  for (Index k = 0; k < u.rows(); ++k) {
    std::complex<long double> total = 0;
    for (Index i = 0; i < x.rows(); ++i) {
      total +=
          std::polar(1.0L, x.row(i).template cast<long double>().dot(u.row(k).template cast<long double>()));
    }
    values[k] = total / static_cast<long double>(x.rows());
  }
  return values;
}

TEMPLATE_TEST_CASE("The estimator equals its definition, at large phases too", "", float, double) {
  const double tolerance = std::is_same_v<TestType, float> ? 1e-5 : 1e-10;
  for (const Index dimension : {1, 3, 70}) {
    for (const TestType offset : {0.0F, 30.0F, 1e4F}) {
      const Batch<TestType> x = Noise{1}.batch<TestType>(201, dimension).array() * TestType(0.1) + offset;
      const Batch<TestType> u = make_frequencies<TestType>(dimension, {.count = 67});
      CAPTURE(dimension, offset);
      CHECK((ecf(x, u) - long_double_ecf(x, u)).cwiseAbs().maxCoeff() < tolerance);
    }
  }
}

TEST_CASE("Float stays within 1e-5 of long double over ten million samples", "[quality]") {
  const Batch<float> x = Noise{1}.batch<float>(10'000'000, 1);
  const Batch<float> u{{0.05F}, {0.6F}};
  CHECK((ecf(x, u) - long_double_ecf(x, u)).cwiseAbs().maxCoeff() < 1e-5);
}

TEST_CASE("The estimator matches a closed form to within its standard errors") {
  const auto mixture = testing::example_mixture<double>("d32");
  for (const Design design : {Design::gaussian, Design::orthogonal, Design::quasi_random}) {
    const Batch<double> u = make_frequencies<double>(32, {.count = 512, .scale = 0.6, .design = design});
    Ecf<double> estimator(u);
    estimator.add(mixture.draw(20000));
    const Eigen::ArrayXd errors =
        (estimator.values() - testing::mixture_chf(mixture.components(), u)).array().abs() /
        estimator.standard_errors().array();
    CHECK(std::abs(errors.square().mean() - 1) < 0.3);
    CHECK(errors.maxCoeff() < 4.5);
  }
}

TEST_CASE("Each design has normal frequencies, and the structured ones integrate better") {
  const auto kernel_error = [](Design design, Index dimension) {
    double squares = 0;
    for (std::uint64_t seed = 0; seed < 100; ++seed) {
      const Batch<double> u =
          make_frequencies<double>(dimension, {.count = 256, .design = design, .seed = seed});
      squares +=
          std::pow((u.rowwise().sum() / std::sqrt(dimension)).array().cos().mean() - std::exp(-0.5), 2);
    }
    return std::sqrt(squares / 100);
  };
  const double chance = (1 - std::exp(-1)) / std::sqrt(2 * 256);
  CHECK(std::abs(kernel_error(Design::gaussian, 16) / chance - 1) < 0.25);
  CHECK(kernel_error(Design::orthogonal, 16) < 0.7 * chance);
  CHECK(kernel_error(Design::quasi_random, 2) < 0.7 * chance);
}

TEST_CASE("Streaming and merging give the estimate of all the samples, on any number of threads") {
  const Batch<float> x = Noise{}.batch<float>(3000, 5);
  const Batch<float> u = make_frequencies<float>(5);
  Ecf<float> first(u);
  first.add(x.topRows(100)).add(x.middleRows(100, 1000)).merge(Ecf<float>(u).add(x.bottomRows(1900)));
  CHECK(first.count() == 3000);
  CHECK(relative_error(first.values(), ecf(x, u)) < 1e-6);

  const int threads = thread_count();
  set_thread_count(1);
  const ChfValues serial = ecf(x, u);
  set_thread_count(3);
  CHECK(ecf(x, u) == serial);
  set_thread_count(threads);
}

TEST_CASE("The forward ChF is that of noised draws, and obeys Eq. 11 without the factor d") {
  const auto mixture = testing::example_mixture<double>("plane");
  const auto clean = [&](const Batch<double>& u) { return testing::mixture_chf(mixture.components(), u); };
  const Batch<double> u = make_frequencies<double>(2);
  const Level level{0.8, 0.6};
  CHECK(
      (ecf(testing::noised(mixture, level, 100000), u) - forward_chf(clean, u, level)).cwiseAbs().maxCoeff() <
      0.012);

  // With dx = c dB, sigma^2 = c^2 t. The same draws at both times make the sampled derivative accurate.
  const double c = 1.3;
  const double t = 0.2;
  const auto sampled = [&](double time) {
    return ecf(testing::noised(mixture, {1, c * std::sqrt(time)}, 400000), u);
  };
  const ChfValues derivative = (sampled(t + 1e-4) - sampled(t - 1e-4)) / 2e-4;
  const ChfValues expected =
      -0.5 * c * c * u.rowwise().squaredNorm().cwiseProduct(forward_chf(clean, u, {1, c * std::sqrt(t)}));
  CHECK(relative_error(derivative, expected) < 0.03);
  CHECK(relative_error(derivative, 2 * expected) > 0.45);
}

TEST_CASE("The distance's gradient matches finite differences") {
  Batch<double> x = Noise{1}.batch<double>(101, 3);
  const Batch<double> u = make_frequencies<double>(3, {.count = 70});
  const ChfValues target = ecf(Batch<double>(Noise{2}.batch<double>(50, 3).array() + 0.5), u);
  const Batch<double> gradient = chf_distance_gradient(x, u, target);
  for (const Index row : {0, 57, 100}) {
    for (Index j = 0; j < 3; ++j) {
      Batch<double> up = x;
      Batch<double> down = x;
      up(row, j) += 1e-5;
      down(row, j) -= 1e-5;
      CHECK(std::abs((chf_distance(up, u, target) - chf_distance(down, u, target)) / 2e-5 -
                     gradient(row, j)) < 1e-9);
    }
  }
  const Batch<float> single =
      chf_distance_gradient(Batch<float>(x.cast<float>()), Batch<float>(u.cast<float>()), target);
  CHECK(relative_error(single.cast<double>(), gradient) < 1e-4);
}

TEST_CASE("The estimator refuses bad input") {
  const Batch<float> u = make_frequencies<float>(3);
  Batch<float> x = Noise{}.batch<float>(10, 3);
  CHECK_REFUSED(ecf(Batch<float>(x.leftCols(2)), u), "2 coordinates, but the frequencies have 3");
  CHECK_REFUSED(ecf(x.leftCols(2), Batch<float>(u.leftCols(2))), "contiguous");
  CHECK_REFUSED(ecf(x.topRows(0), u), "no samples");
  CHECK_REFUSED(Ecf<float>(u).merge(Ecf<float>(2 * u)), "different frequencies");
  x(4, 1) = NAN;
  CHECK_REFUSED(ecf(x, u), "sample 4, coordinate 1");
}

}  // namespace ecf_tests
