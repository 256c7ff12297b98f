#include "support/gaussian.hpp"

namespace stepper_tests {

using namespace chardiff;
using testing::relative_error;

const testing::Gaussian gaussian;

TEST_CASE("Stepping by hand on the caller's buffer gives what sample gives") {
  const Model<float> model = gaussian.model<float>(Schedule::discrete(), 700);
  const Index rows = 2;
  const Index columns = 700;
  const auto network = [&](const float* x, double time, float* out) {
    const Level level = model.schedule().at_time(time);
    for (Index i = 0; i < rows * columns; ++i) {
      out[i] = static_cast<float>(level.sigma * (x[i] - level.alpha * gaussian.mean) /
                                  std::pow(gaussian.spread(level), 2));
    }
  };
  for (const Solver& solver : testing::all_solvers()) {
    const Sampler sampler{solver, make_grid(model.schedule(), {.steps = 6})};
    std::vector<float> state(rows * columns);
    std::vector<float> output(rows * columns);

    const View<float> x(state.data(), rows, columns);
    Noise{7}.fill(x);
    Stepper<float> stepper(sampler, {.predicts = Prediction::noise, .seed = 7});
    while (!stepper.done()) {
      const Level level = stepper.prepare(x);
      network(state.data(), level.time, output.data());
      stepper.advance(x, {output.data(), rows, columns});
    }

    CAPTURE(solver);
    CHECK(relative_error(x, sample(model, sampler, {.count = rows, .seed = 7}).samples) < 1e-4);
  }
}

TEST_CASE("Every solver carries a move made between steps") {
  // With a constant estimate of x0, the flow scales a displacement by the ratio of the sigmas.
  const Grid grid = testing::open_grid(Schedule::vp(), 8);
  const Model<double> constant = testing::Gaussian{.deviation = 0}.model(grid.schedule, 1);
  for (const Solver& solver : {make_solver("ddim"), make_solver("heun"), make_solver("dpmpp-3m"),
                               make_solver("unipc-2"), make_solver("unipc-3")}) {
    const auto run = [&](double push) {
      Batch<double> x = Batch<double>::Ones(1, 1);
      Stepper<double> stepper({solver, grid});
      while (!stepper.done()) {
        stepper.step(x, constant);
        if (stepper.step_index() == 4) x(0, 0) += push;
      }
      return x(0, 0);
    };
    CAPTURE(solver);
    CHECK(std::abs(run(1) - run(0) - grid.levels[8].sigma / grid.levels[4].sigma) < 1e-12);
  }
}

TEST_CASE("A stepper refuses misuse, and a refused output leaves the run intact") {
  const Sampler sampler{Dpmpp{}, make_grid(Schedule::vp(), {.steps = 2})};
  const Batch<double> ones = Batch<double>::Ones(2, 3);
  Batch<double> x = ones;
  Stepper<double> stepper(sampler);
  const Batch<double> wide = Batch<double>::Ones(2, 4);
  const Batch<double> broken = ones * std::nan("");
  CHECK_REFUSED(stepper.advance(x, wide), "step 0: the model's output has shape (2, 4)");
  CHECK_REFUSED(stepper.advance(x, broken), "not finite");
  CHECK((x == ones));
  CHECK(stepper.advance(x, ones));
  Batch<double> other = wide;
  CHECK_REFUSED(stepper.advance(other, wide), "the state has shape");
  CHECK(stepper.advance(x, ones));
  CHECK(stepper.done());
  CHECK_REFUSED(stepper.prepare(x), "finished");
  const Sampler noisy{Ddim{.eta = 1}, make_grid(Schedule::discrete())};
  CHECK_REFUSED(Stepper<double>(noisy, {.first = -1}).advance(x, x), "first must be between");

  Stepper<double> learned({Ddim{.eta = 1, .variance = Ddim::Variance::learned}, sampler.grid});
  CHECK_REFUSED(learned.advance(x, ones), "learned variances");
  const Batch<double> many = Batch<double>::Ones(2, 2000);
  Batch<double> variance = many;
  variance(1, 1999) = -1;
  x = many;
  CHECK_REFUSED(learned.advance(x, many, variance), "negative");
  CHECK((x == many));
}

/// The explicit midpoint method, with the middle in log-SNR. Two model calls for each step.
struct Midpoint {
  static constexpr const char* name = "midpoint";
  static int order() { return 2; }
  static void settings(auto /*visit*/) {}

  static void step(Context& context, const Move& move) {
    const Sum start = context.keep(context.x());
    const Sum first = context.denoise(move.from).clean;
    if (!move.finite()) return context.advance(move, first);
    const Level middle = context.schedule().at_ratio(std::sqrt(move.from.ratio() * move.to.ratio()));
    context.advance({move.from, middle}, first);
    context.advance(move, start, context.denoise(middle).clean);
  }
};

TEST_CASE("A solver written outside the library runs at its order") {
  const auto error = [](int steps) {
    const Grid grid = testing::open_grid(Schedule::vp(), steps);
    const Batch<double> z = Batch<double>::Ones(1, 3);
    const Batch<double> start = gaussian.state(grid.levels[0], z);
    const auto result = sample(gaussian.model(grid.schedule), {Midpoint{}, grid}, {.start = start});
    return relative_error(result.samples, gaussian.state(grid.levels.back(), z));
  };
  CHECK(std::abs(std::log2(error(50) / error(100)) - Midpoint::order()) < 0.15);
}

struct Forgetful : Midpoint {
  static void step(Context& context, const Move& move) {
    const Sum first = context.denoise(move.from).clean;
    context.advance(move, first);
    context.move_to(first);
  }
};

TEST_CASE("A solver that reads an overwritten state is refused") {
  const Sampler sampler{Forgetful{}, make_grid(Schedule::vp())};
  CHECK_REFUSED(Plan(sampler, Prediction::noise), "keep()");
}

}  // namespace stepper_tests
