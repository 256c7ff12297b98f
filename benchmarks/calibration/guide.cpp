// The default guide against the plain solver. Prints each setting in which it does harm.

#include <cmath>
#include <print>

#include "parts.hpp"
#include "support/guide_sweep.hpp"

bool sweep_guide() {
  namespace sweep = testing::guide_sweep;
  std::println(
      "| Target | Solver | Steps | Sliced W2, guided over plain | Off, plain | Off, guided "
      "|\n|---|---|---|---|---|---|");
  int settings = 0;
  double logarithms = 0;
  double worst = 0;
  for (const auto& [name, components] : sweep::targets()) {
    const chardiff::Mixture<float> mixture(components);
    for (const char* solver : sweep::solvers) {
      for (const int steps : {2, 3, 5, 10, 20}) {
        const auto [w2, plain, guided] = sweep::run(mixture, solver, steps, 4096, 16);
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
  return worst <= 1.05;
}
