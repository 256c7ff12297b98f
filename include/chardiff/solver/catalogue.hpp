#pragma once

#include <cmath>
#include <functional>
#include <string>
#include <type_traits>

#include "chardiff/solver/ddim.hpp"
#include "chardiff/solver/dpmpp.hpp"
#include "chardiff/solver/euler_maruyama.hpp"
#include "chardiff/solver/heun.hpp"
#include "chardiff/solver/pndm.hpp"
#include "chardiff/solver/predictor_corrector.hpp"
#include "chardiff/solver/solver.hpp"
#include "chardiff/solver/unipc.hpp"

namespace chardiff {

using SolverMaker = std::function<Solver(const SolverSettings&)>;

namespace detail {

template <SolverMethod Method>
SolverMaker preset(Method defaults) {
  return [defaults](SolverSettings changes) {
    Method method = defaults;
    std::string known;
    method.settings([&]<class Field>(const char* key, Field& field) {
      known.append(known.empty() ? "" : ", ").append(key);
      const auto change = changes.extract(key);
      if (change.empty()) return;
      const double value = change.mapped();
      require(std::is_floating_point_v<Field> ? std::isfinite(value)
                                              : value == std::floor(value) && std::abs(value) < 1e6,
              "the solver setting ", key, " cannot be ", value);
      field = static_cast<Field>(value);
    });
    if (changes.empty()) return Solver(method);
    fail("the solver ", Method::name, " has no setting '", changes.begin()->first, "'",
         known.empty() ? "" : "; it has ", known);
  };
}

}  // namespace detail

/// Every solver by name. A new one needs a line here, under its own `name`, for calibration files to restore
/// it.
inline Names<SolverMaker> solver_names() {
  using detail::preset;
  return {"solver",
          {{"euler-maruyama", preset(EulerMaruyama{})},
           {"ddim", preset(Ddim{})},
           {"euler", preset(Ddim{})},
           {"ddpm", preset(Ddim{.eta = 1})},
           {"euler-ancestral", preset(Ddim{.eta = 1})},
           {"heun", preset(Heun{})},
           {"dpmpp-2m", preset(Dpmpp{})},
           {"dpmpp", preset(Dpmpp{})},
           {"dpmpp-3m", preset(Dpmpp{.points = 3})},
           {"dpmpp-2m-sde", preset(Dpmpp{.eta = 1})},
           {"dpmpp-3m-sde", preset(Dpmpp{.points = 3, .eta = 1})},
           {"unipc-2", preset(UniPc{})},
           {"unipc", preset(UniPc{})},
           {"unipc-3", preset(UniPc{.points = 3})},
           {"pndm", preset(Pndm{.runge_kutta_start = true})},
           {"ipndm", preset(Pndm{})},
           {"plms", preset(Pndm{.heun_start = true})},
           {"predictor-corrector", preset(PredictorCorrector{})}}};
}

/// The solver of this name, with any settings changed: `make_solver("ddim", {{"eta", 0.5}})`.
inline Solver make_solver(std::string_view name, const SolverSettings& settings = {}) {
  return solver_names().parse(name)(settings);
}

/// The name that makes this solver, or else its own with its settings.
inline std::string name_of(const Solver& solver) {
  for (const auto& [name, make] : solver_names().entries) {
    if (make({}) == solver) return std::string(name);
  }
  return text(solver);
}

}  // namespace chardiff
