#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "chardiff/core/tuning.hpp"
#include "chardiff/sample.hpp"
#include "chardiff/schedule/spacing.hpp"
#include "chardiff/solver/unipc.hpp"

namespace chardiff::detail {

/// Whether the model's error is divided by alpha on the way to its estimate of x0.
inline bool magnifies_error(const ModelOptions& model) {
  return model.predicts == Prediction::noise || model.predicts == Prediction::score;
}

/// The greatest sigma / alpha that a fit visits, for data of this spread. Starting lower would lose the
/// data's mean, and starting higher would magnify a noise prediction's error beyond what DDPM's schedule
/// does.
inline double top_ratio(const ModelOptions& model, double spread) {
  return std::min(model.schedule.ratio(model.schedule.last_time),
                  (magnifies_error(model) ? 160 : 1000) * std::max(1.0, spread));
}

inline double least_ratio(const ModelOptions& model) {
  const Schedule& schedule = model.schedule;
  return schedule.ratio(model.integer_time ? std::ceil(schedule.first_time) : schedule.first_time);
}

/// A Karras grid between two multiples of the data's spread, as far as the long runs reach.
inline Grid karras_grid(const ModelOptions& model, double spread, int steps, double high, double low) {
  const double most = top_ratio(model, spread);
  const double least = least_ratio(model);
  high = std::clamp(high * spread, std::min(most, 8 * least), most);
  low = std::clamp(low * spread, least, std::max(least, high / 4));
  const Grid grid = make_grid(
      model.schedule, {.steps = steps, .spacing = Spacing::karras, .sigma_max = high, .sigma_min = low});
  return model.integer_time ? grid.snapped() : grid;
}

/// The run that stands for the model's own, by UniPC-3: iPNDM's steps this long leave grain. Most of
/// its levels crowd where noise and data are of one size, as there the path bends most. The rest cover the
/// high noise, where an exact model would hardly need them but a network strays, and one that magnifies its
/// error strays most.
inline Sampler long_sampler(const ModelOptions& model, int steps, double spread) {
  const Schedule& schedule = model.schedule;
  const double high = top_ratio(model, spread);
  const double finer = std::pow(std::min(1.0, 1.0 * tuning::long_steps / steps), 2);
  const double low = std::max(least_ratio(model), std::min(tuning::finest * finer * spread, high / 1000));
  if (model.integer_time)
    steps = std::min(steps, static_cast<int>(schedule.last_time - schedule.time(low) + 1.001));
  const double centre = std::clamp(spread, low, high);
  const auto angle = [&](double ratio) { return std::atan(std::sqrt(ratio / centre)); };
  const double power = magnifies_error(model) ? 0.5 : 0.1;
  const double share = magnifies_error(model) ? tuning::magnified_share : tuning::high_share;
  const auto position = [&](double ratio) {
    return std::lerp((angle(high) - angle(ratio)) / (angle(high) - angle(low)),
                     (1 - std::pow(ratio / high, power)) / (1 - std::pow(low / high, power)), share);
  };
  std::vector<double> ratios{high};
  for (int i = 1; i < steps; ++i) {
    std::array around{low, ratios.back()};
    for (int k = 0; k < 50; ++k) {
      const double middle = std::sqrt(around[0] * around[1]);
      around[position(middle) > i / (steps - 1.0) ? 0 : 1] = middle;
    }
    ratios.push_back(around[0]);
  }
  ratios.push_back(0);
  const Grid grid = Grid::from_ratios(schedule, ratios);
  return {UniPc{.points = 3}, model.integer_time ? grid.snapped() : grid};
}

/// Consecutive runs.
struct Runs {
  Index first;
  Index count;

  [[nodiscard]] Runs head(Index most) const { return {first, std::min(count, most)}; }
};

/// The most runs of this dimension that a stage works on at once. It holds a dozen values for each of theirs.
inline Index held_runs(Index dimension) { return std::max<Index>(8, (Index{3} << 22) / dimension); }

/// Long runs of a model, each from its own noise. Only the noise and the estimates of x0 are kept: the state
/// at any level is a fixed sum of those.
template <class Scalar>
class LongRuns {
 public:
  using Array = typename Memory<Scalar>::Array;

