// Quality on Gaussian mixtures, whose exact score and exact draws are known. Prints Markdown tables.

#include <cstdio>
#include <print>

#include "chardiff/io/mixture.hpp"
#include "rivals.hpp"

namespace {

using namespace chardiff;

struct Figures {
  double w2 = 0;
  double negative_log_likelihood = 0;
};

struct Target {
  std::string name;
  Mixture<float> mixture;
  Model<float> model = mixture.model();
  Sketch<float> sketch = make_sketch(mixture.draw(50000, 1001));

  /// The mean over seeds of `draw(seed)`, against eight times as many exact draws.
  template <class Draw>
  [[nodiscard]] Figures score(Index count, int seeds, const Draw& draw) const {
    const Batch<float> truth = mixture.draw(8 * count, 1000);
    Figures mean;
    for (int seed = 0; seed < seeds; ++seed) {
      const Batch<float> x = draw(static_cast<std::uint64_t>(seed));
      mean.w2 += sliced_wasserstein(x, truth, 32) / seeds;
      mean.negative_log_likelihood -= mixture.log_density(x).mean() / seeds;
    }
    return mean;
  }

  [[nodiscard]] Figures exact(Index count, int seeds) const {
    return score(count, seeds, [&](std::uint64_t seed) { return mixture.draw(count, seed); });
  }

  [[nodiscard]] Figures run(const Sampler& sampler, Index count, int seeds,
                            const GuideMaker<float>& guide = {}) const {
    return score(count, seeds, [&](std::uint64_t seed) {
      return sample(model, sampler, {.count = count, .seed = seed, .guide = guide}).samples;
    });
  }

  [[nodiscard]] Figures calibrated(const RunOutline& outline, Index count, int seeds) const {
    return score(count, seeds, [&](std::uint64_t seed) {
      return sample(model, calibrate(model, outline, sketch, {.seed = seed}), {.count = count, .seed = seed})
          .samples;
    });
  }
};

/// Twelve modes of random weight, place, width and shape.
Mixture<float> random_mixture(Index dimension) {
  std::vector<Component> components;
  for (std::uint32_t k = 0; k < 12; ++k) {
    const Batch<double> z =
        Noise{static_cast<std::uint64_t>(dimension), Purpose::choice, k + 2}.batch<double>(dimension + 2,
                                                                                           dimension);
    const Batch<double> root =
        z.bottomRows(dimension) * (0.15 * std::exp(z(1, 0) / 2) / std::sqrt(dimension));
    components.push_back(
        {std::exp(0.7 * z(1, 1)), 0.6 * z.row(0).transpose(), root.transpose().lazyProduct(root)});
    components.back().covariance.diagonal().array() += 1e-3;
  }
  return Mixture<float>(components);
}

void solver_table(const Target& target) {
  constexpr Index count = 8192;
  constexpr int seeds = 10;
  std::println("\n`{}`, where exact draws score {:.3f}:\n", target.name, target.exact(count, seeds).w2);
  std::println(
      "| Solver, steps | Plain | `exact` | Plain at its calls | `moments` | Calibrated "
      "|\n|---|---|---|---|---|---|");
  for (const auto& [solver, steps] : {std::pair{"euler-maruyama", 10},
                                      {"ddpm", 10},
                                      {"ddim", 5},
                                      {"ddim", 10},
                                      {"unipc-3", 5},
                                      {"dpmpp-2m", 30}}) {
    const Sampler sampler{make_solver(solver), make_grid(target.model.schedule(), {.steps = steps})};
    const Sampler longer{sampler.solver, make_grid(target.model.schedule(), {.steps = 2 * steps - 1})};
    std::println("| {}, {} | {:.3f} | {:.3f} | {:.3f} | {:.3f} | {:.3f} |", solver, steps,
                 target.run(sampler, count, seeds).w2,
                 target.run(sampler, count, seeds, Gradient{.form = Form::exact}).w2,
                 target.run(longer, count, seeds).w2, target.run(sampler, count, seeds, Gradient{}).w2,
                 target.calibrated(sampler, count, seeds).w2);
    std::fflush(stdout);
  }
}

void best_plain_row(const Target& target) {
  constexpr Index count = 32768;
  constexpr int seeds = 4;
  const Batch<float> truth = target.mixture.draw(count, 1000);
  std::vector<std::pair<double, rivals::Pair>> pairs;
  for (const rivals::Pair& pair : rivals::plain_pairs(target.model.schedule(), 5, {0.4, 0.2, 0.1, 0.05})) {
    pairs.emplace_back(
        sliced_wasserstein(sample(target.model, pair.sampler, {.count = 8192, .seed = 99}).samples, truth,
                           16),
        pair);
  }
  std::sort(pairs.begin(), pairs.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  std::pair<Figures, const rivals::Pair*> best{{INFINITY}, nullptr};
  for (std::size_t i = 0; i < 4; ++i) {
    const Figures figures = target.run(pairs[i].second.sampler, count, seeds);
    if (figures.w2 < best.first.w2) best = {figures, &pairs[i].second};
  }
  const Figures exact = target.exact(count, seeds);
  const Figures clusters = target.score(count, seeds, [&](std::uint64_t seed) {
    Batch<float> x = Noise{seed}.batch<float>(count, target.model.dimension());
    target.sketch.clusters.draw(x, {});
    return x;
  });
  const Figures ours = target.calibrated(5, count, seeds);
  std::println("| {} | {}, {} | {:.4f} | {:.4f} | {:.4f} | {:.4f} | {:+.2f} | {:+.2f} | {:+.2f} |",
               target.name, best.second->solver, best.second->grid, best.first.w2, ours.w2, clusters.w2,
               exact.w2, best.first.negative_log_likelihood - exact.negative_log_likelihood,
               ours.negative_log_likelihood - exact.negative_log_likelihood,
               clusters.negative_log_likelihood - exact.negative_log_likelihood);
  std::fflush(stdout);
}

}  // namespace

int main() {
  std::vector<Target> targets;
  for (const std::string name : {"plane", "d32"}) {
    solver_table(targets.emplace_back(Target{
        name, io::read_mixture<float>(text(CHARDIFF_SOURCE_DIR, "/examples/models/", name, ".json"))}));
  }
  for (const Index dimension : {2, 5, 16})
    targets.push_back({text("random, d = ", dimension), random_mixture(dimension)});
  std::println(
      "\n| Mixture | Best plain pair | Its sliced W2 | Calibrated | Clusters alone | Exact draws | NLL "
      "error, plain | "
      "calibrated | clusters alone |");
  std::println("|---|---|---|---|---|---|---|---|---|");
  for (const Target& target : targets) best_plain_row(target);
}
