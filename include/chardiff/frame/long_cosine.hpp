#pragma once

#include <cmath>

#include "chardiff/fft/plan.hpp"
#include "chardiff/frame/cosine.hpp"

namespace chardiff::fft {

/// The same frame as CosineFrame, through FFTW at a cost of d log d, for large images and long signals.
template <class Scalar>
class LongCosineFrame : public Frame<Scalar> {
 public:
  explicit LongCosineFrame(const Layout& layout)
      : forward_(Transform::cosine, layout),
        back_(Transform::inverse_cosine, layout),
        after_(layout.dimension()),
        before_(layout.dimension()) {
    // FFTW's pair multiplies by 2n along each axis, and gives the constant term twice its share.
    const double unit = 1 / std::sqrt(4.0 * static_cast<double>(layout.pixels()));
    for (Index j = 0; j < layout.dimension(); ++j) {
      const double constant =
          std::sqrt((j % layout.pixels() < layout.width ? 2 : 1) * (j % layout.width == 0 ? 2 : 1));
      after_[j] = static_cast<Scalar>(unit / constant);
      before_[j] = static_cast<Scalar>(unit * constant);
    }
  }

  [[nodiscard]] Index dimension() const override { return after_.size(); }
  [[nodiscard]] Index slices() const override { return after_.size(); }

  void project(ConstView<Scalar> x, View<Scalar> y) const override {
    for (Index i = 0; i < x.rows(); ++i) {
      y.row(i) = x.row(i);
      forward_(y.row(i).data());
      y.row(i).array() *= after_;
    }
  }

  void lift(View<Scalar> y, View<Scalar> x) const override {
    for (Index i = 0; i < x.rows(); ++i) {
      y.row(i).array() *= before_;
      back_(y.row(i).data());
      x.row(i) += y.row(i);
    }
  }

  [[nodiscard]] FrameRecord<Scalar> record() const override { return {CosineFrame<Scalar>::kind}; }

 private:
  Plan<Scalar> forward_;
  Plan<Scalar> back_;
  Eigen::Array<Scalar, 1, Eigen::Dynamic> after_;
  Eigen::Array<Scalar, 1, Eigen::Dynamic> before_;
};

}  // namespace chardiff::fft
