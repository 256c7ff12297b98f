#pragma once

#include <vector>

#include "chardiff/io/diffusers.hpp"
#include "chardiff/onnx/graph.hpp"

namespace chardiff::onnx {

/// The shape in the config.json that diffusers and optimum keep beside a UNet, if there is one.
inline Shape usual_shape(const io::Path& model) {
  const io::Path path = model.parent_path() / "config.json";
  const auto read = [&]() -> Shape {
    const chardiff::detail::Json config = chardiff::detail::Json::read(path);
    const chardiff::detail::Json size = config["sample_size"];
    if (size.is_null() || config["in_channels"].is_null()) return {};
    const auto side = [&](std::size_t axis) { return (size.is_array() ? size.at(axis) : size).integer(1); };
    return {config["in_channels"].integer(1), side(0), side(1)};
  };
  return exists(path) ? within(read, path.string()) : Shape{};
}

/// The model as its folder describes it, which is how the command reads it: the prediction type, schedule and
/// clipping are those of its scheduler config.
template <class Scalar>
Model<Scalar> load_model(const io::Path& path, const std::vector<Input>& inputs = {}) {
  const ModelOptions options = io::SchedulerConfig::beside(path).model_options();
  const Model<Scalar> model = Graph(path, options, inputs, usual_shape(path)).model<Scalar>();
  return options.clipped_to ? clipped(model, *options.clipped_to) : model;
}

/// The model of a file that has no config, with what it predicts and its schedule stated here.
template <class Scalar>
Model<Scalar> load_model(const io::Path& path, ModelOptions options, const std::vector<Input>& inputs = {}) {
  return Graph(path, std::move(options), inputs).model<Scalar>();
}

}  // namespace chardiff::onnx
