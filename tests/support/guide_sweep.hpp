#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "chardiff/guide/gradient.hpp"
#include "chardiff/metric/wasserstein.hpp"
#include "chardiff/sample.hpp"
#include "chardiff/solver/catalogue.hpp"
#include "chardiff/solver/defaults.hpp"
#include "support/fields.hpp"
#include "support/targets.hpp"

// The default guide against the plain solver, on every target, solver and number of steps. The tests and the
// benchmark both draw from here.
namespace testing::guide_sweep {

using namespace chardiff;

inline std::vector<std::pair<std::string, std::vector<Component>>> targets() {
  return {{"plane", example_mixture<float>("plane").components()},
          {"d32", example_mixture<float>("d32").components()},
          {"ring", ring()},
          {"thin plane", thin_plane()},
          {"bits", sparse_bits(0.5)},
          {"sparse bits", sparse_bits()},
          {"heavy tails", heavy_tails()}};
}

inline constexpr std::array solvers{"euler-maruyama", "ddpm",         "ddim",    "heun",
                                    "dpmpp-2m",       "dpmpp-2m-sde", "unipc-2", "unipc-3"};

struct Outcome {
  double w2 = 0;  ///< The mean sliced W2 of guided runs over that of plain ones from the same noise.
  double plain_off = 0;
  double guided_off = 0;
};

inline Outcome run(const Mixture<float>& mixture, const char* solver, int steps, Index count, int seeds) {
  const Model<float> model = mixture.model();
  const Sampler sampler = default_sampler(model.options(), steps, make_solver(solver));
  const Batch<float> truth = mixture.draw(4 * count, 1000);
  Outcome outcome;
  double plain_w2 = 0;
  for (std::uint64_t seed = 0; seed < static_cast<std::uint64_t>(seeds); ++seed) {
    const Batch<float> plain = sample(model, sampler, {.count = count, .seed = seed}).samples;
    const Batch<float> guided =
        sample(model, sampler, {.count = count, .seed = seed, .guide = Gradient{}}).samples;
    plain_w2 += sliced_wasserstein(plain, truth, 16);
    outcome.w2 += sliced_wasserstein(guided, truth, 16);
    outcome.plain_off += share_off(mixture, plain) / seeds;
    outcome.guided_off += share_off(mixture, guided) / seeds;
  }
  outcome.w2 /= plain_w2;
  return outcome;
}

/// The a and s of images whose pixels are +-a + N(0, s^2).
inline constexpr std::array<std::pair<double, double>, 7> tones{
    {{0, 2}, {0, 0.5}, {0, 0.1}, {0.6, 0.3}, {6, 3}, {0.6, 0.08}, {1, 0.02}}};

/// The W2 of such images' pixels over their deviation: plain, and with each image guided alone.
inline std::array<double, 2> pixel_errors(const Schedule& schedule, double a, double s, const char* solver,
                                          int steps, Index count) {
  const Model<float> model =
      two({.shape = {2, 6, 6}, .predicts = Prediction::clean, .schedule = schedule}, 0, a, s);
  const Sampler sampler = default_sampler(model.options(), steps, make_solver(solver));
  const auto error = [&](const GuideMaker<float>& guide) {
    Batch<float> x = sample(model, sampler, {.count = count, .guide = guide}).samples;
    Batch<float> exact = static_cast<float>(s) * Noise{7}.batch<float>(x.rows(), x.cols());
    // Each takes the sign of a pixel, as the modes' shares are even by symmetry.
    for (Index k = 0; k < exact.size(); ++k) exact.data()[k] += static_cast<float>(x.data()[k] > 0 ? a : -a);
    for (Batch<float>* each : {&x, &exact}) std::sort(each->data(), each->data() + each->size());
    return (x - exact).norm() / std::sqrt(x.size()) / std::hypot(a, s);
  };
  return {error({}), error(Gradient{})};
}

}  // namespace testing::guide_sweep
