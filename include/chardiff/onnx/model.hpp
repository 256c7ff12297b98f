#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "chardiff/model/model.hpp"
#include "chardiff/onnx/network.hpp"

namespace chardiff::onnx {

namespace detail {

/// A graph that takes a batch and a timestep. Their names, types and shapes come from the graph.
class Unet {
 public:
  Unet(const io::Path& path, const Shape& shape) : network_(path) {
    const std::vector<Port>& inputs = network_.inputs();
    sample_ = find("sample", [](const Port& port) { return port.axes.size() >= 2 && !port.is_integer(); });
    time_ = find("timestep", [&](const Port& port) {
      return &port != &inputs[sample_] &&
             (port.axes.size() <= 1 || (port.axes.size() == 2 && port.axes[1] == 1));
    });
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      require(i == sample_ || i == time_, "the graph needs a value for its input '", inputs[i].name, "'");
    }
    require(inputs[sample_].axes.size() >= 2, "the input '", inputs[sample_].name,
            "' needs a batch axis and a sample's axes");
    const Shape declared(inputs[sample_].axes.begin() + 1, inputs[sample_].axes.end());
    shape_ = shape.empty() ? declared : shape;
    require(*std::min_element(shape_.begin(), shape_.end()) > 0,
            "the graph leaves the shape of a sample open, ", declared, ": give the shape");
    require(std::equal(declared.begin(), declared.end(), shape_.begin(), shape_.end(),
                       [](Index fixed, Index side) { return fixed < 0 || fixed == side; }),
            "the graph takes samples of shape ", declared, ", not ", shape_);
  }

  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] bool integer_time() const { return network_.inputs()[time_].is_integer(); }

  /// Whether the output has twice the channels of the input.
  [[nodiscard]] bool learned_variance() const {
    const auto& axes = network_.output().axes;
    return axes.size() > 1 && axes[1] == 2 * shape_[0];
  }

  template <class Scalar>
  void predict(ConstView<Scalar> x, const Query& query, View<Scalar> out) const {
    const Port& sample = network_.inputs()[sample_];
    const Index chunk = Network::chunk(sample, x.cols());
    chardiff::detail::for_tiles(x.rows(), chunk, [&](Index first, Index size) {
      const Index rows = sample.axes[0] > 0 ? chunk : size;  // A fixed batch is filled up with zeros.
      std::vector<Ort::Value> feeds;
      for (const Port& port : network_.inputs()) {
        feeds.push_back(&port == &sample ? sample_tensor(x.slice(first, size), rows)
                                         : time_tensor(query, rows));
      }
      const Batch<Scalar> result = network_.run<Scalar>(feeds);
      require_size(result, rows, out.cols(), "the model's output");
      out.slice(first, size) = result.topRows(size);
    });
  }

 private:
  /// The input with this name, or else the first that looks the part.
  template <class Looks>
  std::size_t find(const char* name, const Looks& looks) const {
    const std::vector<Port>& inputs = network_.inputs();
    auto found =
        std::find_if(inputs.begin(), inputs.end(), [&](const Port& port) { return port.name == name; });
    if (found == inputs.end()) found = std::find_if(inputs.begin(), inputs.end(), looks);
    require(found != inputs.end(), "the graph has no input for the ", name);
    return found - inputs.begin();
  }

  template <class Scalar>
  [[nodiscard]] Ort::Value sample_tensor(ConstView<Scalar> x, Index rows) const {
    std::vector<std::int64_t> axes{rows};
    axes.insert(axes.end(), shape_.begin(), shape_.end());
    return Network::tensor(network_.inputs()[sample_], axes,
                           [&](Index i) { return i < x.size() ? x.data()[i] : 0; });
  }

  [[nodiscard]] Ort::Value time_tensor(const Level& level, Index rows) const {
    const Port& port = network_.inputs()[time_];
    std::vector<std::int64_t> axes = port.axes;
    std::replace(axes.begin(), axes.end(), std::int64_t{-1}, std::int64_t{rows});
    const double time = port.is_integer() ? std::nearbyint(level.time) : level.time;
    return Network::tensor(port, axes, [&](Index /*i*/) { return time; });
  }

  Network network_;
  std::size_t sample_ = 0;
  std::size_t time_ = 0;
  Shape shape_;
};

inline std::string file_id(const io::Path& path) {
  io::InputFile file(path);
  io::Fingerprint hash;
  chardiff::detail::for_tiles(static_cast<Index>(file.size()), 1 << 20,
                              [&](Index first, Index size) { hash.add(file.read(first, size)); });
  return "onnx " + hash.hex();
}

}  // namespace detail

/// A diffusion model from an ONNX file. `options` says what it predicts and on which schedule. The rest is
/// filled in: the shape (unless the graph leaves it open), the kind of timestep, and the file's hash as its
/// id.
template <class Scalar>
Model<Scalar> load_model(const io::Path& path, ModelOptions options) {
  return within(
      [&] {
        const auto unet = std::make_shared<const detail::Unet>(path, options.shape);
        options.shape = unet->shape();
        options.integer_time = unet->integer_time();
        options.learned_variance = options.learned_variance || unet->learned_variance();
        if (options.id.empty()) options.id = detail::file_id(path);
        return Model<Scalar>([unet](ConstView<Scalar> x, const Query& query,
                                    View<Scalar> out) { unet->predict(x, query, out); },
                             options);
      },
      path.string());
}

/// A feature network's output for each sample, such as a judge's for a Frechet distance.
template <class Scalar>
Batch<Scalar> features(const Network& network, ConstView<Scalar> x, const Shape& shape) {
  require(network.inputs().size() == 1 && !network.inputs()[0].axes.empty(),
          "a feature network takes one batch as its input");
  require_size(x, x.rows(), shape.dimension(), "the batch");
  const Port& port = network.inputs()[0];
  Batch<Scalar> all;
  chardiff::detail::for_tiles(x.rows(), Network::chunk(port, x.cols()), [&](Index first, Index size) {
    std::vector<std::int64_t> axes{std::max<Index>(size, port.axes[0])};
    axes.insert(axes.end(), shape.begin(), shape.end());
    const ConstView<Scalar> part = x.slice(first, size);
    std::vector<Ort::Value> feeds;
    feeds.push_back(
        Network::tensor(port, axes, [&](Index i) { return i < part.size() ? part.data()[i] : 0; }));
    const Batch<Scalar> result = network.run<Scalar>(feeds);
    require_size(result, axes[0], first == 0 ? result.cols() : all.cols(), "the features");
    if (first == 0) all.resize(x.rows(), result.cols());
    all.middleRows(first, size) = result.topRows(size);
  });
  return all;
}

}  // namespace chardiff::onnx
