#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "chardiff/io/calibration.hpp"
#include "chardiff/io/diffusers.hpp"
#include "chardiff/io/mixture.hpp"
#include "chardiff/io/sketch.hpp"

// What the fuzzer does with one input. The tests do the same with tests/fuzz/corpus.
namespace fuzz {

using namespace chardiff;

/// A valid file may describe a large job, which is slow but no fault.
inline constexpr Index max_values = 1024;

inline void use_npy(const io::Path& path) {
  io::NpyReader reader(path);
  reader.read<float>(reader.count() / 2, 1);
  reader.read<double>();
}

inline void use_mixture(const io::Path& path) {
  const auto mixture = io::read_mixture<float>(path);
  io::mixture_id(mixture.components());
  (void)mixture.model(Schedule::vp()).denoise(mixture.draw(3), Level{0.8, 0.6, 0.5});
}

inline void use_config(const io::Path& path) {
  const auto config = io::SchedulerConfig::read(path);
  for (const int steps : {1, 7}) Plan(config.sampler(steps), config.prediction());
}

inline void use_sketch(const io::Path& path) {
  const auto sketch = io::read_sketch<float>(path);
  if (sketch.shape.dimension() > max_values) return;
  Batch<float> x = Noise{1}.batch<float>(min_projection_batch, sketch.shape.dimension());
  (void)sketch.clusters.denoise(ConstView<float>(x).slice(0, 2), 0.5);
  (void)sketch.profile.squared_w2(detail::profile_like(sketch.profile, sketch.shape, x));
  (void)sketch.profile.w2_chance(x.rows());
  project(sketch, x, Level{});
}

inline void use_calibration(const io::Path& path) {
  const auto calibration = io::read_calibration<float>(path);
  if (calibration.model.shape.dimension() > max_values) return;
  calibration.require_model(calibration.model);
  const Plan plan(calibration.sampler, calibration.model.predicts);
  Batch<float> x = Noise{1}.batch<float>(3, calibration.model.shape.dimension());
  calibration.start(x);
  for (int step = 0; step < calibration.sampler.grid.steps(); ++step) calibration.apply(x, step);
  if (calibration.sampler.solver.table() == nullptr) return;
  for (Stepper<float> stepper(calibration.sampler); !stepper.done();) {
    stepper.prepare(x);
    stepper.advance(x, Batch<float>(x));
  }
}

/// Gives a file, which holds these bytes, to the reader that it looks meant for. Any failure but an Error is
/// a fault.
inline void use(const io::Path& path, std::string_view bytes) {
  const auto holds = [&](const char* word) { return bytes.find(word) != std::string_view::npos; };
  if (holds("NUMPY")) return use_npy(path);
  if (holds("chardiff sketch")) return use_sketch(path);
  if (holds("__metadata__")) return use_calibration(path);
  if (holds("weights")) return use_mixture(path);
  use_config(path);
}

}  // namespace fuzz
