#include "chardiff/solver/defaults.hpp"

#include "chardiff/sample.hpp"
#include "chardiff/solver/catalogue.hpp"
#include "support/check.hpp"

// What happens when a grid, a seed or a thread count is left out.
namespace default_tests {

using namespace chardiff;

/// The deviation that a sampler gives to N(0, 0.5^2), if the network's output is this many times the exact
/// one.
double deviation(const ModelOptions& options, const Sampler& sampler, double factor) {
  const auto network = [&](ConstView<float> x, const Level& level, View<float> out) {
    const Conversion weights = conversion(options.predicts, level);
    const double exact = 0.25 * level.alpha / (0.25 * level.alpha * level.alpha + level.sigma * level.sigma);
    out = x * static_cast<float>(factor * (exact - weights.state) / weights.output);
  };
  return sample(Model<float>(network, options), sampler, {.count = 1}).samples.norm() /
         std::sqrt(options.shape[0]);
}

TEST_CASE("No solver diverges on its default grid, with an exact model or one that is 1% off", "[quality]") {
  const std::vector<Schedule> schedules{Schedule::discrete(),
                                        Schedule::discrete({.betas = Betas::cosine}),
                                        Schedule::discrete({Betas::scaled_linear, 0.00085, 0.012}),
                                        Schedule::discrete({.zero_terminal_snr = true}),
                                        Schedule::vp(),
                                        Schedule::vp(Betas::cosine),
                                        Schedule::sub_vp(),
                                        Schedule::ve(),
                                        Schedule::flow()};
  for (std::size_t index = 0; index < schedules.size(); ++index) {
    const bool from_pure_noise = std::isinf(schedules[index].ratio(schedules[index].last_time));
    for (const Prediction predicts : {Prediction::noise, Prediction::v}) {
      const ModelOptions options{{1024}, predicts, schedules[index]};
      for (const auto& [name, make] : solver_names().entries) {
        if (from_pure_noise && (predicts == Prediction::noise || name == "euler-maruyama"))
          continue;  // Refused.
        double most = 0;
        double least_from_10 = 1;
        for (const int steps : {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 14, 15, 25, 50}) {
          const Sampler sampler = default_sampler(options, steps, make({}));
          for (const double factor : {1.0, 1.01}) {
            const double found = deviation(options, sampler, factor);
            most = std::max(most, found);
            if (steps >= 10) least_from_10 = std::min(least_from_10, found);
          }
        }
        CAPTURE(index, predicts, name);
        CHECK(most < 1);
        CHECK(least_from_10 > 0.3);
      }
    }
  }
}

TEST_CASE("On cosine betas every solver is near the truth at 10 steps of make_grid's default") {
  const ModelOptions options{.shape = {4096}, .schedule = Schedule::discrete({.betas = Betas::cosine})};
  for (const auto& [name, make] : solver_names().entries) {
    CAPTURE(name);
    const Sampler sampler{make({}), make_grid(options.schedule, {.steps = 10})};
    for (const double factor : {1.0, 1.01}) CHECK(std::abs(deviation(options, sampler, factor) - 0.5) < 0.2);
  }
}

TEST_CASE("An image's grid starts high enough to drown its layout") {
  for (const int steps : {5, 10})
    CHECK(default_sampler({{1, 28, 28}, Prediction::v}, steps, EulerMaruyama{}).grid.levels[0].ratio() > 14);
}

TEST_CASE("A grid that is safe is not changed") {
  const ModelOptions options{.shape = {1}};
  for (const int steps : {2, 5, 20, 100})
    CHECK(default_sampler(options, steps).grid == make_grid(options.schedule, {.steps = steps}));
}

TEST_CASE("Steppers draw different noise unless they are given a seed") {
  const Sampler sampler{make_solver("ddpm"), make_grid(Schedule::discrete(), {.steps = 3})};
  const auto step = [&](const StepOptions<float>& options) {
    Batch<float> x = Batch<float>::Zero(1, 8);
    Stepper<float>(sampler, options).advance(x, Batch<float>(x));
    return x;
  };
  CHECK(step({}) != step({}));
  CHECK(step({.seed = 0}) == step({.seed = 0}));
}

#ifdef _OPENMP
TEST_CASE("The thread count is ours alone") {
  const int theirs = omp_get_max_threads();
  const int before = thread_count();
  set_thread_count(theirs + 2);
  std::vector<int> teams(4);
  detail::for_parts(4, 1, [&](Index i, Index /*one*/) { teams[i] = omp_get_num_threads(); });
  CHECK(teams[0] == theirs + 2);
  CHECK(omp_get_max_threads() == theirs);
  set_thread_count(before);
}
#endif

}  // namespace default_tests
