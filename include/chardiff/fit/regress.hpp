#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "chardiff/fit/study.hpp"
#include "chardiff/fit/sums.hpp"

namespace chardiff::detail {

/// Weights that act together: a band's in a row, or a row's gates. Moving them by `unit^T v` changes the
/// state by about |v| times the error that regression left there, which makes one rate suit them all.
struct Block {
  std::size_t row;
  Index band;  ///< -1 for the gates.
  Batch<double> unit;

  [[nodiscard]] double* weights(std::vector<FittedRow>& rows) const {
    return band < 0 ? rows[row].gates.weights.data() : &rows[row].weights[band * FittedRow::terms];
  }
};

/// Least squares for one row, from the terms of some short runs to the states that they should reach.
template <class Scalar>
class RowFit {
  static constexpr Index terms = FittedRow::terms;

 public:
  RowFit(const Bands<Scalar>& bands, const Terms<Scalar>& known, const Level& to, Batch<Scalar> targets)
      : bands_(bands), terms_(known), to_(to), wanted_(std::move(targets)), rooms_(count(), wanted_.cols()) {
    rooms_.each(count(), [&](Index i, TransformRoom<Scalar>& room) {
      known.plain(i, to, room.spare());
      add_multiple(&wanted_(i, 0), -1, room.spare(), wanted_.cols());
    });
    grams_ = band_grams(bands, count(), terms, [&](Index i, const auto& use) { use(known.coefficients(i)); });
  }

  /// The row of this index, whose blocks are added to `blocks`.
  FittedRow solve(std::size_t index, std::vector<Block>& blocks) {
    fit_bands();
    if (index > 0) {
      // The bands take what is linear and the gates the rest. A joint solution was no better.
      blocks.push_back({index, -1, fit_gates()});
      rooms_.each(count(), [&](Index i, TransformRoom<Scalar>& room) {
        std::fill_n(room.spare(), wanted_.cols(), 0);
        add_gated(row_.gates, bands_.layout(), terms_.pixels(i), room.spare());
        add_multiple(&wanted_(i, 0), -1, room.spare(), wanted_.cols());
      });
      fit_bands();
    }
    for (Index band = 0; band < bands_.count(); ++band) {
      // Near-parallel terms get short steps, because their gradient is mostly the difference's own error.
      blocks.push_back({index, band, std::sqrt(left_[band]) * whitener(grams_[band], 1e-3)});
      restore_variance(band, index > 0 ? to_.alpha : 0);
    }
    return row_;
  }

 private:
  /// Terms that agree to within this share of their size are one term: float cannot tell them apart.
  static constexpr double ridge = 1e-5;

  [[nodiscard]] Index count() const { return wanted_.rows(); }

  /// Sets `weights` to the solution of the normal equations, and returns the sum of squares that it explains.
  static double least_squares(const Batch<double>& gram, double raised, const double* products,
                              double* weights) {
    const Batch<double> white = whitener(gram, raised);
    double explained = 0;
    for (Index k = 0; k < white.rows(); ++k) {
      const double along = dot(&white(k, 0), products, white.cols());
      add_multiple(weights, along, &white(k, 0), white.cols());
      explained += along * along;
    }
    return explained;
  }

  void fit_bands() {
    const Index width = bands_.count() * (terms + 1);
    Batch<double> each = Batch<double>::Zero(count(), width);
    rooms_.each(count(), [&](Index i, TransformRoom<Scalar>& room) {
      bands_.project(&wanted_(i, 0), room.spare(), room);
      const auto [mean, noise, clean, change, earlier] = terms_.coefficients(i);
      const std::array<const Scalar*, terms + 1> lines{mean, noise, clean, change, earlier, room.spare()};
      add_band_products(bands_, lines, room.spare(), &each(i, 0));
    });
    const Row products = column_means<double>(each) * static_cast<double>(count());
    row_.weights.assign(bands_.count() * terms, 0);
    left_.clear();
    for (Index band = 0; band < bands_.count(); ++band) {
      const double* own = &products[band * (terms + 1)];
      left_.push_back(
          std::max(0.0, own[terms] - least_squares(grams_[band], ridge, own, &row_.weights[band * terms])));
    }
  }

  /// The range of what the gates read.
  void measure_gates() {
    const BandLayout& layout = bands_.layout();
    const Index pixels = layout.volume.pixels();
    Batch<double> each(count(), 3);
    for_parts(count(), 1, [&](Index i, Index /*size*/) {
      const auto [clean, noise, change] = terms_.pixels(i);
      each.row(i) << 0, 0, 0;
      for (Index c = 0; c < layout.volume.channels; ++c) {
        const ConstLine<Scalar> values(clean + c * pixels, pixels);
        each(i, 0) = std::max(each(i, 0), (layout.centres[c] - values.minCoeff()) / layout.spreads[c]);
        each(i, 1) = std::max(each(i, 1), (values.maxCoeff() - layout.centres[c]) / layout.spreads[c]);
        each(i, 2) += dot(change + c * pixels, change + c * pixels, pixels) / std::pow(layout.spreads[c], 2);
      }
    });
    // The knee is twice the mean square change, so that a pixel counts as moving only beside the others.
    row_.gates = {GateKernel<Scalar>::squashed(-each.col(0).maxCoeff() - 1e-3),
                  GateKernel<Scalar>::squashed(each.col(1).maxCoeff() + 1e-3),
                  2 * each.col(2).sum() / static_cast<double>(wanted_.size()) + 1e-12};
  }

