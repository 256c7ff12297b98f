#pragma once

#include <cmath>
#include <complex>
#include <mdspan>

#include "chardiff/condition/operators.hpp"
#include "chardiff/fft/plan.hpp"

namespace chardiff::fft {

/// Deblurring: measures each channel convolved with a kernel. The image wraps around at its edges.
template <class Scalar>
class Blur : public detail::OperatorBase {
  using Values = Eigen::Array<std::complex<Scalar>, 1, Eigen::Dynamic>;

 public:
  /// `kernel` is the image of a point at its own entry (rows / 2, columns / 2). It is not normalised.
  Blur(const Shape& shape, ConstView<Scalar> kernel)
      : OperatorBase(shape, shape.dimension(), "blur " + detail::hash_values(kernel)),
        layout_(planes(shape, "a blur")),
        forward_(Transform::forward, layout_),
        backward_(Transform::backward, layout_),
        response_(Values::Zero(layout_.dimension())) {
    const auto [channels, height, width] = layout_;
    require(kernel.size() > 0 && kernel.rows() <= height && kernel.cols() <= width, "the kernel has shape (",
            kernel.rows(), ", ", kernel.cols(), "), which does not fit samples of shape ", shape);
    require_finite(kernel, "the kernel");
    const std::mdspan planes(response_.data(), channels, height, width);
    for (Index k = 0; k < channels * kernel.size(); ++k) {
      const Index row = k / kernel.cols() % kernel.rows();
      const Index column = k % kernel.cols();
      planes[k / kernel.size(), (row - kernel.rows() / 2 + height) % height,
             (column - kernel.cols() / 2 + width) % width] =
          kernel(row, column) / static_cast<Scalar>(layout_.pixels());
    }
    forward_(response_.data());
  }

  /// A Gaussian blur with this standard deviation in pixels.
  static Blur gaussian(const Shape& shape, double deviation) {
    require(deviation > 0 && std::isfinite(deviation), "a blur's deviation must be positive, got ",
            deviation);
    const Layout layout = planes(shape, "a blur");
    const auto bell = [&](Index at, Index side) {
      const Index offset = at - side / 2;
      return std::exp(-std::pow(static_cast<double>(offset) / deviation, 2) / 2);
    };
    const Batch<double> kernel = Batch<double>::NullaryExpr(
        layout.height, layout.width,
        [&](Index i, Index j) { return bell(i, layout.height) * bell(j, layout.width); });
    return {shape, Batch<Scalar>((kernel / kernel.sum()).template cast<Scalar>())};
  }

  [[nodiscard]] Batch<Scalar> apply(ConstView<Scalar> x) const {
    require_samples(x);
    return filter(x, response_);
  }

  [[nodiscard]] Batch<Scalar> adjoint(ConstView<Scalar> y) const {
    require_measurements(y);
    return filter(y, response_.conjugate());
  }

 private:
  [[nodiscard]] Batch<Scalar> filter(ConstView<Scalar> x, const Values& response) const {
    Batch<Scalar> result(x.rows(), x.cols());
    detail::for_parts(x.rows(), detail::divide_up(1 << 14, x.cols()), [&](Index first, Index size) {
      Values sample(x.cols());
      for (Index i = first; i < first + size; ++i) {
        sample = x.row(i).template cast<std::complex<Scalar>>();
        forward_(sample.data());
        sample *= response;
        backward_(sample.data());
        result.row(i) = sample.real();
      }
    });
    return result;
  }

  Layout layout_;
  Plan<Scalar> forward_, backward_;
  Values response_;
};

}  // namespace chardiff::fft
