#pragma once

#include "chardiff/core/batch.hpp"

// Arithmetic on runs of numbers. Eigen compiles each expression anew for every kind of block that it is
// given, so code that any program uses goes through these few.
namespace chardiff::detail {

template <class Scalar>
using Line = Eigen::Map<Eigen::Array<Scalar, Eigen::Dynamic, 1>>;

template <class Scalar>
using ConstLine = Eigen::Map<const Eigen::Array<Scalar, Eigen::Dynamic, 1>>;

template <class Scalar>
Scalar dot(const Scalar* a, const Scalar* b, Index size) {
  return (ConstLine<Scalar>(a, size) * ConstLine<Scalar>(b, size)).sum();
}

/// The largest magnitude.
template <class Scalar>
Scalar largest(const Scalar* values, Index size) {
  return ConstLine<Scalar>(values, size).abs().maxCoeff();
}

/// to += factor * from.
template <class Scalar>
void add_multiple(Scalar* to, Given<Scalar> factor, const Scalar* from, Index size) {
  Line<Scalar>(to, size) += factor * ConstLine<Scalar>(from, size);
}

}  // namespace chardiff::detail
