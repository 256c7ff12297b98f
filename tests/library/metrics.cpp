#include "chardiff/guide/drift.hpp"
#include "chardiff/guide/gradient.hpp"
#include "chardiff/metric/density.hpp"
#include "chardiff/metric/features.hpp"
#include "chardiff/metric/two_sample.hpp"
#include "support/quality.hpp"

namespace metric_tests {

using namespace chardiff;

TEST_CASE("Sliced W2 of a shift is its length over the root of the dimension") {
  const Batch<float> x = Noise{1}.batch<float>(1000, 4);
  const Batch<float> shifted = x.rowwise() + Eigen::RowVector4f(3, 0, -4, 0);
  CHECK(std::abs(sliced_wasserstein(x, shifted) - 2.5) < 1e-4);
  CHECK(std::abs(sliced_wasserstein(Batch<float>(2 * Noise{2}.batch<float>(20000, 4)), x) - 1) < 0.05);
  CHECK_REFUSED(sliced_wasserstein(x, Batch<float>(x.leftCols(3))), "4 and 3 coordinates");
}

TEST_CASE("Sliced W2 equals its definition, in few dimensions and in many") {
  for (const Index dimension : {5, 40}) {
    const Batch<double> a = Noise{1}.batch<double>(333, dimension);
    const Batch<double> b = 2 * Noise{2}.batch<double>(333, dimension);
    CHECK(sliced_wasserstein(a, Batch<double>(a.colwise().reverse())) == 0);
    const Batch<double> axes =
        make_frequencies<double>(dimension, {.count = 19, .design = Design::orthogonal});
    double total = 0;
    for (const auto& axis : axes.rowwise()) {
      std::array<Eigen::VectorXd, 2> along{a.lazyProduct(axis.transpose()), b.lazyProduct(axis.transpose())};
      for (auto& values : along) std::sort(values.begin(), values.end());
      total += (along[0] - along[1]).squaredNorm() / axis.squaredNorm();
    }
    CHECK(std::abs(sliced_wasserstein(a, b, 19) - std::sqrt(total / 333 / 19)) < 1e-12);
  }
}

TEST_CASE("The Frechet distance has its closed form, with fewer samples than features too") {
  for (const Index rows : {500, 10}) {
    const Batch<float> x =
        Noise{1}.batch<float>(rows, 30) * Eigen::VectorXf::LinSpaced(30, 0.1F, 2).asDiagonal();
    const Batch<float> centred = x.rowwise() - x.colwise().mean();
    const double expected = 30 * 0.25 + 4 * centred.squaredNorm() / static_cast<double>(rows - 1);
    CHECK(std::abs(frechet_distance(centred, Batch<float>((3 * centred).array() + 0.5F)) / expected - 1) <
          1e-5);
  }
  // For 2 x 2 matrices, tr sqrt(M) = sqrt(tr M + 2 sqrt(det M)).
  const Eigen::Matrix2d first{{2, 1}, {1, 1}};
  const Eigen::Matrix2d second{{1, -0.5}, {-0.5, 3}};
  const auto draw = [](const Eigen::Matrix2d& covariance) {
    return Mixture<float>({{1, Eigen::Vector2d(0, 0), covariance}}).draw(200000);
  };
  CHECK(std::abs(frechet_distance(draw(first), draw(second)) - (7 - 2 * std::sqrt(4 + 2 * std::sqrt(2.75)))) <
        0.02);
}

TEST_CASE("A dropped mode costs recall, and an invented one precision") {
  const Batch<float> one = Noise{1}.batch<float>(1000, 2).array() + 1000;
  Batch<float> two = Noise{2}.batch<float>(1000, 2).array() + 1000;
  two.topRows(500).array() += 30;
  const PrecisionRecall result = precision_recall(one, two);
  CHECK(result.precision > 0.95);
  CHECK(std::abs(result.recall - 0.49) < 0.02);
  CHECK(precision_recall(two, one).precision == result.recall);
}

TEST_CASE("The two-sample test is calibrated, and sees a difference that moments do not") {
  const int runs = 100;
  double small = 0;
  double mean = 0;
  double over_chance = 0;
  for (std::uint64_t seed = 0; seed < runs; ++seed) {
    const auto test =
        two_sample_test(Noise{2 * seed}.batch<float>(200, 3), Noise{2 * seed + 1}.batch<float>(330, 3),
                        {.frequencies = 32, .permutations = 49, .seed = seed});
    small += test.p_value <= 0.1;
    mean += test.p_value / runs;
    over_chance += test.distance / test.chance / runs;
  }
  CHECK(small <= 20);
  const Batch<float> constant = Batch<float>::Ones(300, 2);
  CHECK(two_sample_test(constant, constant.topRows(70)).p_value == 1);
  CHECK(std::abs(mean - 0.5) < 0.1);
  CHECK(std::abs(over_chance - 1) < 0.15);
  CHECK(
      two_sample_test(Noise{1}.batch<float>(500, 3), Batch<float>(Noise{2}.batch<float>(500, 3).cwiseSign()))
          .p_value < 0.002);
}

TEST_CASE("The inverse FFT of a ChF is the density") {
  const auto mixture = testing::example_mixture<double>("plane");
  const fft::Axis across{-3.5, 2.5, 250};
  const fft::Axis down{-3.5, 3, 301};
  const Batch<double> density =
      fft::density([&](const Batch<double>& u) { return testing::mixture_chf(mixture.components(), u); },
                   {across, down}, 0.05);
  const Batch<double> points = Batch<double>::NullaryExpr(
      density.size(), 2, [&](Index i, Index j) { return j == 0 ? across.at(i / 301) : down.at(i % 301); });
  CHECK(testing::relative_error(density.reshaped<Eigen::RowMajor>(),
                                mixture.log_density(points, {1, 0.05}).array().exp().matrix()) < 1e-6);

  const Batch<double> x = Noise{1}.batch<double>(50000, 1).array() + 1;
  const fft::Axis line{-6, 6, 120};
  const Batch<double> estimate =
      fft::density([&](const Batch<double>& u) { return ecf(x, u); }, {line}, 0.25);
  for (const Index i : {50, 70, 85}) {
    CHECK(std::abs(estimate(i, 0) -
                   std::exp(-std::pow(line.at(i) - 1, 2) / 2.125) / std::sqrt(2.125 * M_PI)) < 0.006);
  }
}

TEST_CASE("Drift is at chance in a converged run, far above it in a short one, and lowered by the guide") {
  const auto model = testing::example_mixture<float>("plane").model();
  const auto mean_drift = [&](const Sampler& sampler, const GuideMaker<float>& guide = {}) {
    std::vector<Drift> drifts;
    sample(model, sampler, {.count = 4096, .guide = DriftMeter<float>{drifts, guide}});
    CHECK(std::ssize(drifts) == sampler.grid.steps());
    double mean = 0;
    for (const Drift& drift : drifts) mean += drift.times_chance / sampler.grid.steps();
    return mean;
  };
  const double plain = mean_drift(testing::sampler("ddpm", 6));
  CHECK(mean_drift(testing::sampler("unipc-3", 30)) < 2);
  CHECK(plain > 10);
  CHECK(mean_drift(testing::sampler("ddpm", 6), Gradient{}) < plain / 4);
}

TEST_CASE("Very long samples score as the short ones that they embed") {
  // Each coordinate is repeated, which scales every distance alike.
  constexpr Index copies = 2100;
  const Batch<float> a = Noise{1}.batch<float>(40, 8);
  const Batch<float> b = Noise{2}.batch<float>(50, 8).array() * 1.5F + 1;
  const auto repeated = [](const Batch<float>& x) -> Batch<float> {
    return x.replicate(1, copies).array() + 100;
  };
  CHECK(frechet_distance(repeated(a), repeated(b)) == Approx(copies * frechet_distance(a, b)).epsilon(1e-3));
  CHECK(sliced_wasserstein(repeated(a), repeated(b), 512) ==
        Approx(sliced_wasserstein(a, b, 512)).epsilon(0.1));
  CHECK(two_sample_test(repeated(a), repeated(b)).p_value < 0.01);
  CHECK(two_sample_test(repeated(a), repeated(Noise{3}.batch<float>(50, 8))).p_value > 0.05);
}

}  // namespace metric_tests
