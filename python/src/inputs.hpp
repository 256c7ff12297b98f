#pragma once

#include "bridge.hpp"
#include "chardiff/condition/values.hpp"
#include "chardiff/core/samples.hpp"
#include "chardiff/io/data.hpp"
#include "chardiff/io/diffusers.hpp"
#include "chardiff/io/mixture.hpp"

// What describes a model, and the rules for its data.
namespace chardiff::python {

using namespace nb::literals;

using Limits = std::optional<std::pair<double, double>>;

inline Limits limits(const std::optional<Clipping>& clipping) {
  return clipping ? Limits({clipping->range, clipping->quantile}) : std::nullopt;
}

inline void bind_model_options(nb::module_& module) {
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

inline void bind_rules(nb::module_& module) {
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

}  // namespace chardiff::python
