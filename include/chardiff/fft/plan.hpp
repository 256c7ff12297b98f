#pragma once

#include <fftw3.h>

#include <complex>
#include <memory>
#include <type_traits>
#include <vector>

#include "chardiff/core/layout.hpp"

namespace chardiff::fft {

enum class Transform {
  cosine,          ///< Real to real: FFTW's REDFT10 along both axes.
  inverse_cosine,  ///< Real to real: REDFT01.
  forward,         ///< Complex to complex, with exp(-i ...).
  backward,        ///< Complex to complex, with exp(+i ...).
};

/// An FFTW plan that transforms each plane of one sample, in place and without normalising. Plans can be
/// made and run on any thread, and copies share the plan. They are estimated rather than measured, so that
/// results are the same from run to run.
template <class Scalar>
class Plan {
  static constexpr bool single = std::is_same_v<Scalar, float>;
  using Handle = std::conditional_t<single, fftwf_plan, fftw_plan>;
  using Complex = std::conditional_t<single, fftwf_complex, fftw_complex>;

  template <class Single, class Double>
  static constexpr auto pick(Single for_float, Double for_double) {
    return std::get<single ? 0 : 1>(std::pair{for_float, for_double});
  }

 public:
  Plan(Transform transform, const Layout& layout) {
    // FFTW's own lock also covers other users of its planner in the process.
    [[maybe_unused]] static const bool locked =
        (pick(fftwf_make_planner_thread_safe, fftw_make_planner_thread_safe)(), true);
    const int sides[2] = {static_cast<int>(layout.height), static_cast<int>(layout.width)};
    const int planes = static_cast<int>(layout.channels);
    const int pixels = sides[0] * sides[1];
    constexpr unsigned flags = FFTW_ESTIMATE | FFTW_UNALIGNED;
    std::vector<Scalar> example(2 * layout.dimension());
    Handle plan = nullptr;
    if (transform == Transform::forward || transform == Transform::backward) {
      auto* data = reinterpret_cast<Complex*>(example.data());
      plan = pick(fftwf_plan_many_dft, fftw_plan_many_dft)(
          2, sides, planes, data, nullptr, 1, pixels, data, nullptr, 1, pixels,
          transform == Transform::forward ? FFTW_FORWARD : FFTW_BACKWARD, flags);
    } else {
      const fftw_r2r_kind kind = transform == Transform::cosine ? FFTW_REDFT10 : FFTW_REDFT01;
      const fftw_r2r_kind kinds[2] = {kind, kind};
      plan =
          pick(fftwf_plan_many_r2r, fftw_plan_many_r2r)(2, sides, planes, example.data(), nullptr, 1, pixels,
                                                        example.data(), nullptr, 1, pixels, kinds, flags);
    }
    require(plan != nullptr, "FFTW cannot plan a transform of ", layout.height, " x ", layout.width,
            "; if MKL is linked too, put FFTW before it");
    plan_ = {plan, pick(fftwf_destroy_plan, fftw_destroy_plan)};
  }

  /// Runs a cosine plan on one sample.
  void operator()(Scalar* sample) const {
    pick(fftwf_execute_r2r, fftw_execute_r2r)(plan_.get(), sample, sample);
  }

  /// Runs a complex plan on one sample.
  void operator()(std::complex<Scalar>* sample) const {
    auto* data = reinterpret_cast<Complex*>(sample);
    pick(fftwf_execute_dft, fftw_execute_dft)(plan_.get(), data, data);
  }

 private:
  std::shared_ptr<std::remove_pointer_t<Handle>> plan_;
};

}  // namespace chardiff::fft