  /// Fits the gates to what the bands leave, and returns their unit.
  Batch<double> fit_gates() {
    constexpr Index size = Gates::features;
    measure_gates();
    // A quarter of a million pixels settle thirty weights.
    const Index stride = divide_up(wanted_.size(), Index{1} << 18);
    Batch<double> each = Batch<double>::Zero(count(), (size + 1) * (size + 1));
    rooms_.each(count(), [&](Index i, TransformRoom<Scalar>& room) {
      std::vector<Scalar> rest(wanted_.cols());
      terms_.add_banded(i, row_, rest.data(), room);
      for_lanes(wanted_.cols(), [&](Index j) { rest[j] = wanted_(i, j) - rest[j]; });
      const auto add = [&](const Scratch<Scalar>& features, Index first, Index length) {
        const auto line = [&](Index k) { return k < size ? features.at(k) : &rest[first]; };
        for (Index j = 0; j <= size; ++j) {
          for (Index k = j; k <= size; ++k) each(i, j * (size + 1) + k) += dot(line(j), line(k), length);
        }
      };
      for_gate_features(row_.gates, bands_.layout(), terms_.pixels(i), add, stride, i);
    });
    const Row sums = column_means<double>(each);
    Batch<double> gram(size, size);
    std::array<double, size> products{};
    for (Index j = 0; j < size; ++j) {
      for (Index k = j; k < size; ++k) gram(j, k) = gram(k, j) = sums[j * (size + 1) + k];
      products[j] = sums[j * (size + 1) + size];
    }
    // The fewer the pixels, the more of what the gates find is chance.
    const double raised = 1e-4 + size / static_cast<double>(wanted_.size());
    row_.gates.weights.assign(size, 0);
    const double explained = least_squares(gram, raised, products.data(), row_.gates.weights.data());
    return std::sqrt(std::max(0.0, sums[sums.size() - 1] - explained)) * whitener(gram, raised);
  }

  /// Least squares leaves out what it cannot predict, and so shrinks. This scales a band about its mean back
  /// to the long runs' variance, which is ChF consistency at low frequency.
  void restore_variance(Index band, double alpha) {
    const Batch<double>& gram = grams_[band];
    double* weights = &row_.weights[band * terms];
    std::array<double, terms> whole{alpha, to_.sigma, alpha};  // DDIM's, which the row adds to.
    add_multiple(whole.data(), 1, weights, terms);
    whole[0] -= gram(0, 0) > 0 ? dot(&gram(0, 0), whole.data(), terms) / gram(0, 0) : 0;
    double variance = 0;
    for (Index k = 0; k < terms; ++k) variance += whole[k] * dot(&gram(k, 0), whole.data(), terms);
    // A band that is mostly unpredictable would only have its errors magnified.
    if (variance > 0)
      add_multiple(weights, std::sqrt(1 + std::min(1.0, left_[band] / variance)) - 1, whole.data(), terms);
  }

  const Bands<Scalar>& bands_;
  const Terms<Scalar>& terms_;
  Level to_;
  Batch<Scalar> wanted_;  // The targets, less DDIM's move and any gates'.
  Rooms<Scalar> rooms_;
  std::vector<Batch<double>> grams_;
  std::vector<double> left_;  // Each band's unexplained sum of squares.
  FittedRow row_;
};

struct Regression {
  FittedTable table;
  std::vector<Block> blocks{};
  std::vector<Gap> gaps{};  ///< On the runs that it was fitted to.
  double grain = 0;         ///< Likewise.
};

/// Fits each row in turn, from the short run's own terms to the long run's state at the next level. It costs
/// one short run of each.
template <class Scalar>
Regression regress(const Study<Scalar>& study, const Grid& grid, bool with_start, Runs runs) {
  Regression result{{study.shared_bands, grid.levels, std::vector<FittedRow>(grid.levels.size())}};
  Terms<Scalar> terms(study.bands, runs.count);
  Batch<Scalar> x = study.starts(grid, runs);
  Rooms<Scalar> rooms(runs.count, x.cols());
  const auto fit_row = [&](std::size_t index) {
    const Level& to = grid.levels[index];
    FittedRow& row = result.table.rows[index];
    row =
        RowFit<Scalar>(study.bands, terms, to, study.long_runs.states(to, runs)).solve(index, result.blocks);
    rooms.each(runs.count, [&](Index i, auto& room) { terms.combine(i, row, to, &x(i, 0), room); });
  };
  if (with_start) {
    rooms.each(runs.count, [&](Index i, auto& room) { terms.begin(i, &x(i, 0), room); });
    fit_row(0);
  } else {
    x *= static_cast<Scalar>(grid.start_scale);
  }
  for (int step = 0; step < grid.steps(); ++step) {
    const Move move = grid.move(step);
    const Batch<Scalar> clean = study.model.denoise(x, {move.from, runs.first});
    rooms.each(runs.count, [&](Index i, auto& room) { terms.absorb(i, &x(i, 0), &clean(i, 0), move, room); });
    fit_row(step + 1);
  }
  result.grain = study.grain(x, grid.levels.back(), runs);
  result.gaps = study.gaps(x, grid.levels.back(), runs);
  return result;
}

}  // namespace chardiff::detail
