#pragma once

#include <nanobind/operators.h>

#include "chardiff/condition/posterior.hpp"
#include "chardiff/guide/gradient.hpp"
#include "chardiff/ode/adaptive.hpp"
#include "chardiff/solver/catalogue.hpp"
#include "chardiff/solver/defaults.hpp"
#include "state.hpp"

// Levels, grids, solvers and the guide.
namespace chardiff::python {

using namespace nb::literals;

inline void bind_levels(nb::module_& module) {
  bind_names(module, "Process", process_names());
  bind_names(module, "Betas", betas_names());
  with_state(
      nb::class_<Level>(module, "Level", "A noise level: the state there is x = alpha x0 + sigma noise."),
      &Level::alpha, &Level::sigma, &Level::time)
      .def_ro("alpha", &Level::alpha)
      .def_ro("sigma", &Level::sigma)
      .def_ro("time", &Level::time, "The model's timestep.")
      .def_prop_ro("ratio", &Level::ratio, "sigma / alpha.")
      .def(nb::self == nb::self)  // NOLINT(misc-redundant-expression)
      .def("__repr__", [](const Level& level) {
        return text("Level(alpha=", level.alpha, ", sigma=", level.sigma, ", time=", level.time, ")");
      });
  with_state(nb::class_<KeptQuery, Level>(module, "Query", "The level at which a model is called."),
             &Level::alpha, &Level::sigma, &Level::time, &KeptQuery::first, &KeptQuery::conditions)
      .def_ro("first", &KeptQuery::first, "The index in the run of the batch's first sample.")
      .def_ro("conditions", &KeptQuery::conditions, "Which of the model's conditions each sample is under.");

  with_state(nb::class_<Schedule>(module, "Schedule", "The levels that a model was trained on."),
             &Schedule::process, &Schedule::betas, &Schedule::beta_min, &Schedule::beta_max,
             &Schedule::first_time, &Schedule::last_time, &Schedule::ratios, &Schedule::deviation)
      .def_static(
          "discrete",
          [](std::string_view betas, double start, double end, int timesteps, bool zero_terminal_snr) {
            return Schedule::discrete({betas_names().parse(betas), start, end, timesteps, zero_terminal_snr});
          },
          "betas"_a = "linear", "beta_start"_a = 1e-4, "beta_end"_a = 0.02, "timesteps"_a = 1000,
          "zero_terminal_snr"_a = false)
      .def_static("from_betas", &Schedule::from_betas, "betas"_a, "zero_terminal_snr"_a = false)
      .def_static(
          "vp",
          [](std::string_view betas, double least, double most) {
            return Schedule::vp(betas_names().parse(betas), least, most);
          },
          "betas"_a = "linear", "beta_min"_a = 0.1, "beta_max"_a = 20.0)
      .def_static("sub_vp", &Schedule::sub_vp, "beta_min"_a = 0.1, "beta_max"_a = 20.0)
      .def_static("ve", &Schedule::ve, "sigma_min"_a = 0.002, "sigma_max"_a = 80.0)
      .def_static("edm", &Schedule::edm, "sigma_min"_a = 0.002, "sigma_max"_a = 80.0, "deviation"_a = 0.5,
                  "angle"_a = false)
      .def_ro("first_time", &Schedule::first_time, "The least noisy.")
      .def_ro("last_time", &Schedule::last_time, "The noisiest.")
      .def_prop_ro("is_flow", [](const Schedule& schedule) { return schedule.process == Process::flow; })
      .def_static("flow", &Schedule::flow, "time_scale"_a = 1.0)
      .def(
          "at_time",
          [](const Schedule& schedule, double time) {
            return Grid::from_times(schedule, {time}).levels.front();
          },
          "time"_a)
      .def(
          "at_ratio",
          [](const Schedule& schedule, double ratio) {
            require(ratio >= 0, "sigma / alpha must not be negative, got ", ratio);
            return schedule.at_ratio(ratio);
          },
          "ratio"_a)
      .def(nb::self == nb::self);  // NOLINT(misc-redundant-expression)

  with_state(nb::class_<Grid>(module, "Grid", "The levels that a run visits, noisiest first."),
             &Grid::schedule, &Grid::levels, &Grid::start_scale, &Grid::end_scale)
      .def("__repr__",
           [](const Grid& grid) {
             return text("<Grid of ", grid.steps(), " steps from sigma/alpha ", grid.levels.front().ratio(),
                         ">");
           })
      .def(
          "__init__",
          [](Grid* self, const Schedule& schedule, int steps, std::string_view spacing,
             std::optional<double> sigma_max, std::optional<double> sigma_min, double rho, double shift) {
            new (self) Grid(make_grid(
                schedule, {steps, spacing_names().parse(spacing), sigma_max, sigma_min, rho, shift}));
          },
          "schedule"_a, "steps"_a = GridOptions{}.steps, "spacing"_a = "quadratic", nb::kw_only(),
          "sigma_max"_a = nb::none(), "sigma_min"_a = nb::none(), "rho"_a = 7.0, "shift"_a = 1.0)
      .def_static("from_ratios", &Grid::from_ratios, "schedule"_a, "ratios"_a)
      .def_static("from_sigmas", &Grid::from_sigmas, "schedule"_a, "sigmas"_a)
      .def_static("from_times", &Grid::from_times, "schedule"_a, "times"_a)
      .def_ro("schedule", &Grid::schedule)
      .def_prop_ro("levels", [](const Grid& grid) { return grid.levels; })
      .def_ro("start_scale", &Grid::start_scale, "The first state is this times unit normal noise.")
      .def_ro("end_scale", &Grid::end_scale, "The sample is this times the last state.")
      .def_prop_ro("steps", &Grid::steps)
      .def("tail", &Grid::tail, "strength"_a, "This share of the steps, from the end: for image-to-image.")
      .def("snapped", &Grid::snapped, "Each level moved to a whole timestep.")
      .def(nb::self == nb::self);  // NOLINT(misc-redundant-expression)
}

inline void bind_methods(nb::module_& module) {
  nb::class_<Solver>(module, "Solver",
                     "A solver by name, with any settings changed: Solver('ddim', eta=0.5).")
      .def(
          "__init__",
          [](Solver* self, std::string_view name, const nb::kwargs& changes) {
            SolverSettings settings;
            for (const auto& [key, value] : changes) {
              const auto setting = nb::cast<std::string>(key);
              require(nb::try_cast(value, settings[setting]), "the solver setting ", setting,
                      " must be a number");
            }
            new (self) Solver(make_solver(name, settings));
          },
          "name"_a, "settings"_a)
      .def_prop_ro("name", &Solver::name)
      .def_prop_ro("settings", &Solver::settings)
      .def(nb::self == nb::self)  // NOLINT(misc-redundant-expression)
      .def("__repr__", [](const Solver& solver) { return text("<Solver ", solver, ">"); });

  nb::class_<Sampler>(module, "Sampler")
      .def(nb::init<Solver, Grid>())
      .def_ro("solver", &Sampler::solver)
      .def_ro("grid", &Sampler::grid)
      .def("calls", [](const Sampler& sampler) { return Plan(sampler, Prediction::clean).calls(); });

  module.def("default_solver", &default_solver);
  module.def("default_grid", &default_grid);
  module.def("posterior_solver", &posterior_solver);
  module.attr("POSTERIOR_STEPS") = posterior_steps;
  module.attr("DEFAULT_TOLERANCE") = Adaptive{}.tolerance;
  module.attr("DEFAULT_STEPS") = GridOptions{}.steps;

  using GradientState = std::tuple<std::string, std::optional<double>, Index>;
  nb::class_<Gradient>(
      module, "Gradient",
      "The data-free guide. By default each image is guided alone, and short vectors as a batch.")
      .def(
          "__init__",
          [](Gradient* self, std::string_view form, std::optional<double> strength, Index frequencies) {
            new (self) Gradient{form_names().parse(form), strength, frequencies};
          },
          "form"_a = form_names().name(Gradient{}.form), nb::kw_only(), "strength"_a = nb::none(),
          "frequencies"_a = Gradient{}.frequencies)
      .def("__getstate__",
           [](const Gradient& self) {
             return GradientState(form_names().name(self.form), self.strength, self.frequencies);
           })
      .def("__setstate__",
           [](Gradient& self, const GradientState& state) {
             const auto& [form, strength, frequencies] = state;
             new (&self) Gradient{form_names().parse(form), strength, frequencies};
           })
      .def_prop_ro("form", [](const Gradient& gradient) { return form_names().name(gradient.form); });
}

}  // namespace chardiff::python
