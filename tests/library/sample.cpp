#include "chardiff/sample.hpp"

#include "chardiff/guide/gradient.hpp"
#include "chardiff/schedule/spacing.hpp"
#include "chardiff/solver/catalogue.hpp"
#include "support/check.hpp"
#include "support/targets.hpp"

namespace sample_tests {

using namespace chardiff;
using Input = ConstView<float>;

Sampler ddpm(int steps) { return {make_solver("ddpm"), make_grid(Schedule::discrete(), {.steps = steps})}; }

/// The exact noise prediction for unit normal data.
Batch<float> unit_normal(Input x, const Level& level) { return static_cast<float>(level.sigma) * x; }

TEST_CASE("The observer sees every step and can cancel") {
  const Model<float> model(unit_normal, {.shape = {3}});
  std::vector<Batch<float>> trajectory;
  const auto record = [&](const Progress<float>& progress) {
    CHECK(progress.move.step == static_cast<int>(trajectory.size()));
    trajectory.emplace_back(progress.x);
    return true;
  };
  const auto whole = sample(model, ddpm(6), {.count = 5, .observer = record});
  REQUIRE(trajectory.size() == 6);
  CHECK(trajectory.back() == whole.samples);
  CHECK(!whole.cancelled);

  const auto part =
      sample(model, ddpm(6), {.count = 5, .observer = [](const auto& p) { return p.move.step < 2; }});
  CHECK(part.cancelled);
  CHECK(part.model_calls == 3);
  CHECK(part.samples == trajectory[2]);
}

TEST_CASE("The caller's own noise replaces the seed's") {
  const Model<float> model(unit_normal, {.shape = {3}});
  const Batch<float> start = Noise{9}.batch<float>(5, 3);
  const auto noise = [](View<float> out, int step) { Noise{9}.at(step + 1).fill(out); };
  CHECK(sample(model, ddpm(6), {.start = start, .noise = noise}).samples ==
        sample(model, ddpm(6), {.count = 5, .seed = 9}).samples);
}

TEST_CASE("A guide's Jacobian products count as model calls") {
  Index rows = 0;
  const Model<float> model(
      [&](Input x, const Level& level) { return rows += x.rows(), unit_normal(x, level); }, {.shape = {3}});
  for (const Form form : {Form::exact, Form::tweedie, Form::published}) {
    rows = 0;
    CHECK(sample(model, ddpm(5), {.count = 64, .guide = Gradient{.form = form}}).model_calls == 9);
    CHECK(rows == 9 * 64);
  }
}

TEST_CASE("Faults are reported with their cause and step") {
  int calls = 0;
  const Model<float> failing(
      [&](Input x, const Level& level) {
        Batch<float> out = unit_normal(x, level);
        if (++calls == 3) out(1, 2) = INFINITY;
        return out;
      },
      {.shape = {3}});
  CHECK_REFUSED(sample(failing, ddpm(5), {.count = 4, .first = 10}),
                "step 2: the model's output is not finite: inf in sample 11, coordinate 2");

  const Model<float> narrow([](Input x, const Level&) { return x.leftCols(2); }, {.shape = {3}});
  CHECK_REFUSED(sample(narrow, ddpm(5), {.count = 4}),
                "step 0: the model's output has shape (4, 2), expected (4, 3)");

  const Model<float> huge([](Input x, const Level&) { return Batch<float>::Constant(x.rows(), 3, 3e38F); },
                          {.shape = {3}});
  CHECK_REFUSED(sample(huge, ddpm(5), {.count = 4}), "step 0: the state is not finite");

  const Model<float> model(unit_normal, {.shape = {3}});
  const Batch<float> wide = Batch<float>::Zero(4, 5);
  CHECK_REFUSED(sample(model, ddpm(5), {.start = wide}),
                "the starting noise has shape (4, 5), expected (4, 3)");
  for (const Index first : {Index{-1}, std::numeric_limits<Index>::max()})
    CHECK_REFUSED(sample(model, ddpm(5), {.count = 1, .first = first}), "first must be between");
  for (const Schedule& other : {Schedule::ve(), Schedule::flow(), Schedule::discrete({.beta_end = 0.03})})
    CHECK_REFUSED(sample(model, {Ddim{}, make_grid(other)}, {.count = 1}), "another schedule");
  CHECK_REFUSED(sample(model, ddpm(5), {}), "count must be at least 1");
  CHECK_REFUSED(sample(model, ddpm(5), {.count = 63, .guide = Gradient{}}),
                "at least 64 samples of so short a vector, got 63");
  CHECK_REFUSED(sample(model, ddpm(5), {.count = 64, .guide = Gradient{.strength = NAN}}), "strength");
  CHECK_REFUSED(Model<float>(unit_normal, {}), "shape");
}

}  // namespace sample_tests
