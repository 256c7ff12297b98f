// The extension module, and the types in it that are the same in both precisions.

#include <nanobind/operators.h>

#include "bridge.hpp"
#include "chardiff/calibrate/calibrate.hpp"
#include "chardiff/condition/posterior.hpp"
#include "chardiff/condition/values.hpp"
#include "chardiff/core/samples.hpp"
#include "chardiff/guide/gradient.hpp"
#include "chardiff/io/data.hpp"
#include "chardiff/io/diffusers.hpp"
#include "chardiff/io/mixture.hpp"
#include "chardiff/ode/adaptive.hpp"
#include "chardiff/solver/defaults.hpp"
#include "state.hpp"
#include "table.hpp"

namespace chardiff::python {
namespace {

using namespace nb::literals;
using Limits = std::optional<std::pair<double, double>>;

Limits limits(const std::optional<Clipping>& clipping) {
  return clipping ? Limits({clipping->range, clipping->quantile}) : std::nullopt;
}

void bind_levels(nb::module_& module) {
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

void bind_methods(nb::module_& module) {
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

  bind_names(module, "Form", form_names());
  with_state(nb::class_<Gradient>(
                 module, "Gradient",
                 "The data-free guide. By default each image is guided alone, and short vectors as a batch."),
             &Gradient::form, &Gradient::strength, &Gradient::frequencies)
      .def(
          "__init__",
          [](Gradient* self, std::string_view form, std::optional<double> strength, Index frequencies) {
            new (self) Gradient{form_names().parse(form), strength, frequencies};
          },
          "form"_a = form_names().name(Gradient{}.form), nb::kw_only(), "strength"_a = nb::none(),
          "frequencies"_a = Gradient{}.frequencies)
      .def_prop_ro("form", [](const Gradient& gradient) { return form_names().name(gradient.form); });
}

void bind_model_options(nb::module_& module) {
  nb::class_<ModelOptions>(module, "ModelOptions")
      .def("__init__",
           [](ModelOptions* self, const std::vector<Index>& shape, std::string_view predicts,
              const Schedule& schedule, const std::string& id, const std::string& condition,
              bool integer_time, bool learned_variance, Index conditions) {
             new (self) ModelOptions{as_shape(shape),  prediction_names().parse(predicts),
                                     schedule,         id,
                                     condition,        integer_time,
                                     learned_variance, {},
                                     conditions};
           })
      .def_prop_ro("shape", [](const ModelOptions& options) { return sides(options.shape); })
      .def_ro("schedule", &ModelOptions::schedule)
      .def_ro("id", &ModelOptions::id)
      .def_ro("condition", &ModelOptions::condition)
      .def_prop_ro("clipping", [](const ModelOptions& options) { return limits(options.clipped_to); })
      .def_ro("conditions", &ModelOptions::conditions)
      .def_ro("integer_time", &ModelOptions::integer_time);

  nb::class_<Component>(module, "Component")
      .def("__reduce__",
           [](const nb::handle self) {
             const auto& own = nb::cast<const Component&>(self);
             return nb::make_tuple(self.type(),
                                   nb::make_tuple(own.weight, to_numpy(Batch<double>(own.mean.transpose())),
                                                  to_numpy(Batch<double>(own.covariance))));
           })
      .def("__init__", [](Component* self, double weight, const Array<const double>& mean,
                          const Array<const double>& covariance) {
        new (self)
            Component{weight, Eigen::Map<const Eigen::VectorXd>(mean.data(), static_cast<Index>(mean.size())),
                      view(covariance)};
      });
  module.def("read_components", [](const io::Path& path) {
    return within([&] { return io::parse_components(detail::Json::read(path)); }, path.string());
  });

  using Config = io::SchedulerConfig;
  nb::class_<Config>(module, "SchedulerConfig")
      .def_static("parse", &Config::parse)
      .def_prop_ro("schedule", &Config::schedule)
      .def_prop_ro("predicts",
                   [](const Config& config) { return prediction_names().name(config.prediction()); })
      .def_prop_ro("clipping", [](const Config& config) { return limits(config.clipping()); })
      .def_prop_ro("learned_variance", &Config::learned_variance)
      .def_prop_ro("is_flow", [](const Config& config) { return config.schedule().process == Process::flow; })
      .def_static("read", &Config::read)
      .def("solver", &Config::solver, "steps"_a, "eta"_a.none())
      .def("sampler", &Config::sampler, "steps"_a, "eta"_a.none());
}

void bind_rules(nb::module_& module) {
  using Sides = std::vector<Index>;
  module.def("scale_pixels", [](const Array<float>& x) { scale_pixels(view(x)); });
  module.def("looks_channels_last", [](const Sides& given) { return looks_channels_last(as_shape(given)); });
  module.def("read_data", [](const io::Path& path, Index limit, const Sides& wanted) {
    const Source<float> source = released([&] { return io::data_source<float>(path, as_shape(wanted)); });
    const Index count = limit > 0 ? std::min(limit, source.count) : source.count;
    return std::pair(to_numpy(released([&] { return source.read(0, count); })), sides(source.shape));
  });
  module.def("admits", [](const Sides& expected, const Sides& found) {
    return as_shape(expected).admits(as_shape(found));
  });
  module.def("likely_cause", [](const Sides& found, const Sides& expected) {
    return likely_cause(as_shape(found), as_shape(expected));
  });
  module.def("conversion", [](std::string_view predicts, const Level& level) {
    const auto [state, output] = conversion(prediction_names().parse(predicts), level);
    return std::pair(state, output);
  });
  module.def("input_name", [](const std::string& name, const Array<const double>& values) {
    return detail::input_name(name, view(values));
  });
}

void bind_outlines(nb::module_& module) {
  nb::class_<RunOutline>(module, "RunOutline")
      .def(
          "__init__",
          [](RunOutline* self, int steps, const std::optional<Solver>& solver,
             const std::optional<Grid>& grid, bool part_way) {
            new (self) RunOutline(steps);
            std::tie(self->solver, self->grid, self->part_way) = std::tie(solver, grid, part_way);
          },
          "steps"_a, "solver"_a = nb::none(), "grid"_a = nb::none(), "part_way"_a = false);
  nb::class_<CalibrateOptions>(module, "CalibrateOptions")
      .def("__init__",
           [](CalibrateOptions* self, Index count, Index batch, std::uint64_t seed, bool validate, bool start,
              bool refine, bool chart, bool any_size) {
             new (self)
                 CalibrateOptions{count, batch, seed, validate, {}, {}, start, refine, chart, any_size};
           })
      .def("share",
           [](CalibrateOptions& options, Index rank, Index size, nb::callable all_reduce) {
             options.team = {rank, size, [call = share(std::move(all_reduce))](std::span<double> values) {
                               const nb::gil_scoped_acquire gil;
                               const View<double> row(values.data(), 1, std::ssize(values));
                               receive((*call)(copy_to_numpy<double>(row)), row, "the ranks' sum");
                             }};
           })
      .def_ro("seed", &CalibrateOptions::seed)
      .def_rw("batch", &CalibrateOptions::batch)
      .def_rw("start", &CalibrateOptions::start)
      .def_rw("any_size", &CalibrateOptions::any_size);
  module.def("calibration_cost", &calibration_cost);
}

void bind_validation(nb::module_& module) {
  const auto describe = [](const Score& score) {
    return text("Score(chf_distance=", score.chf_distance, ", sliced_w2=", score.sliced_w2,
                ", off_share=", score.off_share, score.error > 0 ? text(", error=", score.error) : "", ")");
  };
  const auto kept = [](const Validation& validation) { return verdict_names().name(validation.kept); };
  with_state(
      nb::class_<Score>(module, "Score",
                        "How fresh samples compare with the data, or with their long runs. Lower is better."),
      &Score::chf_distance, &Score::sliced_w2, &Score::off_share, &Score::error)
      .def_ro("chf_distance", &Score::chf_distance)
      .def_ro("sliced_w2", &Score::sliced_w2)
      .def_ro("off_share", &Score::off_share,
              "The share of samples that the model would move further than its own.")
      .def_ro("error", &Score::error, "Without a sketch: the root mean square distance from the long runs.")
      .def("__repr__", describe);
  bind_names(module, "Verdict", verdict_names());
  with_state(nb::class_<Judged>(module, "Judged", "A sampler's line in a calibration's report."),
             &Judged::name, &Judged::score, &Judged::outcome, &Judged::width)
      .def_ro("name", &Judged::name)
      .def_ro("score", &Judged::score)
      .def_ro("outcome", &Judged::outcome, "Why it was kept, or why not.")
      .def_ro("width", &Judged::width,
              "Against a sketch: about the relative error in the width of the modes.")
      .def("__repr__", [=](const Judged& each) {
        return text("<", each.name, ": ", describe(each.score), ", ", each.outcome, ">");
      });
  with_state(nb::class_<Validation>(module, "Validation",
                                    "What a calibration kept, and the scores that decided it."),
             &Validation::kept, &Validation::before, &Validation::after, &Validation::chance,
             &Validation::plain, &Validation::worth, &Validation::at_least, &Validation::unfitted,
             &Validation::candidates)
      .def_prop_ro("kept", kept)
      .def_ro("before", &Validation::before)
      .def_ro("after", &Validation::after)
      .def_ro("chance", &Validation::chance, "The ChF distance that perfect samples would have.")
      .def_ro("plain", &Validation::plain, "The plain sampler, whose score is `before`.")
      .def_ro("at_least", &Validation::at_least, "Whether more calls than `worth` may be needed.")
      .def_ro("unfitted", &Validation::unfitted, "Why there was nothing to fit, if so.")
      .def_ro("candidates", &Validation::candidates)
      .def("__str__", [](const Validation& validation) { return text(validation); })
      .def_ro("worth", &Validation::worth, "Against long runs: the plain model calls that do as well.")
      .def("__repr__", [=](const Validation& validation) {
        return text("Validation(kept='", kept(validation), "', before=", describe(validation.before),
                    ", after=", describe(validation.after),
                    validation.worth > 0 ? text(", plain='", validation.plain, "', worth=", validation.worth)
                                         : text(", chance=", validation.chance),
                    ")");
      });
}

/// Holds all that depends on one scalar type. It is a class, as a module cannot be named in a type
/// annotation.
template <class Scalar>
nb::module_ scope(nb::module_& module, const char* name) {
  return nb::borrow<nb::module_>(nb::class_<std::type_identity<Scalar>>(module, name));
}

}  // namespace
}  // namespace chardiff::python

NB_MODULE(_core, module) {
  using namespace chardiff;
  using namespace chardiff::python;
  // Python does not free everything at exit, which is no fault of the user's program.
  nb::set_leak_warnings(false);
  const nb::exception<Error> error(module, "Error", PyExc_ValueError);
  error.attr("__module__") = "chardiff";
  error.attr("__doc__") = "Everything the library refuses. The message names the cause.";
  module.def("thread_count", &thread_count, "How many threads the kernels use.");
  module.def("set_thread_count", &set_thread_count, nb::arg("threads"),
             "Sets it for the calling thread, and for no other library. Results never depend on it.");
  bind_levels(module);
  bind_methods(module);
  bind_model_options(module);
  bind_rules(module);
  bind_outlines(module);
  bind_validation(module);
  bind_table(module);
  bind_float32(scope<float>(module, "float32"));
  bind_float64(scope<double>(module, "float64"));
}
