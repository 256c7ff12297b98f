// A LibTorch network as the model, with its exact Jacobian product from autograd. It learns a ring first.

#include <torch/csrc/autograd/autograd.h>
#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/adam.h>

#include <numbers>
#include <print>

#include "chardiff/guide/gradient.hpp"
#include "chardiff/metric/wasserstein.hpp"
#include "chardiff/sample.hpp"
#include "chardiff/schedule/spacing.hpp"
#include "chardiff/solver/ddim.hpp"

namespace {

using chardiff::Level;
using Input = chardiff::ConstView<float>;
using Output = chardiff::View<float>;

/// A tensor over the same memory.
torch::Tensor as_tensor(Input rows) {
  return torch::from_blob(const_cast<float*>(rows.data()), {rows.rows(), rows.cols()});
}

torch::Tensor ring(int count) {
  const torch::Tensor angle = 2 * std::numbers::pi * torch::rand({count, 1});
  return torch::cat({angle.cos(), angle.sin()}, 1) + 0.05 * torch::randn({count, 2});
}

/// Learns the flow velocity, noise - x0, from the state and the time.
torch::nn::Sequential train() {
  using torch::nn::Linear;
  using torch::nn::SiLU;
  torch::nn::Sequential network(Linear(3, 64), SiLU(), Linear(64, 64), SiLU(), Linear(64, 2));
  torch::optim::Adam optimiser(network->parameters(), 5e-3);
  for (int i = 0; i < 2000; ++i) {
    const torch::Tensor clean = ring(512);
    const torch::Tensor noise = torch::randn_like(clean);
    const torch::Tensor time = torch::rand({512, 1});
    optimiser.zero_grad();
    torch::mse_loss(network->forward(torch::cat({clean.lerp(noise, time), time}, 1)), noise - clean)
        .backward();
    optimiser.step();
  }
  return network;
}

chardiff::Model<float> as_model(torch::nn::Sequential network) {
  auto forward = [network](const torch::Tensor& x, const Level& level) mutable {
    return network->forward(torch::cat({x, torch::full({x.size(0), 1}, level.time)}, 1));
  };
  auto predict = [forward](Input x, const Level& level, Output out) mutable {
    const torch::NoGradGuard no_grad;
    as_tensor(out).copy_(forward(as_tensor(x), level));
  };
  auto pullback = [forward](Input x, const Level& level, Input v, Output out) mutable {
    const torch::Tensor input = as_tensor(x).requires_grad_();
    as_tensor(out).copy_(torch::autograd::grad({forward(input, level)}, {input}, {as_tensor(v)})[0]);
  };
  return {predict,
          {.shape = {2}, .predicts = chardiff::Prediction::flow, .schedule = chardiff::Schedule::flow()},
          pullback};
}

}  // namespace

int main() {
  torch::manual_seed(0);
  const chardiff::Model<float> model = as_model(train());
  const chardiff::Sampler sampler{
      chardiff::Ddim{.eta = 1},
      chardiff::make_grid(model.schedule(), {.steps = 10, .spacing = chardiff::Spacing::trailing})};
  const int count = 8192;
  const torch::Tensor data = ring(count);
  const auto report = [&](const char* name, chardiff::GuideMaker<float> guide) {
    const auto result = sample(model, sampler, {.count = count, .guide = std::move(guide)});
    std::println("{:<8} sliced W2 {:.4f}, {} model calls", name,
                 chardiff::sliced_wasserstein(result.samples, Input(data.data_ptr<float>(), count, 2)),
                 result.model_calls);
  };
  report("plain", {});
  report("gradient", chardiff::Gradient{.form = chardiff::Form::exact});
}
