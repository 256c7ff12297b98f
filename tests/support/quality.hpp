#pragma once

#include "chardiff/metric/wasserstein.hpp"
#include "chardiff/sample.hpp"
#include "chardiff/schedule/spacing.hpp"
#include "chardiff/solver/catalogue.hpp"
#include "support/check.hpp"
#include "support/targets.hpp"

// Guided runs against plain ones, on the same noise.
namespace testing {

inline chardiff::Sampler sampler(const char* solver, int steps,
                                 const chardiff::Schedule& schedule = chardiff::Schedule::discrete()) {
  return {chardiff::make_solver(solver), make_grid(schedule, {.steps = steps})};
}

struct Comparison {
  double ratio = 0;  ///< Guided sliced W2 over plain, the mean of the seeds.
  double plain_off = 0;
  double guided_off = 0;
  double samples = 0;

  void check_not_worse(double more_off = 3e-4) const {
    CAPTURE(ratio, plain_off, guided_off);
    CHECK(ratio <= 1.05);
    // A share cannot be told from another more finely than two standard errors, and exact draws too have a
    // few off.
    CHECK(guided_off <= plain_off + more_off + 2 * std::sqrt((plain_off + guided_off) / samples));
  }
};

struct Target {
  chardiff::Mixture<float> mixture;
  Batch<float> truth = mixture.draw(32768, 1000);

  explicit Target(const std::vector<Component>& components) : mixture(components) {}

  [[nodiscard]] double distance(const Batch<float>& x) const {
    return chardiff::sliced_wasserstein(x, truth, 16);
  }

  /// `guided(seed)` returns the samples to set against the plain run with that seed.
  template <class Guided>
  [[nodiscard]] Comparison compare_with(const chardiff::Sampler& plain_sampler, const Guided& guided,
                                        int seeds = 4) const {
    Comparison result;
    for (std::uint64_t seed = 0; seed < static_cast<std::uint64_t>(seeds); ++seed) {
      const Batch<float> x = guided(seed);
      const Batch<float> plain =
          sample(mixture.model(plain_sampler.grid.schedule), plain_sampler, {.count = x.rows(), .seed = seed})
              .samples;
      result.ratio += distance(x) / distance(plain) / seeds;
      result.plain_off += share_off(mixture, plain) / seeds;
      result.guided_off += share_off(mixture, x) / seeds;
      result.samples += static_cast<double>(x.rows());
    }
    return result;
  }

  [[nodiscard]] Comparison compare(const chardiff::Sampler& sampler, const chardiff::GuideMaker<float>& guide,
                                   Index count = 4096, int seeds = 4) const {
    const auto model = mixture.model(sampler.grid.schedule);
    return compare_with(
        sampler,
        [&](std::uint64_t seed) {
          return sample(model, sampler, {.count = count, .seed = seed, .guide = guide}).samples;
        },
        seeds);
  }
};

}  // namespace testing
