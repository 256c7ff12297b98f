#pragma once

#include <memory>
#include <string>
#include <vector>

#include "chardiff/core/noise.hpp"

namespace chardiff {

/// What a file keeps of a frame: enough to make it again.
template <class Scalar>
struct FrameRecord {
  std::string kind;
  Batch<Scalar> values{};
};

/// A linear map with orthonormal rows, and its adjoint. Its output coordinates are slices. Both functions
/// get a few samples at a time, from several threads at once.
template <class Scalar>
class Frame {
 public:
  virtual ~Frame() = default;

  [[nodiscard]] virtual Index dimension() const = 0;
  [[nodiscard]] virtual Index slices() const = 0;

  /// y = the slices of each row of x.
  virtual void project(ConstView<Scalar> x, View<Scalar> y) const = 0;

  /// x += the adjoint applied to each row of y. It may overwrite y.
  virtual void lift(View<Scalar> y, View<Scalar> x) const = 0;

  [[nodiscard]] virtual FrameRecord<Scalar> record() const = 0;
};

template <class Scalar>
using FramePointer = std::shared_ptr<const Frame<Scalar>>;

template <class Scalar>
using Frames = std::vector<FramePointer<Scalar>>;

/// The slices of a whole batch, in parallel.
template <class Scalar>
Batch<Scalar> slices_of(const Frame<Scalar>& frame, Given<ConstView<Scalar>> x) {
  require_size(x, x.rows(), frame.dimension(), "the batch");
  Batch<Scalar> y(x.rows(), frame.slices());
  detail::for_parts(x.rows(), detail::rows_worth_a_thread(x.cols(), 96), [&](Index first, Index size) {
    frame.project(x.slice(first, size), View<Scalar>(y).slice(first, size));
  });
  return y;
}

/// Fails unless the frame keeps its contract on a random sample.
template <class Scalar>
void check_frame(const Frame<Scalar>& frame) {
  const Batch<Scalar> x = Noise{0, Purpose::frames}.batch<Scalar>(1, frame.dimension());
  const Batch<Scalar> y = Noise{1, Purpose::frames}.batch<Scalar>(1, frame.slices());
  const auto lifted = [&](Batch<Scalar> slices, Batch<Scalar> onto) {
    frame.lift(slices, onto);
    return onto;
  };
  const Batch<Scalar> back = lifted(y, Batch<Scalar>::Zero(1, x.cols()));
  const Scalar slack = Scalar(1e-3) * y.norm();
  const std::string kind = frame.record().kind;
  require((lifted(y, x) - x - back).norm() <= slack + Scalar(1e-5) * x.norm(), "the lift of the frame '",
          kind, "' must add to x, not replace it");
  require((slices_of(frame, back) - y).norm() <= slack && std::abs(back.norm() - y.norm()) <= slack,
          "the frame '", kind,
          "' must have orthonormal axes, and its lift must be the adjoint of its project");
}

}  // namespace chardiff
