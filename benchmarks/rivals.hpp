#pragma once

#include <string>
#include <vector>

#include "chardiff/chardiff.hpp"

// What calibration is measured against: every plain pair of solver and grid, and other corrections.
namespace rivals {

using namespace chardiff;

struct Pair {
  std::string solver;
  std::string grid;
  Sampler sampler;
};

/// Each solver on each grid, with as many steps as fit in this many model calls.
inline std::vector<Pair> plain_pairs(const Schedule& schedule, int calls, const std::vector<double>& ends) {
  std::vector<std::pair<std::string, GridOptions>> grids{{"quadratic", {}},
                                                         {"trailing", {.spacing = Spacing::trailing}}};
  for (const double high : {157.0, 40.0, 10.0}) {
    for (const double low : ends) {
      grids.emplace_back(text("karras ", high, " to ", low),
                         GridOptions{.spacing = Spacing::karras, .sigma_max = high, .sigma_min = low});
    }
  }
  std::vector<Pair> pairs;
  for (const std::string solver : {"euler-maruyama", "ddpm", "ddim", "heun", "ipndm", "dpmpp-2m-sde",
                                   "dpmpp-2m", "dpmpp-3m", "unipc-2", "unipc-3"}) {
    for (auto [name, options] : grids) {
      options.steps = solver == "heun" ? (calls + 1) / 2 : calls;
      pairs.push_back({solver, name, {make_solver(solver), make_grid(schedule, options)}});
    }
  }
  return pairs;
}

/// Epsilon scaling (Ning et al. 2024): the model's noise estimate, divided by a constant.
inline Model<float> epsilon_scaled(const Model<float>& model, float divisor) {
  return Model<float>::wrap(
      model.options(), [=](ConstView<float> x, const Query& query, Estimate<float>& out) {
        model.denoise(x, query, out);
        out.clean += (1 - 1 / divisor) * (x / static_cast<float>(query.alpha) - out.clean);
      });
}

/// MMD guidance: after each step, a multiple of Polyak's step down the batch's squared maximum mean
/// discrepancy from noised data, in random Fourier features.
class MmdGuide : public Guide<float> {
 public:
  MmdGuide(ConstView<float> data, double strength) : data_(data), strength_(strength) {}

  void apply(View<float> x, const Move& move) override {
    const Batch<float> u =
        fitted_frequencies<float>(x, 1024, {1, Purpose::frequencies, static_cast<std::uint32_t>(move.step)});
    const ChfValues target = forward_chf([&](const Batch<float>& at) { return ecf(data_, at); }, u, move.to);
    const Batch<float> gradient = chf_distance_gradient(x, u, target);
    x -= static_cast<float>(strength_ * chf_distance(x, u, target) / gradient.squaredNorm()) * gradient;
  }

 private:
  ConstView<float> data_;
  double strength_;
};

/// A calibration that is fitted after the last step alone.
inline Calibration<float> last_step_only(const Model<float>& model, const Sampler& sampler,
                                         const Sketch<float>& sketch, std::uint64_t seed) {
  Calibration<float> calibration{
      model.options(), sampler, {}, std::vector<Correction<float>>(sampler.grid.steps())};
  Batch<float> x = sample(model, sampler, {.count = 4096, .seed = ~seed}).samples;
  calibration.corrections.back() = project(sketch, x, Level{});
  return calibration;
}

}  // namespace rivals
