#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "chardiff/onnx/input.hpp"

namespace chardiff::onnx::detail {

/// The values of a graph's further inputs, by name.
using Feeds = std::map<std::string, Feed>;

/// A graph that takes a batch, a timestep and any further inputs. Their names, types and shapes come from the
/// graph.
class Unet {
 public:
  Unet(const io::Path& path, const Shape& shape, const Shape& usual, const std::vector<Input>& further)
      : network_(path) {
    const std::vector<Port>& inputs = network_.inputs();
    sample_ = find("sample", further, [](const Port& port) {
      return (port.axes.size() >= 2 || !port.ranked) && !port.is_integer();
    });
    time_ = find("timestep", further, [&](const Port& port) {
      return &port != &inputs[sample_] &&
             (port.axes.size() <= 1 || (port.axes.size() == 2 && port.axes[1] == 1));
    });
    if (!inputs[sample_].ranked) {
      shape_ = shape.empty() ? usual : shape;
      require(!shape_.empty(), "the graph leaves the shape of a sample open: give the shape");
      return;
    }
    require(inputs[sample_].axes.size() >= 2, "the input '", inputs[sample_].name,
            "' needs a batch axis and a sample's axes");
    const Shape declared(inputs[sample_].axes.begin() + 1, inputs[sample_].axes.end());
    shape_ = shape.empty() ? declared : shape;
    for (std::size_t axis = 0; axis < std::min(shape_.size(), usual.size()); ++axis) {
      if (shape_[axis] < 0) shape_[axis] = usual[axis];
    }
    require(*std::ranges::min_element(shape_) > 0, "the graph leaves the shape of a sample open, ", declared,
            ": give the shape");
    require(fits(declared, shape_), "the graph takes samples of shape ", declared, ", not ", shape_);
  }

  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] bool integer_time() const { return network_.inputs()[time_].is_integer(); }

  /// Whether the output has twice the channels of the input.
  [[nodiscard]] bool learned_variance() const {
    const auto& axes = network_.output().axes;
    return axes.size() > 1 && axes[1] == 2 * shape_[0];
  }

  /// Checks the given values against the graph.
  [[nodiscard]] Feeds feeds(const std::vector<Input>& given) const {
    const Names<const Port*> ports = further_ports();
    Feeds all;
    for (const Input& input : given) {
      require(!ports.entries.empty(), "the graph takes only a sample and a timestep, not '", input.name, "'");
      const Feed feed(*ports.parse(input.name), input, network_.inputs()[sample_].axes[0]);
      require(all.emplace(input.name, feed).second, "the input '", input.name, "' is given twice");
    }
    return all;
  }

  void require_complete(const Feeds& feeds) const {
    for (const auto& [name, port] : further_ports().entries) {
      require(feeds.contains(port->name), "the graph needs a value for its input '", name, "', of shape ",
              Shape(port->axes.begin(), port->axes.end()));
    }
  }

  /// Each sample has one row for each of the `branches`, in that order.
  template <class Scalar>
  void predict(ConstView<Scalar> x, const Query& query, const std::vector<Feeds>& branches,
               View<Scalar> out) const {
    const Port& sample = network_.inputs()[sample_];
    network_.for_chunks(sample, x.rows(), x.cols(), [&](Index first, Index size) {
      const Index rows = std::max<Index>(size, sample.axes[0]);  // A fixed batch is filled up with zeros.
      std::vector<Ort::Value> feeds;
      for (const Port& port : network_.inputs()) {
        feeds.push_back(&port == &sample ? sample_tensor(x.slice(first, size), rows)
                        : &port == &network_.inputs()[time_]
                            ? time_tensor(query, rows)
                            : further_tensor(port, branches, query, first, size, rows));
      }
      const Batch<Scalar> result = network_.run<Scalar>(feeds);
      // A graph whose channels are symbolic shows only now that it has variance channels, which nothing
      // needs.
      const bool unwanted = result.cols() == 2 * out.cols() && out.cols() == x.cols();
      require_size(result, rows, unwanted ? result.cols() : out.cols(), "the model's output");
      out.slice(first, size) = result.topLeftCorner(size, out.cols());
    });
  }

 private:
  [[nodiscard]] Names<const Port*> further_ports() const {
    Names<const Port*> ports{"input", {}};
    for (std::size_t i = 0; i < network_.inputs().size(); ++i) {
      const Port& port = network_.inputs()[i];
      if (i != sample_ && i != time_) ports.entries.emplace_back(port.name, &port);
    }
    return ports;
  }

  /// The input with this name, or else the first without a value that looks the part.
  template <class Looks>
  std::size_t find(const char* name, const std::vector<Input>& further, const Looks& looks) const {
    const std::vector<Port>& inputs = network_.inputs();
    auto found = std::ranges::find_if(inputs, [&](const Port& port) { return port.name == name; });
    const auto candidate = [&](const Port& port) {
      return looks(port) &&
             std::ranges::none_of(further, [&](const Input& input) { return input.name == port.name; });
    };
    if (found == inputs.end()) found = std::ranges::find_if(inputs, candidate);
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

  /// Rows beyond `size` repeat the last, as zeros need not be a valid label or mask.
  static Ort::Value further_tensor(const Port& port, const std::vector<Feeds>& branches, const Query& query,
                                   Index first, Index size, Index rows) {
    std::vector<const double*> values(rows);
    for (Index i = 0; i < rows; ++i) {
      const Index row = query.first + first + std::min(i, size - 1);
      values[i] =
          branches[row % std::ssize(branches)].at(port.name).row(query.condition(row / std::ssize(branches)));
    }
    return branches[0].at(port.name).tensor(port, values);
  }

  Network network_;
  std::size_t sample_ = 0;
  std::size_t time_ = 0;
  Shape shape_;
};

}  // namespace chardiff::onnx::detail
