#pragma once

#include <cmath>
#include <filesystem>
#include <vector>

#include "chardiff/calibrate/calibration.hpp"
#include "chardiff/io/mixture.hpp"
#include "chardiff/model/wrappers.hpp"

// The models behind the files in tests/data/formats, and the outputs that are stored beside those files.
// Nothing here is fitted or drawn from a seed, so better fitting in a later release leaves it unchanged.
namespace testing::formats {

using namespace chardiff;

inline Model<float> vector_model() {
  const auto mixture = io::read_mixture<float>(CHARDIFF_SOURCE_DIR "/examples/models/plane.json");
  const Model<float> plain = mixture.model(Schedule::discrete(), io::mixture_id(mixture.components()));
  ModelOptions options = plain.options();
  options.condition = "café";
  return clipped(Model<float>::wrap(options, [plain](ConstView<float> x, const Query& query,
                                                     Estimate<float>& out) { plain.denoise(x, query, out); }),
                 {.range = 2});
}

inline Model<float> image_model() {
  return {[](ConstView<float> x, const Level& level, View<float> out) {
            out =
                x * static_cast<float>(level.alpha / (level.alpha * level.alpha + level.sigma * level.sigma));
          },
          {{1, 8, 8}, Prediction::clean, Schedule::vp(), "unit normal"}};
}

/// Each value leans on its neighbour, so that the bands differ.
inline Model<float> video_model(const std::string& label) {
  const auto predict = [](ConstView<float> x, const Level& level, View<float> out) {
    const double gain = level.alpha / (0.5 * level.alpha * level.alpha + level.sigma * level.sigma);
    for (Index i = 0; i < x.rows(); ++i) {
      for (Index j = 0; j < x.cols(); ++j) {
        const double around = x(i, (j + 1) % x.cols()) + x(i, (j + x.cols() - 1) % x.cols());
        out(i, j) = static_cast<float>(std::tanh(gain * (0.3 * x(i, j) + 0.1 * around) + 0.2));
      }
    }
  };
  return {predict,
          {.shape = {2, 3, 4, 7},
           .predicts = Prediction::clean,
           .schedule = Schedule::vp(),
           .condition = label + "; guided",
           .conditions = 1}};
}

inline Batch<float> start(Index dimension) {
  return Batch<float>::NullaryExpr(8, dimension, [=](Index i, Index j) {
    return static_cast<float>(1.5 * std::sin(std::pow(static_cast<double>(i * dimension + j), 2)));
  });
}

/// The last rows are no noise, so a run that watches itself finds them unusual.
inline Batch<float> mixed_start(Index dimension) {
  Batch<float> x = start(dimension) / 1.06F;
  x.bottomRows(3).array() += 9;
  return x;
}

/// A row of values that depends on what each part of a sketch but its profile means, given two samples.
inline Batch<float> readings(const Sketch<float>& sketch, ConstView<float> samples) {
  std::vector<double> all;
  const auto add = [&](const auto& values) {
    for (Index i = 0; i < values.size(); ++i) all.push_back(values(i / values.cols(), i % values.cols()));
  };
  const ConstView<float> x = samples.slice(0, 2);
  for (const detail::SliceSketch<float>& slices : sketch.slices) {
    add(slices_of(*slices.frame, x));
    add(slices.mean);
    add(slices.variance_at({0.8, 0.6}));
    add(slices.excess_kurtosis.head(1));
    all.insert(all.end(), {slices.target(0, 2, 0.7).real(), slices.target(0, 2, 0.7).imag()});
  }
  Batch<float> drawn = start(x.cols());
  sketch.clusters.draw(drawn, {0.8, 0.6});
  add(drawn);
  for (const auto& [bins, tables] : sketch.texture) {
    for (std::size_t bank = 0; bank < tables.size(); ++bank) {
      auto work = bins->banks()[bank].work();
      bins->locate(bank, x.data(), work);
      add(work.responses.col(0) / 512);
      all.push_back(tables[bank].leftCols(256).sum() / tables[bank].sum());
    }
  }
  return ConstView<double>(all.data(), 1, std::ssize(all)).cast<float>();
}

/// How far fixed samples lie from a sketch's profile.
inline Batch<float> profile_readings(const Sketch<float>& sketch) {
  const detail::Profile<float>& profile = sketch.profile;
  const detail::Profile<float> other =
      detail::profile_like(profile, sketch.shape, start(sketch.shape.dimension()));
  return Batch<double>{{profile.squared_w2(other), profile.chf_distance(other), profile.w2_chance(10),
                        profile.scatter, profile.range[0], profile.range[1]}}
      .cast<float>();
}

}  // namespace testing::formats
