// Writes the stored files of each format's current version, once, when that version is new:
//   cmake --build build --target make-formats && build/bin/make-formats

#include <iostream>
#include <optional>

#include "chardiff/calibrate/calibrate.hpp"
#include "chardiff/io/calibration.hpp"
#include "chardiff/io/sketch.hpp"
#include "chardiff/precompiled.hpp"
#include "support/formats.hpp"

namespace {

using namespace chardiff;
namespace formats = testing::formats;

/// The path of a file of a format's current version. Nothing if it exists, as it is never written again.
std::optional<std::string> wanted(const detail::Format& format, const std::string& name) {
  const std::string path = text(CHARDIFF_SOURCE_DIR "/tests/data/formats/v", format.version, '-', name);
  return std::filesystem::exists(path) ? std::nullopt : std::optional(path);
}

void store(const std::string& kind, const Sketch<float>& sketch) {
  const auto path = wanted(detail::sketch_format(), kind + "-sketch.safetensors");
  if (!path) return;
  io::write_sketch(*path, sketch);
  io::write_npy(wanted(detail::sketch_format(), kind + "-readings.npy").value_or(""),
                formats::readings(sketch, formats::start(sketch.shape.dimension())));
  io::write_npy(wanted(detail::sketch_format(), kind + "-profile.npy").value_or(""),
                formats::profile_readings(sketch));
}

void store(const std::string& kind, const Model<float>& model, const Calibration<float>& calibration) {
  const auto path = wanted(detail::calibration_format(), kind + "-calibration.safetensors");
  if (!path) return;
  io::write_calibration(*path, calibration);
  const Batch<float> start = formats::mixed_start(model.dimension());
  io::write_npy(wanted(detail::calibration_format(), kind + "-samples.npy").value_or(""),
                sample(model, calibration.sampler, {.start = start}).samples);
}

/// A sketch of noisy discs, cut down to one sweep of texture.
Sketch<float> image_sketch() {
  const Batch<float> noise = Noise{3}.batch<float>(1024, 64);
  const Batch<float> discs = Batch<float>::NullaryExpr(1024, 64, [&](Index i, Index j) {
    const Index row = j / 8;
    const double radius = std::hypot(static_cast<double>(row) - 3.5 - noise(i, 1),
                                     static_cast<double>(j % 8) - 3.5 - noise(i, 2));
    return static_cast<float>(std::tanh(3 + noise(i, 0) - radius) + 0.1 * noise(i, j));
  });
  Sketch<float> sketch = make_sketch(discs, {1, 8, 8});
  sketch.texture.resize(1);
  return sketch;
}

}  // namespace

int main() try {
  const Batch<float> points =
      io::read_mixture<float>(CHARDIFF_SOURCE_DIR "/examples/models/plane.json").draw(1024);
  store("vector", make_sketch(points, {}, {.condition = "café"}));
  store("image", image_sketch());
  // Maps are laid out as in version 1, whose files stand for them.
  const Model<float> model = formats::video_model("label=a1");
  store("fitted", model, calibrate(model, 4, {.count = 32}));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
