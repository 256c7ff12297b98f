#pragma once

#include "bridge.hpp"
#include "chardiff/calibrate/calibrate.hpp"
#include "chardiff/io/calibration.hpp"
#include "chardiff/io/data.hpp"
#include "chardiff/io/report.hpp"
#include "chardiff/io/sketch.hpp"

namespace chardiff::python {

template <class Scalar>
Sketch<Scalar> sketch_of(const Source<Scalar>& source, const std::string& condition, std::uint64_t seed,
                         const nb::object& progress) {
  return released([&] {
    return make_sketch(source, {.condition = condition, .seed = seed, .reporter = reporter(progress)});
  });
}

template <class Scalar>
void bind_sketch(nb::module_& module) {
  using Self = Sketch<Scalar>;
  const auto any = nb::arg();
  const auto or_none = nb::arg().none();
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  nb::class_<Self>(module, "Sketch")
      .def_prop_ro("shape", [](const Self& sketch) { return sides(sketch.shape); })
      .def_ro("condition", &Self::condition)
      .def(
          "save", [](const Self& sketch, const io::Path& path) { io::write_sketch(path, sketch); }, unlocked);
  module.def("load_sketch", [](const io::Path& path) { return io::read_sketch<Scalar>(path); }, unlocked);
  module.def(
      "sketch_array",
      [](const Array<const Scalar>& data, const std::vector<Index>& shape, const std::string& condition,
         std::uint64_t seed, const nb::object& progress) {
        return sketch_of(Source<Scalar>::of(view(data), as_shape(shape)), condition, seed, progress);
      },
      any, any, any, any, or_none);
  module.def(
      "sketch_file",
      [](const io::Path& path, const std::string& condition, std::uint64_t seed, const nb::object& progress) {
        return sketch_of(released([&] { return io::data_source<Scalar>(path); }), condition, seed, progress);
      },
      any, any, any, or_none);
}

template <class Scalar>
std::vector<Calibration<Scalar>> fit(const Model<Scalar>& model, const Sketch<Scalar>* sketch,
                                     const std::vector<RunOutline>& outlines, CalibrateOptions options,
                                     const nb::object& progress) {
  options.reporter = reporter(progress);
  return released([&] {
    if (sketch == nullptr) return calibrate_each(model, outlines, options);
    std::vector<Calibration<Scalar>> all;
    for (const RunOutline& outline : outlines) all.push_back(calibrate(model, outline, *sketch, options));
    return all;
  });
}

template <class Scalar>
void bind_calibration(nb::module_& module) {
  using Self = Calibration<Scalar>;
  const auto any = nb::arg();
  const auto or_none = nb::arg().none();
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  nb::class_<Self>(module, "Calibration")
      .def_ro("model", &Self::model)
      .def_ro("sampler", &Self::sampler)
      .def_ro("validation", &Self::validation)
      .def_ro("model_evaluations", &Self::model_evaluations)
      .def_prop_ro("has_clusters", [](const Self& self) { return self.clusters.has_value(); })
      .def_prop_ro("moves_start",
                   [](const Self& self) {
                     const detail::FittedTable* table = self.sampler.solver.table();
                     return self.clusters || (table != nullptr && table->has_start());
                   })
      .def("resizes_to",
           [](const Self& self, const std::vector<Index>& shape) { return self.resizes_to(as_shape(shape)); })
      .def("resized",
           [](const Self& self, const std::vector<Index>& shape) { return self.resized(as_shape(shape)); })
      .def_prop_ro("has_maps", &Self::has_maps)
      .def_ro("part_way", &Self::part_way)
      .def_rw("notes", &Self::notes)
      .def("require_options",
           [](const Self& self, const ModelOptions& options) { self.require_model(options); })
      .def(
          "require_model",
          [](const Self& self, const Model<Scalar>& model, Index sample) {
            self.require_model(model, sample);
          },
          unlocked)
      .def("report_png",
           [](const Self& self) {
             const std::string png = io::draw_report(self).png();
             return nb::bytes(png.data(), png.size());
           })
      .def("require_sampler", &Self::require_sampler)
      .def(
          "start",
          [](const Self& self, const Array<Scalar>& x) {
            require_size(view(x), view(x).rows(), self.model.shape.dimension(), "the noise");
            require_finite(view(x), "the noise");
            self.start(view(x));
          },
          unlocked)
      .def(
          "apply", [](const Self& self, const Array<Scalar>& x, int step) { self.apply(view(x), step); },
          unlocked)
      .def(
          "save", [](const Self& self, const io::Path& path) { io::write_calibration(path, self); },
          unlocked);
  module.def(
      "load_calibration", [](const io::Path& path) { return io::read_calibration<Scalar>(path); }, unlocked);
  // A calibration's file is the one form in which a fitted table is stored.
  module.def("holding", [](const Solver& solver) {
    require(solver.table() != nullptr, "only a fitted solver has a table");
    const detail::FittedTable& table = *solver.table();
    return Self{{{table.bands->layout().volume.dimension()}}, {solver, {Schedule::ve(), table.levels}}};
  });
  module.def("calibrate", &fit<Scalar>, any, or_none, any, any, or_none);
  module.def(
      "sketch_model",
      [](const Model<Scalar>& model, CalibrateOptions options, const nb::object& progress) {
        options.reporter = reporter(progress);
        return released([&] { return sketch_model(model, options); });
      },
      any, any, or_none);
}

}  // namespace chardiff::python
