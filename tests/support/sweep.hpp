#pragma once

#include <cmath>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "chardiff/calibrate/calibrate.hpp"
#include "chardiff/metric/wasserstein.hpp"
#include "chardiff/model/mixture.hpp"

// Random settings for calibration, whose truth is known: the property test and the sweep both draw from here.
namespace testing::sweep {

using namespace chardiff;

/// Each sample is some independent draws of one Gaussian mixture, side by side. One draw makes any mixture of
/// vectors, and one for each pixel makes images such as bits.
struct Tiled {
  Mixture<float> tile;
  Shape shape;

  [[nodiscard]] Index tiles() const { return shape.dimension() / tile.dimension(); }
  [[nodiscard]] ConstView<float> as_tiles(ConstView<float> x) const {
    return {x.data(), x.rows() * tiles(), tile.dimension()};
  }

  [[nodiscard]] Batch<float> draw(Index count, std::uint64_t seed) const {
    return ConstView<float>(tile.draw(count * tiles(), seed).data(), count, shape.dimension());
  }

  [[nodiscard]] Model<float> model(const Schedule& schedule) const {
    return {[*this, inner = tile.model(schedule)](ConstView<float> x, const Level& level, View<float> out) {
              out = ConstView<float>(inner.denoise(as_tiles(x), level).data(), x.rows(), x.cols());
            },
            {shape, Prediction::clean, schedule}};
  }

  /// The share of samples with a tile less likely than all but a thousandth of true samples', by a margin.
  [[nodiscard]] double off_share(const Batch<float>& x) const {
    const auto least = [&](const Batch<float>& rows) -> Eigen::ArrayXd {
      return ConstView<double>(tile.log_density(as_tiles(rows)).data(), rows.rows(), tiles())
          .rowwise()
          .minCoeff();
    };
    Eigen::ArrayXd exact = least(draw(4000, 77));
    std::nth_element(exact.begin(), exact.begin() + 4, exact.end());
    return (least(x) < exact[4] - 4).cast<double>().mean();
  }
};

struct Case {
  std::string name;
  Tiled target;
  Schedule schedule;
  RunOutline outline;
  Index sketched;  ///< 0 for no data.
  Index count;

  explicit Case(std::uint32_t seed) : Case(std::mt19937(seed)) {}

 private:
  template <class Value>
  static Value pick(std::mt19937& random, std::initializer_list<Value> values) {
    return values.begin()[random() % values.size()];
  }

  static Tiled random_target(std::mt19937& random, std::string& name) {
    const Shape shape = pick<Shape>(
        random, {{1}, {2}, {2}, {3}, {8}, {24}, {160}, {2, 12}, {16, 7}, {1, 8, 8}, {3, 6, 6}, {2, 3, 4, 4}});
    const bool whole = shape.dimension() <= 24;
    const Index dimension = whole ? shape.dimension() : pick<Index>(random, {1, 1, 2, 4});
    const int modes = pick(random, {1, 2, 3, 6, 12});
    const double width = pick(random, {0.02, 0.08, 0.25});
    const double thin = pick(random, {1.0, 1.0, 0.02});
    const double uneven = pick(random, {0.3, 1.0, 2.0});
    const double scale = pick(random, {0.3, 1.0, 1.0, 3.0});
    name = text(shape, " of ", modes, " modes in ", dimension, ", width ", width, " thin ", thin, " uneven ",
                uneven, " scale ", scale);
    std::vector<Component> components;
    for (int k = 0; k < modes; ++k) {
      const Batch<double> z = Noise{random()}.batch<double>(dimension + 3, dimension);
      Batch<double> root =
          z.bottomRows(dimension) * (scale * width * std::exp(z(1, 0) / 2) / std::sqrt(dimension));
      root.bottomRows(dimension / 2) *= thin;
      components.push_back({std::exp(uneven * z(2, 0)), 0.6 * scale * z.row(0).transpose(),
                            root.transpose().lazyProduct(root)});
      components.back().covariance.diagonal().array() += std::pow(0.5 * scale * width * thin, 2);
    }
    return {Mixture<float>(components), shape};
  }

