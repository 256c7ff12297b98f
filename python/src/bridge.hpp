#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "chardiff/model/model.hpp"
#include "chardiff/sketch/source.hpp"

// How arrays, callables and signals cross between Python and the library. The Python package has already
// made every array a contiguous matrix of the right type.
namespace chardiff::python {

namespace nb = nanobind;

/// Runs `work`, which must touch no Python object, while other Python threads run.
template <class Work>
auto released(const Work& work) {
  const nb::gil_scoped_release release;
  return work();
}

/// Raises KeyboardInterrupt if Ctrl-C was pressed. May be called without the GIL.
inline void check_signals() {
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// Calls `progress`, which must outlive the job, and lets Ctrl-C through.
inline Reporter reporter(const nb::object& progress) {
  return [&progress](std::string_view stage, double share) {
    check_signals();
    const nb::gil_scoped_acquire gil;
    if (!progress.is_none()) progress(std::string(stage), share);
  };
}

/// A Python callable that may be copied and destroyed without the GIL.
using Callable = std::shared_ptr<nb::object>;

inline Callable share(nb::object callable) {
  return {new nb::object(std::move(callable)), [](nb::object* held) {
            const nb::gil_scoped_acquire gil;
            delete held;
          }};
}

template <class Scalar>
using Array = nb::ndarray<Scalar, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

template <class Scalar>
auto view(const Array<Scalar>& array) {
  using Viewed = std::conditional_t<std::is_const_v<Scalar>, ConstView<std::remove_const_t<Scalar>>,
                                    View<std::remove_const_t<Scalar>>>;
  return Viewed(array.data(), static_cast<Index>(array.shape(0)), static_cast<Index>(array.shape(1)));
}

template <class Scalar>
ConstView<Scalar> view(const std::optional<Array<const Scalar>>& array) {
  return array ? view(*array) : ConstView<Scalar>();
}

template <class Scalar>
using Numpy = nb::ndarray<nb::numpy, Scalar, nb::ndim<2>>;

/// A NumPy matrix that takes over the memory of a batch, or of a vector as its one column.
template <class Matrix>
Numpy<typename Matrix::Scalar> to_numpy(Matrix matrix) {
  auto held = std::make_unique<Matrix>(std::move(matrix));
  const nb::capsule owner(held.get(), [](void* kept) noexcept { delete static_cast<Matrix*>(kept); });
  Matrix& owned = *held.release();
  return {
      owned.data(), {static_cast<std::size_t>(owned.rows()), static_cast<std::size_t>(owned.cols())}, owner};
}

/// A copy, so that it stays valid for as long as Python keeps it.
template <class Scalar>
Numpy<Scalar> copy_to_numpy(ConstView<Scalar> x) {
  return to_numpy(Batch<Scalar>(x));
}

/// Copies what a callable returned.
template <class Scalar>
void receive(const nb::object& result, View<Scalar> out, const char* what) {
  const auto array = nb::cast<Array<const Scalar>>(result);
  require_size(view(array), out.rows(), out.cols(), what);
  out = view(array);
}

/// A Query that Python may keep.
struct KeptQuery : Level {
  Index first = 0;
  std::vector<Index> conditions;

  KeptQuery() = default;
  KeptQuery(const Query& query, Index rows, Index count) : Level(query), first(query.first) {
    for (Index i = 0; count > 0 && i < rows; ++i) conditions.push_back(query.condition(first + i) % count);
  }
};

inline Shape as_shape(const std::vector<Index>& sides) { return {sides.begin(), sides.end()}; }
inline std::vector<Index> sides(const Shape& shape) { return {shape.begin(), shape.end()}; }

/// Each adds everything that depends on the scalar type. They are compiled apart, because each takes long.
void bind_float32(nb::module_ module);
void bind_float64(nb::module_ module);

}  // namespace chardiff::python
