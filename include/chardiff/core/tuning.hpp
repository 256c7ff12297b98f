#pragma once

#include <array>

#include "chardiff/core/batch.hpp"

// The numbers in calibration that were chosen by trial. Those that a file's meaning depends on, sizes that
// bound memory or time, the first guesses of a search and guards against rounding stay beside their code.
namespace chardiff::detail::tuning {

// The long runs.

/// Their calls. With fewer, their own error shows in a fit of ten steps. Longer fits get more in proportion.
inline constexpr int long_steps = 32;
/// The share of their levels that cover the high noise, where an exact model would need few but a network
/// strays. Then the same for a network whose error is magnified there.
inline constexpr double high_share = 0.2;
inline constexpr double magnified_share = 0.35;
/// Their last level, over the data's spread. The long steps that it takes to go lower triple their error.
inline constexpr double finest = 0.006;
/// With fewer conditions, the coarse layout that a fit learnt would be theirs, and would harm any other.
inline constexpr Index many_conditions = 64;

// The fitted solver.

/// Bands are joined until each has this many values over all runs, against overfitting.
inline constexpr double band_values = 200;
/// The first guess at n levels runs from this times n spreads, down to the square of this over n. Its last
/// steps are longer than the others, by about this share.
inline constexpr double first_level = 5.5;
inline constexpr double last_level = 2.7;
inline constexpr double last_stretch = 0.85;
/// The search for levels moves them by these amounts, in the logarithm of sigma / alpha.
inline constexpr std::array level_strides{0.4, 0.25};
/// The patch ChF counts this much beside the square error. More trades nearness for texture.
inline constexpr double texture_weight = 0.5;
/// A step of refinement moves a weight by this share of the error that it could explain.
inline constexpr double rate = 0.015;
/// A sign is usual within this many standard deviations of the fit's own runs, and this much further. The
/// last two can send a run to the plain sampler. They have more slack, so that other guidance and a LoRA
/// stay.
inline constexpr double usual_deviations = 5;
inline constexpr std::array usual_slack{0.03, 0.1, 0.1, 0.5, 0.2};

// The check.

/// A squared distance can reach this many times its average by chance, even in one or two dimensions.
inline constexpr double doubt = 5;
/// A sample is off if the model would move it this many times as far as any of its own.
inline constexpr double off_factor = 1.25;
/// Short samples are probed at this share of the spread too, which is about the width of a broad mode.
inline constexpr double wide_probe = 0.1;
/// This share of samples may be off, and up to this share more in return for a nearer distribution.
inline constexpr double rare = 0.003;
inline constexpr double tradable = 0.03;
/// Data is suspect if it lies further than this from the model's samples, as a share of their spread. Two
/// swapped columns in 32 come to 0.3.
inline constexpr double foreign = 0.2;
/// It is refused if the clusters denoise those worse than their own by this share of the noise, and the model
/// takes less than this share of the noise off theirs.
inline constexpr double denoising_slack = 0.25;
/// Or if the values of one reach this share of their range beyond the other's. Twice the scale comes to 0.5.
inline constexpr double overhang = 1.0 / 3;
/// Answers that differ by this share of the data's spread are another model's. bfloat16 stays under it.
inline constexpr double other_model = 0.05;

// The sketch and the maps.

/// Rows for each cell of the clusters. Cells of fewer cannot find their own axes, and of more blur modes.
inline constexpr Index cell_rows = 128;
/// A map scales a slice by at most this factor either way, so that it neither folds samples nor magnifies
/// rounding.
inline constexpr double most_scale = 10;
/// A direction with under this share of the largest variance is thin, and no random slice may cross it.
inline constexpr double thin = 1e-3;
/// Rows for each region of texture, which fill its histograms.
inline constexpr Index region_rows = 384;
/// Sweeps of texture maps. A good model gains 5% from the last two, and a weak one triples its precision.
inline constexpr Index sweeps = 4;
/// Overlapping patches disagree and are averaged, which weakens their moves. This makes up for it.
inline constexpr double overshoot = 1.5;
/// The clusters stand in for the model while their error in denoising is within this factor of its own.
inline constexpr double start_tolerance = 1.15;
/// The lowest start, over the data's spread, so that the model still decides what is drawn.
inline constexpr double lowest_start = 0.5;
/// Where a stochastic run from the clusters stops, over the spread. Maps restore the rest better than steps.
inline constexpr double early_end = 0.4;
/// That run renews its noise once over for this many steps, up to twice. With less, more steps gain no
/// texture.
inline constexpr double steps_per_renewal = 5;

}  // namespace chardiff::detail::tuning