  explicit Case(std::mt19937 random)
      : target(random_target(random, name)),
        schedule(pick(random, {Schedule::discrete(), Schedule::discrete({.betas = Betas::cosine}),
                               Schedule::vp(), Schedule::ve(), Schedule::flow()})),
        outline(pick(random, {1, 2, 3, 4, 5, 6, 8, 10, 16, 25})),
        sketched(pick<Index>(random, {0, 0, 0, 100, 1000, 20000, 20000})),
        count(pick<Index>(random, {0, 0, 0, 1024})) {
    const std::string solver =
        pick<std::string>(random, {"", "", "", "", "ddim", "ddpm", "dpmpp-2m", "unipc-3", "dpmpp-2m-sde"});
    const std::string grid =
        solver.empty() ? "" : pick<std::string>(random, {"", "quadratic", "trailing", "karras"});
    if (!solver.empty()) outline.solver = make_solver(solver);
    if (!grid.empty())
      outline.grid = make_grid(schedule, {.steps = outline.steps, .spacing = spacing_names().parse(grid)});
    if (sketched == 0) count /= 16;
    name += text("; ", process_names().name(schedule.process), ' ', betas_names().name(schedule.betas), ", ",
                 outline.steps, " steps ", solver, ' ', grid, ", sketch ", sketched, ", count ", count);
  }
};

struct Figures {
  double w2;
  double off;
  Eigen::ArrayXf errors;  ///< The distances of some samples from the exact end of their noise.
};

struct Outcome {
  Figures ours;
  Figures plain;  ///< The named sampler, or else the default.
  double floor;   ///< The sliced W2 of exact draws.
  Index samples;
  Validation report;

  /// Over 1.05 is harm. Exact draws themselves are often twice as far as on average, so the plain distance
  /// counts as no less than that.
  [[nodiscard]] double w2_ratio() const { return ours.w2 / std::max(plain.w2, 2 * floor); }

  /// The same for precision, the share that is not off, given three standard errors of the difference.
  [[nodiscard]] double precision_ratio() const {
    const double error = 3 * std::sqrt((ours.off * (1 - ours.off) + plain.off * (1 - plain.off) + 1e-4) /
                                       static_cast<double>(samples));
    return (1 - plain.off) / (1 - ours.off + error);
  }

  /// By the measure of single samples that suits the aim: the long runs if they were the target, and else
  /// precision.
  [[nodiscard]] double per_sample_ratio() const {
    if (report.after.error == 0) return precision_ratio();
    // A few samples that end in another mode decide the mean, so it is given two standard errors.
    const Eigen::ArrayXf gaps = ours.errors - plain.errors;
    const double chance = 2 * (gaps - gaps.mean()).matrix().norm() / static_cast<double>(gaps.size());
    return (ours.errors.mean() - chance) / plain.errors.mean();
  }
};

/// Calibrates, and measures the result and the plain samplers on the same new noise.
inline Outcome run(const Case& setting, Index samples) {
  const Tiled& target = setting.target;
  const Model<float> model = target.model(setting.schedule);
  const CalibrateOptions options{.count = setting.count};
  const auto calibration =
      setting.sketched == 0 ? calibrate(model, setting.outline, options)
                            : calibrate(model, setting.outline,
                                        make_sketch(target.draw(setting.sketched, 1), target.shape), options);
  const Batch<float> truth = target.draw(4 * samples, 2);
  constexpr Index pairs = 512;
  const Sampler exact{UniPc{.points = 3},
                      make_grid(setting.schedule, {.steps = 200, .spacing = Spacing::log_snr})};
  const Batch<float> ends = calibration.validation.after.error > 0
                                ? sample(model, exact, {.count = pairs, .seed = 3}).samples
                                : Batch<float>::Zero(pairs, truth.cols());
  const auto measure = [&](const auto& sampler) {
    const Batch<float> x = sample(model, sampler, {.count = samples, .seed = 3}).samples;
    return Figures{sliced_wasserstein(x, truth, 16, 4), target.off_share(x),
                   (x.topRows(pairs) - ends).rowwise().norm()};
  };
  Outcome outcome{measure(calibration), measure(detail::plain_sampler(model.options(), setting.outline)), 0,
                  samples, calibration.validation};
  for (const std::uint64_t seed : {5, 6, 7})
    outcome.floor += sliced_wasserstein(target.draw(samples, seed), truth, 16, 4) / 3;
  return outcome;
}

}  // namespace testing::sweep
