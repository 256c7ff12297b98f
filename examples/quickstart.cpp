#include <chardiff/chardiff.hpp>
#include <iostream>

int main() {
  using namespace chardiff;
  // Your network goes here. This is the exact noise prediction for pixels with a variance of 4.
  const auto network = [](ConstView<float> x, const Level& level) {
    return x * float(level.sigma / (4 * level.alpha * level.alpha + level.sigma * level.sigma));
  };
  const Model<float> model(network, {.shape = {3, 64, 64}, .predicts = Prediction::noise});
  const Sampler sampler{make_solver("ddpm"), make_grid(model.schedule(), {.steps = 8})};
  const auto plain = sample(model, sampler, {.count = 1});
  const auto guided = sample(model, sampler, {.count = 1, .guide = Gradient{}});
  std::cout << "variance, plain: " << plain.samples.array().square().mean()
            << ", guided: " << guided.samples.array().square().mean() << '\n';
}
