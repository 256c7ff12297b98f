#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "chardiff/calibrate/meter.hpp"
#include "chardiff/fit/levels.hpp"
#include "chardiff/solver/dpmpp.hpp"
#include "chardiff/solver/unipc.hpp"

// What is found out about a model, at little cost, before its long runs.
namespace chardiff::detail {

/// An order of the conditions in which any stretch is spread evenly over them all. They may be sorted, and a
/// batch must still be the mix that a sketch stands for.
inline std::vector<Index> spread_conditions(Index conditions) {
  auto stride = static_cast<Index>(0.6180339887498949 * static_cast<double>(conditions));
  while (conditions > 1 && std::gcd(stride, conditions) != 1) ++stride;
  std::vector<Index> dealt(std::min<Index>(conditions, 1 << 20));
  for (Index k = 0; k < std::ssize(dealt); ++k) dealt[k] = k * stride % conditions;
  return dealt;
}

/// The condition of each run, for a model that declares this many. A fifth of them are kept for the held-out
/// runs. They are shuffled, because lists of prompts are often sorted.
inline std::vector<Index> deal_conditions(Index conditions, Runs fitting, Runs held_out, std::uint64_t seed) {
  if (conditions < 2) return {};
  const Batch<float> keys = Noise{seed, Purpose::choice}.batch<float>(1, conditions);
  std::vector<Index> order(conditions);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) { return keys(0, a) < keys(0, b); });
  const Index unseen = conditions / 5;
  // One or two conditions are too narrow a test, so some that were fitted to make up their number.
  const Index judged = std::max(unseen, std::min<Index>(conditions, 4));
  std::vector<Index> dealt;
  for (Index i = 0; i < fitting.count; ++i) dealt.push_back(order[i % (conditions - unseen)]);
  for (Index i = 0; i < held_out.count; ++i) dealt.push_back(order[conditions - 1 - i % judged]);
  return dealt;
}

/// A few rough samples, which show the scale and the axes of the data. The last run is among them, so a
/// model that has too few conditions fails before any long run. They also show whether the model is still
/// the one whose runs an earlier try kept.
template <class Scalar>
Batch<Scalar> glimpse(Meter<Scalar>& meter, Index count, std::uint64_t seed) {
  constexpr Index runs = 6;
  Batch<Scalar> x;
  // The grid needs the scale that is being sought, so a guess that was far out is improved.
  double guess = 1;
  for (int look = 0; look < 4; ++look) {
    const Sampler rough{UniPc{}, long_sampler(meter.model().options(), 6, guess).grid};
    meter.begin("first look", runs * rough.grid.steps());
    x = sample(meter.model(), rough, {.count = runs, .seed = seed, .first = count - runs}).samples;
    const double found = spread_of<Scalar>(x);
    if (found > guess / 8 && found < 2 * guess) break;  // So few steps lose variance.
    guess = found;
  }
  return *meter.confirmed(text("first look ", count), x, spread_of<Scalar>(x));
}

/// How many conditions the runs are under, up to `many_conditions`, or 0 for a model that has none. Unless
/// the model declares them, one state is put to it under indices from all over `count` samples.
template <class Scalar>
Index count_conditions(const Model<Scalar>& model, ConstView<Scalar> rough, Index count) {
  if (model.options().conditions > 0)
    return std::min({model.options().conditions, count, tuning::many_conditions});
  const double spread = spread_of(rough);
  const Level level = karras_grid(model.options(), spread, 1, 2, 1).levels[0];
  const Index group = std::min(tuning::many_conditions, count) / 4;
  const Batch<Scalar> x = (static_cast<Scalar>(level.alpha) * rough.topRows(1)).replicate(group, 1);
  Batch<Scalar> answers(4 * group, x.cols());
  for (Index k = 0; k < 4; ++k)
    answers.middleRows(k * group, group) = model.denoise(x, {level, k * (count - group) / 3});
  // The slack admits a network in half precision, whose rounding depends on the batch.
  const double slack = 0.03 * spread * std::sqrt(x.cols());
  Index distinct = 0;
  for (Index i = 0; i < answers.rows(); ++i) {
    bool seen = false;
    for (Index k = 0; k < i && !seen; ++k) seen = (answers.row(i) - answers.row(k)).norm() <= slack;
    distinct += seen ? 0 : 1;
  }
  return distinct > 1 ? distinct : 0;
}

/// Estimates of x0 at high noise, under the fitting runs' conditions but from other noise. They vary along
/// just the coarse directions that a run settles first, which is what the bands need of them.
template <class Scalar>
Batch<Scalar> rough_samples(Meter<Scalar>& meter, Runs fitting, double spread, std::uint64_t seed) {
  const Model<Scalar>& model = meter.model();
  // Ten times the spread is about where fitted runs start.
  const Sampler sampler{Dpmpp{}, karras_grid(model.options(), spread, 2, 200, 10)};
  Batch<Scalar> x = Noise{seed, Purpose::calibration, 1}.batch<Scalar>(
      std::min<Index>(256, 8 * fitting.count), model.dimension());
  meter.begin("rough runs", x.rows() * sampler.grid.steps());
  for_tiles(x.rows(), fitting.count, [&](Index first, Index size) {
    x.middleRows(first, size) =
        sample(model, sampler, {.start = ConstView<Scalar>(x).slice(first, size)}).samples;
  });
  return x;
}

}  // namespace chardiff::detail
