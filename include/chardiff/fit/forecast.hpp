#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "chardiff/fit/study.hpp"
#include "chardiff/fit/sums.hpp"

namespace chardiff::detail {

/// Multiplies a level's sigma / alpha by a factor, unless it would leave the long runs' path or come within a
/// tenth of a neighbour. Calls that near would differ mostly by the model's rounding.
inline bool move_level(std::vector<Level>& levels, std::size_t i, double factor, const Grid& path) {
  const double ratio = levels[i].ratio() * factor;
  const double most = i > 0 ? levels[i - 1].ratio() / 1.1 : path.levels[0].ratio();
  if (ratio > most || ratio < std::max(levels[i + 1].ratio() * 1.1, path.levels[path.steps() - 1].ratio()))
    return false;
  levels[i] = path.schedule.at_ratio(ratio);
  return true;
}

/// Foretells the error of a fitted run on any levels, with no model call. If each call were made on the long
/// run's own path, every term would be a sum of that run's noise and estimates, and so their Gram matrix in
/// each band gives what regression would leave of each row.
template <class Scalar>
class Forecast {
 public:
  Forecast(const Study<Scalar>& study, bool with_start, Runs runs)
      : study_(study), with_start_(with_start), size_(study.long_runs.steps() + 2) {
    const Bands<Scalar>& bands = study.bands;
    // The lines are the mean, the noise, and each estimate less the one before, which are far from parallel.
    grams_ = band_grams(bands, runs.count, size_, [&](Index i, const auto& use) {
      TransformRoom<Scalar> room(bands.dimension());
      Batch<Scalar> values(size_, bands.dimension());
      std::vector<const Scalar*> lines{bands.mean()};
      for (Index k = 1; k < size_; ++k) {
        bands.project(study.long_runs.part(k - 1, {runs.first + i, 1}).data(), &values(k, 0), room);
        lines.push_back(&values(k, 0));
      }
      for (Index k = size_ - 1; k >= 2; --k)
        add_multiple(&values(k, 0), -1, lines[k > 2 ? k - 1 : 0], values.cols());
      use(lines);
    });
    for (Index band = 0; band < bands.count(); ++band) {
      const double squares = grams_[band].bottomRightCorner(size_ - 2, size_ - 2).sum();
      sizes_.push_back(static_cast<double>(std::max<Index>(1, runs.count * bands.size(band))));
      variances_.push_back(squares / sizes_.back());
    }
  }

  /// The square error that a row adds to the sample. An error at a level reaches the sample as it would on
  /// Gaussian data.
  ///
  /// The start cannot know a condition's mean, but the first answer shows it, and later rows can put it back.
  /// If `forgiving`, what a long run's first estimate explains is therefore not held against the start.
  [[nodiscard]] double row_error(const std::vector<Level>& levels, Index row, bool forgiving) const {
    const Level& to = levels[row];
    const Batch<double> sums = terms_and_target(levels, row);
    const Index count = sums.rows();
    const Index first = row == 0 && !with_start_ ? count - 2 : 0;
    Batch<double> gram(count - first, count - first);
    std::vector<double> image(size_);
    double total = 0;
    for (std::size_t band = 0; band < grams_.size(); ++band) {
      for (Index j = first; j < count; ++j) {
        for (Index k = 0; k < size_; ++k) image[k] = dot(&grams_[band](k, 0), &sums(j, 0), size_);
        for (Index k = j; k < count; ++k) gram(j - first, k - first) = dot(image.data(), &sums(k, 0), size_);
        gram(j - first, j - first) *= 1 + 1e-5;
      }
      const double variance = variances_[band];
      // That estimate also holds a faint echo of the noise, which this drowns.
      if (row == 0)
        gram(count - 2 - first, count - 2 - first) += forgiving ? 0.1 * variance * sizes_[band] : 1e30;
      eliminate(gram, 1e-30);
      total += gram(gram.rows() - 1, gram.rows() - 1) * variance /
               (to.alpha * to.alpha * variance + to.sigma * to.sigma + 1e-300);
    }
    return total;
  }

  /// Moves one level at a time, by ever shorter strides, wherever that lowers the error.
  [[nodiscard]] std::vector<Level> improved(std::vector<Level> levels, bool forgiving) const {
    const Index steps = std::ssize(levels) - 1;
    for (const double stride : {1.0, 0.5, 0.5, 0.25, 0.25, 0.125, 0.125, 0.0625}) {
      for (Index i = 0; i < steps; ++i) {
        const auto error = [&] {
          double total = 0;  // A level makes the target of one row, and terms of the next three.
          for (Index row = i; row <= std::min(steps, i + 3); ++row)
            total += row_error(levels, row, forgiving);
          return total;
        };
        double best = error();
        for (const double factor : {std::exp(stride), std::exp(-stride)}) {
          for (Level kept = levels[i]; move_level(levels, i, factor, study_.long_runs.grid());
               kept = levels[i]) {
            const double found = error();
            if (!(found < best)) {
              levels[i] = kept;
              break;
            }
            best = found;
          }
        }
      }
    }
    return levels;
  }

 private:
  /// Each in a row, as weights on the Gram matrix's lines. The target is what the row must add to DDIM.
  [[nodiscard]] Batch<double> terms_and_target(const std::vector<Level>& levels, Index row) const {
    const LongRuns<Scalar>& runs = study_.long_runs;
    const Index estimates = std::clamp<Index>(row, 1, 3);
    Batch<double> sums = Batch<double>::Zero(estimates + 3, size_);
    const auto add = [&](Index to, double factor, const std::vector<double>& weights) {
      sums(to, 1) += factor * weights[0];
      double later = 0;
      for (Index k = size_ - 1; k >= 2; --k) sums(to, k) += factor * (later += weights[k - 1]);
      sums(to, 0) += factor * later;
    };
    const Index target = estimates + 2;
    const Level& to = levels[row];
    sums(0, 0) = 1;
    add(target, 1, runs.state_weights(to));
    if (row == 0) {
      sums(1, 1) = sums(2, 2) = 1;
      sums(target, 1) -= with_start_ ? to.sigma : Grid::through(runs.grid().schedule, {to}).start_scale;
      return sums;
    }
    const Level& from = levels[row - 1];
    for (Index age = 0; age < estimates; ++age) {
      const std::vector<double> estimate = runs.estimate_weights(levels[row - 1 - age]);
      add(2 + age, 1, estimate);
      if (age > 0) add(1 + age, -1, estimate);
      if (age > 0) continue;
      add(1, -from.alpha / from.sigma, estimate);
      add(target, -to.alpha, estimate);
    }
    add(1, 1 / from.sigma, runs.state_weights(from));
    sums(1 + estimates, 0) -= 1;
    add_multiple(&sums(target, 0), -to.sigma, &sums(1, 0), size_);
    return sums;
  }

  const Study<Scalar>& study_;
  bool with_start_;
  Index size_;
  std::vector<Batch<double>> grams_;
  std::vector<double> sizes_;  // Each band's values, over all runs.
  std::vector<double> variances_;
};

}  // namespace chardiff::detail
