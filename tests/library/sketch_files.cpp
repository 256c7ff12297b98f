#include "chardiff/calibrate/calibrate.hpp"
#include "chardiff/io/calibration.hpp"
#include "chardiff/io/sketch.hpp"
#include "support/check.hpp"
#include "support/fields.hpp"
#include "support/targets.hpp"

// What a sketch takes from its rows, and what it gives away.
namespace sketch_file_tests {

using namespace chardiff;

std::string contents(const Sketch<float>& sketch) {
  const testing::TemporaryFolder folder;
  io::write_sketch(folder / "file", sketch);
  io::InputFile file(folder / "file");
  return file.read(0, file.size());
}

/// Every point that a file offers: the rows of its tensors, each cell's centre, and the place of a lone
/// member that would explain each of a cell's axes.
Batch<double> points_in(const io::Path& path, Index dimension, Index rows) {
  detail::TensorReader file(path);
  std::vector<double> values;
  const auto add = [&](const Batch<double>& points) {
    values.insert(values.end(), points.data(), points.data() + points.size());
  };
  for (const std::string& name : file.names()) {
    if (file.matrix<double>(name).cols() == dimension) add(file.matrix<double>(name));
  }
  const auto part = [&](const char* name) { return file.matrix<double>(text("clusters.", name)); };
  const Batch<double> span = part("span");
  const Batch<double> axes = part("axes");
  const Batch<double> variances = part("variances");
  const Batch<double> weights = part("weights");
  const Batch<double> centres = part("centres").lazyProduct(span).rowwise() + part("mean").row(0);
  add(centres);
  for (Index k = 0; k < centres.rows(); ++k) {
    const double length = std::sqrt(weights(k, 0) * static_cast<double>(rows) * variances(k, 0));
    for (const double side : {-length, length})
      add(centres.row(k) + side * axes.row(k * (variances.cols() - 1)).lazyProduct(span));
  }
  return ConstView<double>(values.data(), std::ssize(values) / dimension, dimension);
}

TEST_CASE("No row, and no outlier, can be read back from a sketch or a calibration") {
  const Shape shape = GENERATE(Shape{24}, Shape{1, 8, 8});
  const Index count = GENERATE(64, 3000);
  CAPTURE(shape, count);
  const Index dimension = shape.dimension();
  Batch<float> data = 0.5F * Noise{1}.batch<float>(count, dimension);
  // They come early, late and in between, so that some seed a cell and some choose the axes.
  for (const auto& [row, factor] : {std::pair<Index, float>{0, 30}, {1, 12}, {count / 3, 8}, {count - 1, 20}})
    data.row(row) *= factor;
  const Sketch<float> sketch = make_sketch(data, shape);
  const auto calibration =
      calibrate(testing::normal(shape, 0.5), 2, sketch, {.count = 256, .validate = false});
  const testing::TemporaryFolder folder;
  io::write_sketch(folder / "sketch", sketch);
  Calibration<float> with_clusters = calibration;
  with_clusters.clusters = sketch.clusters;
  io::write_calibration(folder / "calibration", with_clusters);
  const Batch<double> rows = data.cast<double>();
  for (const char* name : {"sketch", "calibration"}) {
    std::vector<double> nearest(count);
    detail::for_distances<double>(rows, points_in(folder / name, dimension, sketch.count),
                                  [&](Index i, View<double> squares) {
                                    nearest[i] = std::sqrt(squares.minCoeff()) / rows.row(i).norm();
                                  });
    CHECK(*std::min_element(nearest.begin(), nearest.end()) > 0.4);
  }
}

TEST_CASE("Copies of rows give the sketch of the rows alone") {
  const Batch<float> rows = GENERATE(testing::example_mixture<float>("plane").draw(300),
                                     testing::Bits{{1, 8, 8}, 0.3}.draw(300, 1));
  const std::string alone = contents(make_sketch(rows));
  Batch<float> adjacent(3000, rows.cols());
  for (Index i = 0; i < adjacent.rows(); ++i) adjacent.row(i) = rows.row(i / 10);
  CHECK((contents(make_sketch(adjacent)) == alone));
  CHECK((contents(make_sketch(Batch<float>(rows.replicate(10, 1)))) == alone));

  // From 8 to 12 copies of each.
  Index filled = 0;
  for (Index i = 0; i < rows.rows(); ++i) {
    for (Index k = 0; k < 8 + i % 5; ++k) adjacent.row(filled++) = rows.row(i);
  }
  CHECK((contents(make_sketch(adjacent)) == alone));
}

TEST_CASE("Rows that are equal by chance all count, and copies of too few are refused") {
  CHECK_REFUSED(make_sketch(Batch<float>(Noise{}.batch<float>(50, 24).replicate(200, 1))), "copies of 50");
  for (const Index bits : {3, 8, 12})
    CHECK(make_sketch(testing::Bits{{bits}, 0.4}.draw(20000, 1)).count == 20000 - 4096);
}

TEST_CASE("A profile gives the sliced W2 and the ChF distance of a shift, and their sizes by chance") {
  const auto normal = [](Index count, std::uint64_t seed) { return Noise{seed}.batch<float>(count, 32); };
  const detail::Profile<float> profile = detail::profile_of<float>({32}, normal(20000, 1));
  const detail::Profile<float> shifted =
      detail::profile_like(profile, {32}, Batch<float>(normal(7001, 2).array() + 0.5F));
  CHECK(std::abs(std::sqrt(profile.squared_w2(shifted)) - 0.5) < 0.01);
  const Eigen::ArrayXd phases = 0.5 * profile.frequencies.cast<double>().rowwise().sum();
  const Eigen::ArrayXd sizes = (-profile.frequencies.cast<double>().rowwise().squaredNorm().array()).exp();
  CHECK(std::abs(profile.chf_distance(shifted) / (sizes * (2 - 2 * phases.cos())).mean() - 1) < 0.1);

  double w2 = 0;
  double chf = 0;
  for (std::uint64_t seed = 3; seed < 11; ++seed) {
    const detail::Profile<float> other = detail::profile_like(profile, {32}, normal(1000, seed));
    w2 += profile.squared_w2(other) / 8;
    chf += profile.chf_distance(other) / 8;
  }
  CHECK(std::abs(w2 / (profile.w2_chance(1000) + profile.w2_chance(20000)) - 1) < 0.25);
  CHECK(std::abs(chf / profile.chf_chance(1000) - 1) < 0.25);
}

TEST_CASE("A sketch of large samples is small, and still corrects them", "[quality]") {
  const testing::TemporaryFolder folder;
  for (const Shape& shape : {Shape{3, 120, 130}, Shape{70000}, Shape{16, 5, 40, 50}}) {
    CAPTURE(shape);
    io::write_sketch(folder / "file", make_sketch(Noise{}.batch<float>(64, shape.dimension()), shape));
    CHECK(file_size(folder / "file") < 50'000'000);
  }
  const Shape shape{2, 96, 96};
  const Batch<float> data = 0.5F * Noise{1}.batch<float>(256, shape.dimension());
  const Model<float> model = testing::normal(shape, 0.5);
  const Sampler plain{Ddim{}, make_grid(model.schedule(), {.steps = 3})};
  const auto calibration =
      calibrate(model, plain, make_sketch(data, shape), {.count = 256, .validate = false});
  const auto deviation = [&](const auto& run) {
    return std::sqrt(sample(model, run, {.count = 8}).samples.array().square().mean());
  };
  CHECK(deviation(plain) < 0.4);
  CHECK(deviation(calibration) == Approx(0.5).epsilon(0.05));
}

}  // namespace sketch_file_tests
