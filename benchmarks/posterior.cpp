// Sliced W2 to the closed-form posterior of a mixture: the posterior sampler against tuned DPS, at 50 steps.
// Usage: posterior [PROBLEMS], the number of random operators and observations behind each row.

#include "../tests/support/posterior.hpp"

#include <cstdio>
#include <cstdlib>
#include <print>

#include "chardiff/guide/gradient.hpp"
#include "chardiff/io/mixture.hpp"
#include "chardiff/precompiled.hpp"

namespace {

using namespace chardiff;

constexpr Index count = 2048;

struct Case {
  const char* mixture;
  Index measurements;
  double noise;
};

using Figures = Eigen::Array<double, 7, 1>;

Figures measure(const testing::InverseProblem& problem) {
  // DPS is tuned on the very distance that is reported, over both its step and its grid.
  const std::vector<double> steps{0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2};
  const double dps =
      std::min(problem.tuned_dps(count, steps), problem.tuned_dps(count, steps, Spacing::trailing));
  const Sampler sampler = posterior_sampler(problem.prior.schedule());
  const Model<float> model = posterior(problem.prior, problem.observation);
  const Model<float> bare = posterior(problem.prior, problem.observation, {.pilot = 0});
  const Result<float> plain = sample(model, sampler, {.count = count, .seed = problem.run_seed});
  const auto distance = [&](const Model<float>& of, const GuideMaker<float>& guide) {
    return problem.distance(
        sample(of, sampler, {.count = count, .seed = problem.run_seed, .guide = guide}).samples);
  };
  return {problem.distance(problem.exact.draw(count, problem.run_seed)),
          dps,
          problem.distance(plain.samples),
          distance(model, Gradient{}),
          distance(bare, {}),
          distance(bare, Gradient{}),
          static_cast<double>(plain.model_calls)};
}

}  // namespace

int main(int argc, char** argv) {
  const long problems = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 5;
  if (problems < 1) {
    std::fputs("usage: posterior [PROBLEMS]\n", stderr);
    return 2;
  }
  std::puts(
      "| Mixture | Measurements | Noise | Exact draws | Tuned DPS | Default | With the guide | No pilot | No "
      "pilot, with the guide | Calls | Worst ratio to DPS |\n"
      "|---|---|---|---|---|---|---|---|---|---|---|");
  for (const Case& row : {Case{"plane", 1, 0},
                          {"plane", 1, 0.05},
                          {"plane", 1, 0.3},
                          {"d32", 1, 0.1},
                          {"d32", 4, 0.1},
                          {"d32", 8, 0.5},
                          {"d32", 16, 0.02}}) {
    const auto mixture =
        io::read_mixture<float>(text(CHARDIFF_SOURCE_DIR, "/examples/models/", row.mixture, ".json"));
    Figures mean = Figures::Zero();
    double worst = 0;
    for (long seed = 1; seed <= problems; ++seed) {
      const Figures figures =
          measure({mixture, testing::random_operator(row.measurements, mixture.dimension(), seed), row.noise,
                   static_cast<std::uint64_t>(seed)});
      mean += figures / static_cast<double>(problems);
      worst = std::max(worst, figures[2] / figures[1]);
    }
    std::print("| `{}` | {} | {:g} |", row.mixture, row.measurements, row.noise);
    for (const double distance : mean.head<6>()) std::print(" {:.3f} |", distance);
    std::println(" {:.0f} | {:.2f} |", mean[6], worst);
    std::fflush(stdout);
  }
  return 0;
}
