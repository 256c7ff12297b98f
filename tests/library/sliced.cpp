#include "chardiff/guide/projection.hpp"
#include "support/check.hpp"
#include "support/targets.hpp"

namespace sliced_tests {

using namespace chardiff;
using testing::relative_error;

TEMPLATE_TEST_CASE("Sliced sums equal their definition at every layout", "", float, double) {
  for (const Index slices : {1, 2, 3, 7, 16, 37}) {
    for (const Index rows : {1, 5, 1003}) {
      const Batch<TestType> x = Noise{1}.batch<TestType>(rows, slices);
      const CoordinateFrame<TestType> frame({slices});
      const detail::Row ramp = detail::Row::LinSpaced(slices, 1, 2);
      detail::SliceSums<TestType> sums(frame, {0.1 * ramp, ramp, -0.3 * ramp}, {{0, 0}, {2, 8}}, 0.4);
      sums.add(x);
      const Batch<double> means = sums.means();
      const Eigen::ArrayXXd z =
          ((x.template cast<double>().array().rowwise() - 0.1 * ramp).rowwise() * ramp).rowwise() -
          0.3 * ramp;
      Batch<double> expected(28, slices);
      for (int p = 0; p < 4; ++p) expected.row(p) = z.pow(p + 1).colwise().mean();
      for (int i = 0; i < 12; ++i) {
        const int k = i < 6 ? i + 1 : i + 3;
        expected.row(4 + 2 * i) = (z.pow(i / 6 * 2) * (0.4 * k * z).cos()).colwise().mean();
        expected.row(5 + 2 * i) = (z.pow(i / 6 * 2) * (0.4 * k * z).sin()).colwise().mean();
      }
      CAPTURE(slices, rows);
      CHECK(relative_error(means, expected) < 100 * std::numeric_limits<TestType>::epsilon());
    }
  }
}

TEST_CASE("A slice map equals its definition at every layout") {
  using Map = detail::SliceMap<float>;
  for (const Index slices : {1, 3, 16, 37}) {
    const Batch<float> c = Noise{2}.batch<float>(Map::rows, slices);
    Batch<float> x = Noise{1}.batch<float>(1003, slices);
    Eigen::ArrayXXd expected = x.cast<double>();
    for (Index j = 0; j < slices; ++j) {
      const Eigen::ArrayXd t = expected.col(j) - c(Map::centre, j);
      expected.col(j) += c(Map::offset, j) + c(Map::gain, j) * t;
      for (int k = 1; k <= 6; ++k) {
        const Eigen::ArrayXd angle = detail::turn * k * c(Map::rate, j) * t;
        expected.col(j) +=
            c(Map::waves + 2 * k - 2, j) * angle.cos() + c(Map::waves + 2 * k - 1, j) * angle.sin();
      }
    }
    Map(make_frame<float>({"coordinates"}, {slices}), c).apply(x);
    CHECK(relative_error(x.cast<double>(), expected.matrix()) < 1e-5);
  }
}

TEST_CASE("Frames are orthonormal, and lift is the adjoint of project") {
  const Batch<float> data = Noise{3}.batch<float>(200, 60);
  const Frames<float> frames{make_frame<float>({"cosine"}, {3, 4, 5}), make_frame<float>({"cosine"}, {2, 30}),
                             make_frame<float>({"coordinates"}, {60}),
                             make_frame<float>({"axes", random_axes<float>(60, 60, {})}, {60}),
                             make_frame<float>({"axes", detail::principal_axes<float>(data, 7)}, {60})};
  for (const auto& frame : frames) {
    const Batch<float> matrix = slices_of(*frame, Batch<float>(Batch<float>::Identity(60, 60)));
    Batch<float> y = Batch<float>::Identity(frame->slices(), frame->slices());
    CHECK(relative_error(matrix.transpose().lazyProduct(matrix), y) < 1e-5);
    Batch<float> lifted = Batch<float>::Ones(frame->slices(), 60);
    frame->lift(y, lifted);
    CHECK(relative_error((lifted.array() - 1).matrix(), matrix.transpose()) < 1e-5);
  }
}

TEST_CASE("The cosine frame turns a cosine into one slice, on short sides and on long ones") {
  for (const Index width : {10, 131}) {
    Batch<double> x = Batch<double>::Zero(1, 12 * width);
    for (Index row = 0; row < 6; ++row) {
      for (Index column = 0; column < width; ++column) {
        x(0, (6 + row) * width + column) =
            std::cos(M_PI * 2 * (row + 0.5) / 6) * std::cos(M_PI * 7 * (column + 0.5) / width);
      }
    }
    const auto frame = make_frame<double>({"cosine"}, {2, 6, width});
    CHECK(std::abs(slices_of(*frame, x)(0, 8 * width + 7) - x.norm()) < 1e-12);
  }
}

TEST_CASE("The cosine frame by matrices is FFTW's") {
  for (const Layout layout : {Layout{3, 5, 70}, Layout{2, 1, 33}, Layout{1, 128, 17}}) {
    const CosineFrame<float> matrices(layout);
    const fft::LongCosineFrame<float> fftw(layout);
    Batch<float> x = Noise{1}.batch<float>(3, layout.dimension());
    Batch<float> y = slices_of(matrices, x);
    CHECK(relative_error(y, slices_of(fftw, x)) < 1e-6);
    const Batch<float> twice = 2 * x;
    fftw.lift(y, x);
    CHECK(relative_error(x, twice) < 1e-6);
  }
}

TEST_CASE("The randomised principal axes are those of the covariance") {
  const Batch<float> axes = random_axes<float>(3, 300, {});
  const Batch<float> x =
      (Noise{1}.batch<float>(2000, 3) * Eigen::Vector3f(9, 5, 3).asDiagonal()).lazyProduct(axes) +
      0.3F * Noise{2}.batch<float>(2000, 300);
  CHECK(detail::principal_axes<float>(x, 3).lazyProduct(axes.transpose()).diagonal().cwiseAbs().minCoeff() >
        0.99);
}

TEST_CASE("Patch filters lift their own responses back to the image") {
  for (const Layout layout : {Layout{3, 9, 8}, Layout{2, 1, 70}}) {
    for (const auto& [side, dilation] : detail::TextureBins<float>::patches) {
      const detail::PatchFilters<float> filters(layout, side, dilation);
      const Batch<float> x = Noise{1}.batch<float>(1, layout.dimension());
      Batch<float> lifted = 0 * x;
      auto work = filters.work();
      filters.project(x.data(), work);
      filters.lift(work, lifted.data());
      CHECK(relative_error(lifted, x) < 1e-5);
    }
  }
}

TEST_CASE("Patch responses are the cosine transform of each patch") {
  const Layout layout{2, 9, 11};
  const Batch<double> x = Noise{1}.batch<double>(1, layout.dimension());
  for (const auto& [side, dilation] : {std::array<Index, 2>{3, 2}, {3, 1}, {2, 1}}) {
    const detail::PatchFilters<double> filters(layout, side, dilation);
    auto work = filters.work();
    filters.project(x.data(), work);
    const Index last = layout.pixels() - 1 - (side - 1) * dilation * (layout.width + 1);
    for (const Index at : {Index{0}, layout.width + 2, last}) {
      Batch<double> patch(2, side * side);
      for (Index k = 0; k < patch.size(); ++k)
        patch.data()[k] = x(0, k / patch.cols() * layout.pixels() + at +
                                   dilation * (k / side % side * layout.width + k % side));
      const Batch<double> each = slices_of(fft::LongCosineFrame<double>({1, side, side}), patch);
      Batch<double> expected(1, patch.size());
      expected << each.row(0) + each.row(1), each.row(0) - each.row(1);
      CHECK(relative_error(std::sqrt(2.0) * work.responses.col(at).transpose(), expected) < 1e-14);
    }
  }
}

TEST_CASE(
    "A float sketch of two-valued data, whose rounding does not average out, is right at every radius") {
  const Batch<float> x = (Noise{1}.batch<float>(1 << 16, 1).array() > 0.7F).cast<float>();
  detail::SliceSketcher<float> sketcher(make_frame<float>({"coordinates"}, {1}), x);
  sketcher.add(x);
  sketcher.end_moments({});
  sketcher.add(x);
  const detail::SliceSketch<float> sketch = sketcher.finish({});
  const double share = x.cast<double>().mean();
  for (Index k = 0; k < detail::SliceSketch<float>::radii; ++k) {
    const double rate = 4.2 * static_cast<double>(k) / 63 / std::sqrt(share * (1 - share));
    const auto expected = std::polar(share, rate * (1 - share)) + std::polar(1 - share, -rate * share);
    CHECK(std::abs(std::complex<double>(sketch.chf(2 * k, 0), sketch.chf(2 * k + 1, 0)) - expected) < 1e-5);
  }
}

TEST_CASE("A sketch gives the closed-form ChF of each slice at any level") {
  const auto mixture = testing::example_mixture<float>("plane");
  const Sketch<float> sketch = make_sketch(mixture.draw(200000));
  const detail::SliceSketch<float>& slices = sketch.slices[0];
  const Batch<double> axis = slices.frame->record().values.row(1).cast<double>();
  for (const Level level : {Level{1, 0}, Level{0.9, 0.3}}) {
    const double variance = slices.variance_at(level)[1];
    for (const double radius : {0.03, 0.7, 2.9, 4.2}) {
      const auto clean = [&](const Batch<double>& u) {
        return testing::mixture_chf(mixture.components(), u);
      };
      const std::complex<double> expected =
          forward_chf(clean, Batch<double>(radius / std::sqrt(variance) * axis), level)[0] *
          std::polar(1.0, -radius * level.alpha * slices.mean[1] / std::sqrt(variance));
      CHECK(std::abs(slices.target(1, radius, level.alpha * level.alpha * slices.variance[1] / variance) -
                     expected) < 0.006);
    }
  }
}

TEST_CASE("A sketch streams: it never asks for all its data at once") {
  Index largest = 0;
  const auto read = [&](Index first, Index rows) -> Batch<float> {
    largest = std::max(largest, rows);
    return 3 * Noise{4}.batch<float>(rows, 2, first).array() + 50;
  };
  const Sketch<float> sketch =
      make_sketch(Source<float>{600000, {2}, read}, {.frames = {make_frame<float>({"coordinates"}, {2})}});
  CHECK(largest < 150000);
  CHECK(sketch.count == 600000 - 4096);
  CHECK((sketch.slices[0].mean - 50).abs().maxCoeff() < 0.02);
  CHECK((sketch.slices[0].variance - 9).abs().maxCoeff() < 0.06);
  CHECK(sketch.slices[0].excess_kurtosis.abs().maxCoeff() < 0.03);
}

TEST_CASE("Draws of the clusters match the noised data, and their denoiser is nearly the exact one") {
  const auto mixture = testing::example_mixture<float>("d32");
  const Sketch<float> sketch = make_sketch(mixture.draw(20000));
  const Level level{0.8, 0.6};
  Batch<float> x = Noise{1}.batch<float>(20000, 32);
  sketch.clusters.draw(x, level);
  const Batch<float> u = 0.25F * Noise{2}.batch<float>(128, 32);
  const ChfValues exact =
      forward_chf([&](const Batch<double>& at) { return testing::mixture_chf(mixture.components(), at); },
                  Batch<double>(u.cast<double>()), level);
  CHECK(chf_distance(x, u, exact) < 3 * (1.0 / 20000 + 1.0 / 16000));

  const Batch<float> clean = mixture.draw(500, 5);
  const Batch<float> noisy = clean + 0.75F * Noise{3}.batch<float>(500, 32);
  CHECK((sketch.clusters.denoise(noisy, 0.75) - clean).squaredNorm() <
        1.05 * (mixture.model().denoise(noisy, Level{1, 0.75}) - clean).squaredNorm());
}

TEST_CASE("Texture maps restore a flat background, and leave right images alone") {
  const auto images = [](std::uint64_t seed) -> Batch<float> {
    return Noise{seed}.batch<float>(1024, 100).cwiseMax(0);
  };
  Sketch<float> sketch = make_sketch(images(1), {1, 10, 10});
  sketch.slices.clear();
  Batch<float> right = images(2);
  CHECK(project(sketch, right, Level{}).empty());

  const auto speckled = [&](std::uint64_t seed) -> Batch<float> {
    return images(seed) + 0.2F * Noise{seed + 10}.batch<float>(1024, 100);
  };
  Batch<float> fitted = speckled(3);
  const Correction<float> correction = project(sketch, fitted, Level{});
  Batch<float> fresh = speckled(4);
  const auto flat_share = [](const Batch<float>& x) {
    return (x.array().abs() < 0.01F).cast<double>().mean();
  };
  CHECK(flat_share(fresh) < 0.05);
  correction.apply(fresh);
  CHECK(std::abs(flat_share(fresh) - 0.5) < 0.03);
}

}  // namespace sliced_tests
