// Writes the stored files of the current format version, once, when that version is new:
//   cmake --build build --target make-formats && build/bin/make-formats

#include <iostream>

#include "chardiff/calibrate/calibrate.hpp"
#include "chardiff/io/calibration.hpp"
#include "chardiff/io/sketch.hpp"
#include "support/formats.hpp"

namespace {

using namespace chardiff;
namespace formats = testing::formats;

void store(const std::string& kind, Sketch<float> sketch, const Model<float>& model, const Request& request) {
  const std::string prefix = text(CHARDIFF_SOURCE_DIR "/tests/data/formats/v", io::format_version, '-', kind);
  require(!std::filesystem::exists(prefix + "-sketch.safetensors"), "the files of version ",
          io::format_version, " exist, and are never written again");
  const Calibration<float> calibration = calibrate(model, request, sketch, {.count = 512});
  // A few rows show the layout as well as many.
  sketch.held_out.conservativeResize(32, Eigen::NoChange);
  sketch.frequencies.conservativeResize(16, Eigen::NoChange);
  sketch.chf.conservativeResize(16);
  io::write_sketch(prefix + "-sketch.safetensors", sketch);
  io::write_calibration(prefix + "-calibration.safetensors", calibration);
  io::write_npy(prefix + "-readings.npy", formats::readings(sketch));
  const Batch<float> start = formats::start(model.dimension());
  io::write_npy(prefix + "-samples.npy", sample(model, calibration, {.start = start}).samples);
}

/// A sketch of noisy discs, cut down to one frame of each kind and one sweep of texture.
Sketch<float> image_sketch() {
  const Batch<float> noise = Noise{3}.batch<float>(1024, 64);
  const Batch<float> discs = Batch<float>::NullaryExpr(1024, 64, [&](Index i, Index j) {
    const Index row = j / 8;
    const double radius = std::hypot(static_cast<double>(row) - 3.5 - noise(i, 1),
                                     static_cast<double>(j % 8) - 3.5 - noise(i, 2));
    return static_cast<float>(std::tanh(3 + noise(i, 0) - radius) + 0.1 * noise(i, j));
  });
  Sketch<float> sketch = make_sketch(discs, {1, 8, 8});
  sketch.slices = {sketch.slices[1], sketch.slices[2], sketch.slices.end()[-2], sketch.slices.back()};
  sketch.texture.resize(1);
  return sketch;
}

}  // namespace

int main() try {
  const Model<float> model = formats::vector_model();
  const Batch<float> points =
      io::read_mixture<float>(CHARDIFF_SOURCE_DIR "/examples/models/plane.json").draw(1024);
  store("vector", make_sketch(points, {}, {.condition = "café"}), model,
        Sampler{UniPc{.points = 3}, make_grid(model.schedule(), {.steps = 4})});
  store("image", image_sketch(), formats::image_model(), 2);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
