#pragma once

#include <algorithm>
#include <string>

#include "chardiff/core/fingerprint.hpp"
#include "chardiff/model/model.hpp"

// What every kind of condition shares: its name, and how its rows are dealt out to samples.
namespace chardiff::detail {

/// A hash of a matrix's size and values. They are rounded to float, so both precisions give the same one.
template <class Matrix>
std::string hash_values(const Matrix& values) {
  const Batch<float> rounded = values.template cast<float>().array() + 0.0F;  // Adding 0 turns -0 into 0.
  return Fingerprint().add(text(rounded.cols(), ' ')).add(bytes_of(rounded.data(), rounded.size())).hex();
}

/// The first row alone, if every other is the same.
template <class Scalar>
ConstView<Scalar> without_repeats(ConstView<Scalar> rows) {
  const bool same =
      rows.rows() > 1 && std::equal(rows.data() + rows.cols(), rows.data() + rows.size(), rows.data());
  return rows.slice(0, same ? 1 : rows.rows());
}

/// The part of a condition's name that one input makes.
inline std::string input_name(const std::string& name, ConstView<double> values) {
  return text(name, '=', values.size() == 1 ? text(values(0, 0)) : hash_values(values));
}

/// A model's options with one more condition in their name.
inline ModelOptions conditioned(ModelOptions options, const std::string& condition) {
  options.condition += (options.condition.empty() ? "" : "; ") + condition;
  return options;
}

/// The row of `values` that belongs to a sample: the only one, or its own, or with `cycle` the rows in turn.
template <class Matrix>
auto row_for(const Matrix& values, Index sample, bool cycle, const std::string& what) {
  require(cycle || values.rows() == 1 || sample < values.rows(), what, " has shape (", values.rows(), ", ",
          values.cols(), "), but the run needs one row for all samples, or at least (", sample + 1, ", ",
          values.cols(), ")");
  return values.row(sample % values.rows());
}

}  // namespace chardiff::detail
