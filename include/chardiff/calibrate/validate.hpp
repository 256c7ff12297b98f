#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "chardiff/calibrate/judge.hpp"

namespace chardiff::detail {

/// Replays a calibration on fresh noise beside the plain sampler, and backs off if it is worse: first from
/// the last level's maps, then from everything.
template <class Scalar>
void validate(Calibration<Scalar>& calibration, const Sampler& plain, const Model<Scalar>& model,
              const Sketch<Scalar>& sketch, Index count, std::uint64_t seed, const Reporter& reporter,
              const Team& team) {
  const Judge<Scalar> judge(model, sketch, count, team);
  Calibration<Scalar> shortened = calibration;
  const Correction<Scalar> last = std::exchange(shortened.corrections.back(), {});
  const auto end_scale = static_cast<Scalar>(std::exchange(shortened.sampler.grid.end_scale, 1));
  // Without their texture maps, images come out worse than plain in ways that the judge cannot see.
  const bool with_texture = !last.texture.empty();
  std::array tallies{judge.tally(), judge.tally(), judge.tally()};
  const Index share = team.share(count);
  for_tiles(
      share, std::clamp<Index>((Index{1} << 20) / model.dimension(), 64, 8192), [&](Index done, Index size) {
        if (reporter) reporter("validating", static_cast<double>(done) / static_cast<double>(share));
        const SampleOptions<Scalar> options{.count = size, .seed = seed, .first = team.first(count) + done};
        judge.add(tallies[0], sample(model, plain, options).samples, options.first);
        Batch<Scalar> x = sample(model, shortened, options).samples;
        if (!with_texture) judge.add(tallies[1], Batch<Scalar>(end_scale * x), options.first);
        last.apply(x);
        judge.add(tallies[2], Batch<Scalar>(end_scale * x), options.first);
      });

  const auto before = judge.score(std::move(tallies[0]));
  const auto whole = judge.score(std::move(tallies[2]));
  if (judge.accepts(whole, before, with_texture)) {
    calibration.validation = {Verdict::whole, before, whole, judge.chance()};
    return;
  }
  if (!with_texture) {
    const auto no_last = judge.score(std::move(tallies[1]));
    calibration.corrections.back() = {};
    calibration.validation = {Verdict::no_last, before, no_last, judge.chance()};
    if (judge.accepts(no_last, before, false)) return;
  }
  calibration = {calibration.model,
                 plain,
                 {},
                 std::vector<Correction<Scalar>>(plain.grid.steps()),
                 {Verdict::plain, before, before, judge.chance()}};
}

}  // namespace chardiff::detail
