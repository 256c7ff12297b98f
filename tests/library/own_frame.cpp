#include "chardiff/calibrate/calibrate.hpp"
#include "chardiff/io/calibration.hpp"
#include "support/check.hpp"

namespace own_frame_tests {

using namespace chardiff;

/// One slice: the sum of two coordinates, at unit length.
struct Diagonal : Frame<float> {
  [[nodiscard]] Index dimension() const override { return 2; }
  [[nodiscard]] Index slices() const override { return 1; }
  void project(ConstView<float> x, View<float> y) const override { y = x.rowwise().sum() / std::sqrt(2.0F); }
  void lift(View<float> y, View<float> x) const override { x.colwise() += y.col(0) / std::sqrt(2.0F); }
  [[nodiscard]] FrameRecord<float> record() const override { return {"diagonal"}; }
};

const Batch<float> data = 2 * Noise{1}.batch<float>(8192, 2);

TEST_CASE("A frame of one's own calibrates its slices, and comes back from a file") {
  const Model<float> model(
      [](ConstView<float> x, const Level& level) {
        return x * float(level.sigma / (1 + 3 * level.alpha * level.alpha));
      },
      {.shape = {2}});
  const Sampler sampler{Ddim{}, make_grid(model.schedule(), {.steps = 3})};
  const testing::TemporaryFolder folder;
  const io::Path path = folder / "calibration";

  const Sketch<float> sketch = make_sketch(data, {}, {.frames = {std::make_shared<Diagonal>()}});
  io::write_calibration(path, calibrate(model, sampler, sketch, {.count = 4096}));
  const auto calibration =
      io::read_calibration<float>(path, [](FrameRecord<float> record, const Shape& shape) {
        return record.kind == "diagonal" ? std::make_shared<Diagonal>()
                                         : make_frame(std::move(record), shape);
      });

  const auto variance = [](const Result<float>& run) {
    return slices_of(Diagonal{}, run.samples).squaredNorm() / 8192;
  };
  CHECK(variance(sample(model, sampler, {.count = 8192})) < 3);
  CHECK(std::abs(variance(sample(model, calibration, {.count = 8192})) - 4) < 0.3);
  CHECK_REFUSED(io::read_calibration<float>(path), "pass a FrameMaker");
}

TEST_CASE("A frame that breaks its contract is refused") {
  struct Replacing : Diagonal {
    void lift(View<float> y, View<float> x) const override { x.colwise() = y.col(0) / std::sqrt(2.0F); }
  };
  struct Oblique : Diagonal {
    void lift(View<float> y, View<float> x) const override { x.col(0) += std::sqrt(2.0F) * y.col(0); }
  };
  const auto sketch = [](const FramePointer<float>& frame) {
    return make_sketch(data, {}, {.frames = {frame}});
  };
  CHECK_REFUSED(sketch(std::make_shared<Replacing>()), "must add to x");
  CHECK_REFUSED(sketch(std::make_shared<Oblique>()), "adjoint");
  CHECK_REFUSED(sketch(make_frame<float>({"axes", Batch<float>{{1, 1}}}, {2})), "orthonormal");
}

}  // namespace own_frame_tests
