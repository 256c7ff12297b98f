// Three ways to use a calibration and the data-free guide: in our loop, in your loop with our solver, and
// in a sampler that is all yours. The exit status says whether they agree.

#include <chardiff/chardiff.hpp>
#include <iostream>

using namespace chardiff;

namespace {

/// Stands for your network: the exact noise prediction for data that is -1 or 1 in each coordinate.
void network(const float* x, const Level& level, float* noise, Index size) {
  for (Index i = 0; i < size; ++i) {
    const double clean = std::tanh(level.alpha * x[i] / (level.sigma * level.sigma));
    noise[i] = static_cast<float>((x[i] - level.alpha * clean) / level.sigma);
  }
}

/// Stands for your sampler's update: one DDIM step in place. It leaves the estimate of x0 in `clean`.
void ddim_step(View<float> x, const Move& move, View<float> clean) {
  Batch<float> noise(x.rows(), x.cols());
  network(x.data(), move.from, noise.data(), x.size());
  clean = (x - move.from.sigma * noise) / move.from.alpha;
  x = move.to.alpha * clean + move.to.sigma * noise;
}

void with_our_solver(const Calibration<float>& calibration, float* buffer, Index rows, Index columns,
                     std::uint64_t seed) {
  View<float> x(buffer, rows, columns);  // Unit normal noise. Nothing is copied.
  Batch<float> output(rows, columns);
  Stepper<float> stepper(calibration.sampler, {.predicts = Prediction::noise, .seed = seed});
  calibration.start(x);
  while (!stepper.done()) {
    const int step = stepper.step_index();
    network(buffer, stepper.prepare(x), output.data(), x.size());
    if (stepper.advance(x, output)) calibration.apply(x, step);
  }
  x *= static_cast<float>(calibration.sampler.grid.end_scale);
}

void with_your_solver(const Calibration<float>& calibration, View<float> x) {
  Batch<float> clean(x.rows(), x.cols());
  const Grid& grid = calibration.sampler.grid;
  calibration.start(x);
  for (int step = 0; step < grid.steps(); ++step) {
    ddim_step(x, grid.move(step), clean);
    calibration.apply(x, step);
  }
}

void with_the_data_free_guide(const Model<float>& model, const Grid& grid, View<float> x) {
  Batch<float> clean(x.rows(), x.cols());
  const auto guide = Gradient{}(Setting<float>{.model = model, .count = x.rows()});
  for (int step = 0; step < grid.steps(); ++step) {
    const Batch<float> before = x;
    ddim_step(x, grid.move(step), clean);
    guide->observe(before, clean, grid.move(step));
    guide->apply(x, grid.move(step));
  }
}

}  // namespace

int main() {
  const auto predict = [](ConstView<float> x, const Level& level, View<float> out) {
    network(x.data(), level, out.data(), x.size());
  };
  const Model<float> model(predict, {.shape = {3}, .predicts = Prediction::noise, .id = "signs, version 1"});
  const Sampler sampler{Ddim{}, make_grid(model.schedule(), {.steps = 4})};
  const Calibration<float> calibration =
      calibrate(model, sampler, sketch_model(model, {.count = 4096}), {.count = 4096});
  const Batch<float> noise = Noise{}.batch<float>(256, 3);
  const Batch<float> ours = sample(model, calibration, {.start = noise}).samples;

  Batch<float> stepped = noise;
  with_our_solver(calibration, stepped.data(), 256, 3, 0);
  Batch<float> yours = noise;
  with_your_solver(calibration, yours);
  Batch<float> guided = noise;
  with_the_data_free_guide(model, sampler.grid, guided);
  guided -= sample(model, sampler, {.start = noise, .guide = Gradient{}}).samples;

  const float worst = std::max(
      {(stepped - ours).cwiseAbs().mean(), (yours - ours).cwiseAbs().mean(), guided.cwiseAbs().mean()});
  std::cout << "calibration kept " << verdict_names().name(calibration.validation.kept)
            << "; the loops differ by " << worst << '\n';
  return worst < 1e-3 ? 0 : 1;
}
