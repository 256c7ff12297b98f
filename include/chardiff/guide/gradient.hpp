#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <tuple>

#include "chardiff/guide/consistency.hpp"
#include "chardiff/guide/moments.hpp"
#include "chardiff/guide/patches.hpp"

namespace chardiff {

namespace detail {

template <class Scalar>
std::unique_ptr<Guide<Scalar>> make_paper_guide(Form form, double strength, Index frequencies,
                                                const Setting<Scalar>& setting) {
  if (form == Form::patches) return std::make_unique<PatchGuide<Scalar>>(strength, frequencies, setting);
  return std::make_unique<ConsistencyGuide<Scalar>>(form, strength, frequencies, setting);
}

/// A Form that brings its own code, so that a program which names none compiles only the default.
class ChosenForm {
 public:
  template <class Scalar>
  using Maker = std::unique_ptr<Guide<Scalar>> (*)(Form, double, Index, const Setting<Scalar>&);

  ChosenForm() = default;
  template <std::same_as<Form> Given>
  ChosenForm(Given form) : form_(form), makers_(make_paper_guide<float>, make_paper_guide<double>) {}

  operator Form() const { return form_; }

  template <class Scalar>
  [[nodiscard]] Maker<Scalar> maker() const {
    return std::get<Maker<Scalar>>(makers_);
  }

 private:
  Form form_ = Form::moments;
  std::tuple<Maker<float>, Maker<double>> makers_;
};

}  // namespace detail

/// Settings of the data-free guide. Pass them as a run's `guide`, or call them on a Setting to get a Guide
/// for your own loop.
///
/// By default each image, video, signal or long vector is guided alone. Short vectors share one estimate, so
/// their result depends on the batch. So it does with the forms `exact`, `tweedie` and `published`.
struct Gradient {
  detail::ChosenForm form{};  ///< Any `Form`. By default `moments`.
  /// Scales the push. By default 1 for `moments`, which is its most, and 0.5 for the others: for `exact`
  /// that is Polyak's step.
  std::optional<double> strength{};
  Index frequencies = 128;  ///< Drawn anew at each step, by all forms but `moments`.

  /// Fewer samples show more chance than drift.
  static constexpr Index min_batch = 64;

  /// Whether the samples of a large batch depend on one another.
  [[nodiscard]] bool couples(const Shape& shape) const {
    if (form != Form::moments) return form != Form::patches;
    return shape.size() == 1 && shape[0] <= detail::short_vector;
  }

  /// Fails unless this form can guide a batch of this size.
  void require_batch(Index count, const Shape& shape) const {
    const Index least = !couples(shape) ? 0 : form == Form::moments || form == Form::exact ? min_batch : 2;
    require(count >= least, "the gradient guide needs a batch of at least ", least, " samples",
            form == Form::moments ? " of so short a vector" : " in this form", ", got ", count);
  }

  template <class Scalar>
  std::unique_ptr<Guide<Scalar>> operator()(const Setting<Scalar>& setting) const;
};

template <class Scalar>
std::unique_ptr<Guide<Scalar>> Gradient::operator()(const Setting<Scalar>& setting) const {
  const bool moments = form == Form::moments;
  const double scale = strength.value_or(moments ? 1 : 0.5);
  require(scale >= 0 && std::isfinite(scale), "strength must not be negative, got ", scale);
  require(!moments || scale <= 1, "the strength of the moments form is at most 1, got ", scale);
  require(frequencies >= 1 && frequencies <= 1 << 20, "frequencies must be between 1 and 2^20, got ",
          frequencies);
  const Shape& shape = setting.model.options().shape;
  require_batch(setting.count, shape);
  if (!moments) return form.maker<Scalar>()(form, scale, frequencies, setting);
  if (!couples(shape)) return std::make_unique<detail::SingleGuide<Scalar>>(scale, setting);
  // A second call in each step of a higher order has already mended it. More would push samples off their
  // modes.
  const Sampler* sampler = setting.sampler;
  const bool mended =
      sampler != nullptr && sampler->solver.order() > 1 && Plan(*sampler, Prediction::clean).repeats_calls();
  return std::make_unique<detail::MomentGuide<Scalar>>(mended ? 0 : scale, setting);
}

}  // namespace chardiff
