// The default guide against the plain solver. Prints each setting in which it does harm.

#include <cmath>
#include <print>

#include "parts.hpp"
#include "support/guide_sweep.hpp"

namespace {

/// Harm is over 1.05 times the plain error, and over the hundredth of a deviation that chance can add.
void sweep_images() {
  std::println(
      "\n| Solver, on images | Settings | Guided over plain | Harmed | Most error added "
      "|\n|---|---|---|---|---|");
  for (const char* solver :
       {"ddpm", "ddim", "predictor-corrector", "dpmpp-2m-sde", "dpmpp-3m-sde", "euler-maruyama"}) {
    int settings = 0;
    int harmed = 0;
    double logarithms = 0;
    double added = 0;
    for (const auto& [a, s] : testing::guide_sweep::tones) {
      for (const auto& schedule : {chardiff::Schedule::discrete(), chardiff::Schedule::flow()}) {
        for (const int steps : {2, 3, 5, 10, 20}) {
          const auto [plain, guided] = testing::guide_sweep::pixel_errors(schedule, a, s, solver, steps, 512);
          ++settings;
          harmed += guided > 1.05 * plain + 0.01 ? 1 : 0;
          logarithms += std::log(guided / plain);
          added = std::max(added, guided - plain);
        }
      }
    }
    std::println("| {} | {} | {:.2f} | {} | {:.2f} |", solver, settings, std::exp(logarithms / settings),
                 harmed, added);
  }
}

}  // namespace

bool sweep_guide() {
  std::println(
      "| Target | Solver | Steps | Sliced W2, guided over plain | Off, plain | Off, guided "
      "|\n|---|---|---|---|---|---|");
  int settings = 0;
  double logarithms = 0;
  double worst = 0;
  for (const auto& [name, components] : testing::guide_sweep::targets()) {
    const chardiff::Mixture<float> mixture(components);
    for (const char* solver : testing::guide_sweep::solvers) {
      for (const int steps : {2, 3, 5, 10, 20}) {
        const auto [w2, plain, guided] = testing::guide_sweep::run(mixture, solver, steps, 4096, 16);
        ++settings;
        worst = std::max(worst, w2);
        logarithms += std::log(w2);
        if (w2 > 1.05 || guided > 1.05 * plain + 0.005)
          std::println("| {} | {} | {} | {:.2f} | {:.3f} | {:.3f} |", name, solver, steps, w2, plain, guided);
      }
    }
  }
  std::println("\nOver all {} settings, the ratio's geometric mean is {:.2f}, and its worst {:.2f}.",
               settings, std::exp(logarithms / settings), worst);
  sweep_images();
  return worst <= 1.05;
}
