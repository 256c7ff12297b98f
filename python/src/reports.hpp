#pragma once

#include "chardiff/calibrate/calibrate.hpp"
#include "state.hpp"

// What a calibration is asked for, and what it reports.
namespace chardiff::python {

using namespace nb::literals;

inline void bind_outlines(nb::module_& module) {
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

inline void bind_validation(nb::module_& module) {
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

}  // namespace chardiff::python
