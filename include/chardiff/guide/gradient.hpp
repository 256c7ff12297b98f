#pragma once

#include <memory>
#include <optional>

#include "chardiff/guide/consistency.hpp"
#include "chardiff/guide/moments.hpp"

namespace chardiff {

/// Settings of the data-free guide. Pass them as a run's `guide`, or call them on a Setting to get a Guide
/// for your own loop. Every form couples the samples of a batch, so the result depends on the batch size.
struct Gradient {
  Form form = Form::moments;
  /// Scales the push. By default 1 for `moments`, which is its most, and 0.5 for the others: for `exact`
  /// that is Polyak's step.
  std::optional<double> strength{};
  Index frequencies = 128;  ///< Drawn anew at each step, by all forms but `moments`.

  /// Fewer samples show more chance than drift.
  static constexpr Index min_batch = 64;

  /// Fails unless this form can guide a batch of this size. The two that are for study take any batch of two.
  void require_batch(Index count) const {
    const Index least = form == Form::moments || form == Form::exact ? min_batch : 2;
    require(count >= least, "the gradient guide needs a batch of at least ", least, " samples, got ", count);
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
  require_batch(setting.count);
  if (moments) return std::make_unique<detail::MomentGuide<Scalar>>(scale, setting);
  return std::make_unique<ConsistencyGuide<Scalar>>(form, scale, frequencies, setting);
}

}  // namespace chardiff