  /// Each group of runs has its noise, and then the estimate of each step. All but the last are of one size.
  LongRuns(const Sampler& sampler, std::vector<std::vector<Array>> groups)
      : grid_(sampler.grid), groups_(std::move(groups)), path_(steps(), steps()) {
    // The solver is linear, so on unit estimates it gives their weights.
    Stepper<Scalar> stepper(sampler);
    Batch<Scalar> x = Batch<Scalar>::Zero(1, steps());
    for (Index k = 0; k < steps(); ++k) {
      const double alpha = stepper.prepare(x).alpha;
      for (Index j = 0; j < steps(); ++j) path_(k, j) = x(0, j) / alpha;
      Batch<Scalar> unit = Batch<Scalar>::Zero(1, steps());
      unit(0, k) = 1;
      stepper.advance(x, unit);
    }
  }

  [[nodiscard]] const Grid& grid() const { return grid_; }
  [[nodiscard]] int steps() const { return grid_.steps(); }
  [[nodiscard]] Runs all() const {
    return {0, (std::ssize(groups_) - 1) * groups_[0][0]->rows() + groups_.back()[0]->rows()};
  }
  [[nodiscard]] Batch<Scalar> samples(Runs runs) const { return part(steps(), runs); }

  /// The noise, or the estimate of call `index - 1`.
  [[nodiscard]] Batch<Scalar> part(Index index, Runs runs) const {
    std::vector<double> weights(steps() + 1);
    weights[index] = 1;
    return sum(weights, runs);
  }

  /// Where the runs are at any level.
  [[nodiscard]] Batch<Scalar> states(const Level& level, Runs runs) const {
    if (level.sigma == 0) return static_cast<Scalar>(level.alpha) * samples(runs);
    std::vector<double> weights(steps() + 1);
    weights[0] = level.sigma * grid_.start_scale / grid_.levels[0].sigma;
    interpolate(level, [&](Index k, double share) {
      add_multiple(&weights[1], level.alpha * share, &path_(k, 0), steps());
    });
    return sum(weights, runs);
  }

  /// What stands for the unit noise of short runs on a grid. If they start `part_way`, it is on the path.
  [[nodiscard]] Batch<Scalar> starts(const Grid& grid, bool part_way, Runs runs) const {
    if (!part_way) return part(0, runs);
    return states(grid.levels[0], runs) / static_cast<Scalar>(grid.start_scale);
  }

  /// Where a sampler ends from those starts.
  [[nodiscard]] Batch<Scalar> follow(const Model<Scalar>& model, Sampler sampler, bool part_way,
                                     Runs runs) const {
    sampler.grid.end_scale = 1;
    return sample(model, sampler, {.first = runs.first, .start = starts(sampler.grid, part_way, runs)})
        .samples;
  }

 private:
  [[nodiscard]] Batch<Scalar> sum(const std::vector<double>& weights, Runs runs) const {
    const Index columns = groups_[0][0]->cols();
    const Index group = groups_[0][0]->rows() * columns;
    Batch<Scalar> x(runs.count, columns);
    for_parts(x.size(), 1 << 15, [&](Index from, Index length) {
      Batch<Scalar> room(1, length);
      std::fill_n(x.data() + from, length, 0);
      for (Index done = from, size = 0; done < from + length; done += size) {
        const Index at = runs.first * columns + done;
        size = std::min(from + length - done, group - at % group);
        for (Index k = 0; k <= steps(); ++k) {
          if (weights[k] != 0)
            add_multiple(x.data() + done, weights[k],
                         groups_[at / group][k]->read(at % group, size, room.data()), size);
        }
      }
    });
    return x;
  }

  /// Cubic interpolation in log(sigma / alpha): calls `visit(k, share)` on the levels around this one.
  template <class Visit>
  void interpolate(const Level& level, const Visit& visit) const {
    const auto node = [&](Index k) { return grid_.levels[k].lambda(); };
    const double at = std::clamp(level.lambda(), node(0), node(steps() - 1));
    const Index points = std::min(4, steps());
    Index first = 0;
    while (first + points < steps() && node(first + 2) < at) ++first;
    for (Index k = first; k < first + points; ++k) {
      double share = 1;
      for (Index j = first; j < first + points; ++j)
        share *= j == k ? 1 : (at - node(j)) / (node(k) - node(j));
      visit(k, share);
    }
  }

  Grid grid_;
  std::vector<std::vector<Array>> groups_;
  Batch<double> path_;  // Row k: the estimates' weights in x / alpha at level k.
};

}  // namespace chardiff::detail
