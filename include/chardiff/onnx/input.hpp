#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "chardiff/condition/values.hpp"
#include "chardiff/onnx/network.hpp"

namespace chardiff::onnx {

/// A value for one of a graph's further inputs, such as `class_labels` or `encoder_hidden_states`. It is
/// converted to the type that the graph declares.
struct Input {
  std::string name;
  Batch<double> values;  ///< One row for all samples, or one for each.
  Shape shape{};         ///< Of one row. Needed only if the graph leaves more than one of its axes open.
  bool cycle = false;    ///< Samples take the rows in turn, over and over: a mix of conditions.
};

namespace detail {

/// An Input that has been checked against its port.
class Feed {
 public:
  /// `batch` is the first axis of the graph's sample. An input without that axis belongs to the whole call.
  Feed(const Port& port, Input input, Index batch)
      : input_(std::move(input)),
        what_("the input '" + port.name + "'"),
        batched_(!port.axes.empty() && (port.axes[0] < 0 || port.axes[0] == batch)) {
    Batch<double>& values = input_.values;
    require(values.size() > 0, what_, " is empty");
    require_finite(values, what_.c_str());
    for (const double value : values.reshaped<Eigen::RowMajor>()) {
      require(!port.is_integer() || (value == std::floor(value) && std::abs(value) < 0x1p31), what_,
              " takes whole numbers below 2^31, got ", value);
    }
    Shape declared(port.axes.begin() + (batched_ ? 1 : 0), port.axes.end());
    if (!port.ranked && values.cols() > 1) declared.assign(std::max<std::size_t>(1, input_.shape.size()), -1);
    const Shape row = input_.shape.empty() ? guess(declared, values.cols()) : input_.shape;
    require(row.dimension() == values.cols(), what_, " has rows of ", values.cols(), " values, not of shape ",
            row);
    const Shape bare = row == Shape{1} ? Shape{} : row;
    Shape whole{values.rows()};
    whole.insert(whole.end(), bare.begin(), bare.end());
    if ((batched_ || values.rows() == 1) && (fits(declared, row) || fits(declared, bare))) {
      input_.shape = fits(declared, row) ? row : bare;
      return;
    }
    // What is left is an array that was saved without a batch axis.
    require(fits(declared, whole), what_, " has shape ", whole, ", but the graph takes ",
            Shape(port.axes.begin(), port.axes.end()), ", where -1 is any length");
    input_.shape = whole;
    values.resize(1, values.size());
  }

  [[nodiscard]] Index rows() const { return input_.values.rows(); }

  [[nodiscard]] bool cycles() const { return input_.cycle; }

  [[nodiscard]] std::string name() const { return chardiff::detail::input_name(input_.name, input_.values); }

  /// Fails unless `other` can take this one's place in every other row of a batch.
  void require_pairs_with(const Feed& other) const {
    require(batched_ || input_.values == other.input_.values, what_,
            " has no batch axis, so it cannot differ between the two branches");
    require(input_.shape == other.input_.shape, what_, " has rows of shape ", input_.shape,
            ", but its unconditional value has rows of shape ", other.input_.shape);
  }

  [[nodiscard]] const double* row(Index sample) const {
    return chardiff::detail::row_for(input_.values, sample, input_.cycle, what_).data();
  }

  /// The tensor whose i-th row is `rows[i]`.
  [[nodiscard]] Ort::Value tensor(const Port& port, const std::vector<const double*>& rows) const {
    std::vector<std::int64_t> axes(input_.shape.begin(), input_.shape.end());
    if (batched_) axes.insert(axes.begin(), std::ssize(rows));
    const Index width = input_.values.cols();
    return Network::tensor(port, axes, [&](Index i) { return rows[i / width][i % width]; });
  }

 private:
  /// The declared shape with its one open axis filled in, if that gives `size` values.
  static Shape guess(Shape declared, Index size) {
    Index fixed = 1;
    for (const Index side : declared) fixed *= std::max<Index>(1, side);
    const auto open = std::count(declared.begin(), declared.end(), -1);
    if (declared.empty() || open > 1 || (open == 1 ? size % fixed != 0 : size != fixed)) return {size};
    std::replace(declared.begin(), declared.end(), Index{-1}, size / fixed);
    return declared;
  }

  Input input_;
  std::string what_;
  bool batched_;
};

}  // namespace detail
}  // namespace chardiff::onnx
