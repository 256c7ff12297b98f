// Plain, guided and calibrated sampling side by side on a Gaussian mixture: demo MIXTURE.json PICTURE.png

#include <cstdio>
#include <print>

#include "chardiff/chardiff.hpp"
#include "chardiff/io/mixture.hpp"
#include "chardiff/io/picture.hpp"

using namespace chardiff;

int main(int argc, char** argv) try {
  require(argc == 3, "usage: demo MIXTURE.json PICTURE.png");
  const Mixture<float> mixture = io::read_mixture<float>(argv[1]);
  const Model<float> model = mixture.model();
  const Batch<float> truth = mixture.draw(65536, 1);
  const Sketch<float> sketch = make_sketch(mixture.draw(50000, 2));
  const Sampler sampler{EulerMaruyama{}, make_grid(model.schedule(), {.steps = 10})};
  const Index count = 8192;

  std::vector<io::Picture> panels;
  const auto show = [&](const char* name, const Result<float>& run) {
    std::println("{:<34} {:11} {:10.3f} {:15.2f}", name, run.model_calls,
                 sliced_wasserstein(run.samples, truth, 32), mixture.log_density(run.samples).mean());
    panels.push_back(io::scatter_plot<float>(run.samples, truth, 280));
  };
  std::println("{:<34} {:>11} {:>10} {:>15}", "", "model calls", "sliced W2", "log-likelihood");
  show("Euler-Maruyama, plain", sample(model, sampler, {.count = count}));
  show("  with the exact gradient",
       sample(model, sampler, {.count = count, .guide = Gradient{.form = Form::exact}}));
  show("  with the moments guide", sample(model, sampler, {.count = count, .guide = Gradient{}}));
  show("  calibrated", sample(model, calibrate(model, sampler, sketch), {.count = count}));
  show("Calibrated, solver and grid chosen", sample(model, calibrate(model, 5, sketch), {.count = count}));
  show("Exact draws", {mixture.draw(count, 3)});
  io::Picture::row(panels).save(argv[2]);
  std::println("\n{} shows these from left to right.", argv[2]);
} catch (const Error& error) {
  std::println(stderr, "demo: {}", error.what());
  return 1;
}
