#include "chardiff/guide/gradient.hpp"
#include "chardiff/solver/defaults.hpp"
#include "support/fields.hpp"
#include "support/guide_sweep.hpp"
#include "support/quality.hpp"

// The guide for one sample at a time.
namespace single_guide_tests {

using namespace chardiff;
using testing::relative_error;
using testing::guide_sweep::pixel_errors;

TEST_CASE("A guided image, signal, video or long vector does not depend on its batch") {
  const Shape shape = GENERATE(Shape{2, 8, 8}, Shape{1, 40}, Shape{2, 2, 8, 8}, Shape{65});
  const Model<float> model = testing::two({shape});
  const Sampler sampler = testing::sampler("ddpm", 6);
  for (const Form form : {Form::moments, shape.size() > 1 ? Form::patches : Form::moments}) {
    const Batch<float> all = sample(model, sampler, {.count = 70, .guide = Gradient{form}}).samples;
    const Result<float> one = sample(model, sampler, {.count = 1, .first = 33, .guide = Gradient{form}});
    CHECK(relative_error(one.samples, all.row(33)) < 1e-4);
    CHECK(relative_error(one.samples, sample(model, sampler, {.count = 1, .first = 33}).samples) > 0.05);
    CHECK(one.model_calls == (form == Form::moments ? 6 : 11));
  }
}

TEST_CASE("Guided steps of a first-order solver gain at five, and from ten beat twice as many") {
  for (const char* solver : {"ddpm", "ddim", "euler-maruyama", "predictor-corrector"}) {
    const auto run = [&](int steps) { return pixel_errors(Schedule::discrete(), 6, 3, solver, steps, 128); };
    CAPTURE(solver);
    CHECK(run(5)[1] < run(5)[0]);
    for (const int steps : {10, 20}) CHECK(run(steps)[1] < run(2 * steps)[0]);
  }
}

TEST_CASE("The guide does not overshoot on exact models, at any scale") {
  const Schedule schedule = GENERATE(Schedule::discrete(), Schedule::flow());
  for (const auto& [a, s] : testing::guide_sweep::tones) {
    for (const char* solver : {"ddpm", "ddim", "dpmpp-2m-sde"}) {
      for (const int steps : {3, 5, 10, 20}) {
        const auto [plain, guided] = pixel_errors(schedule, a, s, solver, steps, 128);
        CAPTURE(schedule.process, a, s, solver, steps);
        CHECK(guided < 1.05 * plain + 0.015);
      }
    }
  }
}

TEST_CASE("Deterministic solvers of higher order are left as they are") {
  const Model<float> model = testing::two({{2, 6, 6}});
  for (const char* solver : {"unipc-2", "dpmpp-2m", "ipndm", "heun"}) {
    const Sampler sampler = testing::sampler(solver, 6);
    CHECK(sample(model, sampler, {.count = 2, .guide = Gradient{}}).samples ==
          sample(model, sampler, {.count = 2}).samples);
  }
}

TEST_CASE("A plan's weights are those of the solver's formula") {
  const Sampler sampler = testing::sampler("dpmpp-2m-sde", 6);
  const Move move = sampler.grid.move(3);
  const double kept = move.rho() * move.rho();
  const StepWeights found = Plan(sampler, Prediction::clean).weights()[3].value_or(StepWeights{});
  CHECK(found.state == Approx(kept * move.to.alpha / move.from.alpha));
  CHECK(found.clean == Approx(move.to.alpha * (1 - kept)));
  CHECK(found.change == Approx(found.clean * move.h() / (2 * sampler.grid.move(2).h())));
  CHECK(found.noise == Approx(move.to.sigma * std::sqrt(1 - kept)));
  for (const char* longer : {"ipndm", "dpmpp-3m-sde"})
    CHECK(!Plan(testing::sampler(longer, 6), Prediction::clean).weights()[3]);
}

TEST_CASE("Without the sampler, the guide infers a step and does not push twice") {
  const Model<float> model = testing::two({{4, 32, 32}});
  const GuideMaker<float> blind = [](Setting<float> setting) {
    setting.sampler = nullptr;
    return Gradient{}(setting);
  };
  const auto run = [&](const char* solver, const GuideMaker<float>& guide) {
    return sample(model, testing::sampler(solver, 8), {.count = 1, .guide = guide}).samples;
  };
  CHECK(relative_error(run("ddim", blind), run("ddim", Gradient{})) < 0.01);
  CHECK(relative_error(run("dpmpp-2m", blind), run("ddim", Gradient{})) < 0.01);
  CHECK(relative_error(run("ddpm", blind), run("ddpm", Gradient{})) <
        0.25 * relative_error(run("ddpm", {}), run("ddpm", Gradient{})));
}

TEST_CASE("An estimate that swings further than its news is not followed") {
  const Model<float> model = testing::two({{1, 8, 8}});
  const Sampler sampler = testing::sampler("ddim", 5);
  // From an estimate of 0, with a state that says 1.
  const auto push = [&](float estimate) {
    const auto guide = Gradient{}(Setting<float>{.model = model, .count = 1, .sampler = &sampler});
    Batch<float> x(1, 64);
    for (const int step : {0, 1}) {
      x.setConstant(static_cast<float>(sampler.grid.levels[step].alpha));
      guide->observe(x, Batch<float>(Batch<float>::Constant(1, 64, step == 0 ? 0 : estimate)),
                     sampler.grid.move(step));
    }
    guide->apply(x.setZero(), sampler.grid.move(1));
    return x(0, 0);
  };
  CHECK(push(0.5) > 0);
  CHECK(push(0.99F) / 0.99 <
        push(0.5) / 0.5);  // An estimate that follows all its news has little left to add.
  CHECK(push(4) < push(1.01F) / 10);
  CHECK(push(-1) == Approx(0).margin(1e-9));
}

}  // namespace single_guide_tests
