#include "chardiff/guide/gradient.hpp"
#include "support/guide_sweep.hpp"
#include "support/quality.hpp"

namespace gradient_quality_tests {

using namespace chardiff;
using testing::Target;

TEST_CASE("The exact gradient improves Euler-Maruyama, and leaves a converged run alone", "[quality]") {
  const Target plane(testing::example_mixture<float>("plane").components());
  const Gradient exact{.form = Form::exact};
  CHECK(plane.compare(testing::sampler("euler-maruyama", 10), exact, 8192).ratio < 0.8);
  CHECK(plane.compare(testing::sampler("dpmpp-2m", 30), exact).ratio < 1.05);
}

TEST_CASE("The exact gradient keeps samples on narrow modes and thin planes", "[quality]") {
  for (const auto& components : {testing::ring(), testing::thin_plane()}) {
    const Target target(components);
    for (const auto& [solver, steps] : {std::pair{"ddim", 5}, {"euler-maruyama", 10}, {"dpmpp-2m", 30}}) {
      CAPTURE(components.size(), solver, steps);
      target.compare(testing::sampler(solver, steps), Gradient{.form = Form::exact}).check_not_worse();
    }
  }
}

TEST_CASE("The default guide takes a third or more off the error of first-order solvers, and harms no other",
          "[quality]") {
  for (const auto& [name, counts] : {std::pair{"plane", std::vector{3, 5, 10, 20}}, {"d32", {3, 10}}}) {
    const Target target(testing::example_mixture<float>(name).components());
    for (const int steps : counts) {
      for (const char* solver : {"ddpm", "ddim", "euler-maruyama", "heun", "dpmpp-2m", "unipc-3"}) {
        const Sampler sampler = testing::sampler(solver, steps);
        CAPTURE(name, solver, steps);
        // The last step pushes less than would halve the error, as more leaves samples between modes: see
        // below.
        CHECK(target.compare(sampler, Gradient{}, 4096, 2).ratio <
              (sampler.solver.order() == 1 ? 0.65 : 1.05));
      }
    }
  }
}

TEST_CASE("The default guide's last step does not push samples off their modes when the state is too wide",
          "[quality]") {
  const Mixture<float> bits(testing::sparse_bits(0.5));
  CHECK(testing::guide_sweep::run(bits, "heun", 5, 2048, 1).guided_off < 0.05);
}

TEST_CASE("The default guide does no harm where the start lacks the data's mean", "[quality]") {
  const Mixture<float> bits(testing::sparse_bits(0.5));
  for (const int steps : {2, 3, 5})
    CHECK(testing::guide_sweep::run(bits, "euler-maruyama", steps, 4096, 2).w2 < 1.05);
}

TEST_CASE("The default guide keeps samples on narrow modes and thin planes", "[quality]") {
  for (const auto& components : {testing::ring(), testing::thin_plane()}) {
    for (const char* solver : {"ddim", "euler-maruyama", "dpmpp-2m"}) {
      CAPTURE(components.size(), solver);
      Target(components).compare(testing::sampler(solver, 10), Gradient{}, 2048, 24).check_not_worse();
    }
  }
}

TEST_CASE(
    "The default guide restores the variance of Gaussian data, in many dimensions and on any schedule") {
  const auto denoise = [](ConstView<float> x, const Level& level) {
    return x *
           static_cast<float>(4 * level.alpha / (4 * level.alpha * level.alpha + level.sigma * level.sigma));
  };
  for (const Schedule& schedule : {Schedule::discrete(), Schedule::ve(), Schedule::flow()}) {
    for (const Shape& shape : {Shape{3}, Shape{100}, Shape{1, 10, 10}}) {
      const Model<float> model(denoise,
                               {.shape = shape, .predicts = Prediction::clean, .schedule = schedule});
      const auto error = [&](const GuideMaker<float>& guide) {
        return std::abs(sample(model, testing::sampler("ddim", 8, schedule), {.count = 2048, .guide = guide})
                                .samples.array()
                                .square()
                                .mean() /
                            4 -
                        1);
      };
      CAPTURE(schedule.process, shape);
      const double share = shape == Shape{3} ? 0.3 : 0.4;  // Only short vectors see the batch's variance.
      // A flow starts at pure noise, where the first step's loss cannot be seen.
      CHECK(error(Gradient{}) < (schedule.process == Process::flow ? 0.7 : share) * error({}));
    }
  }
}

}  // namespace gradient_quality_tests
