#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "chardiff/core/decompose.hpp"
#include "chardiff/fit/sums.hpp"

namespace chardiff::detail {

/// Weights that act together: those of some bands in a row, or its gates. Moving them by `unit^T v` changes
/// the state by about |v| times the error that regression left there, which makes one rate suit them all.
struct Block {
  std::size_t row;
  Index first;  ///< The first band, or -1 for the gates.
  Index bands;
  Batch<double> unit;

  /// Calls `visit(weights)` for each band.
  template <class Rows, class Visit>
  void each(Rows& rows, const Visit& visit) const {
    for (Index band = first; band < first + bands; ++band)
      visit(band < 0 ? rows[row].gates.weights.data() : &rows[row].weights[band * unit.cols()]);
  }
};

/// Least squares for one row, from the terms of some short runs to the states that they should reach.
template <class Scalar>
class RowFit {
 public:
  RowFit(const Bands<Scalar>& bands, const Terms<Scalar>& terms, const Level& to, Batch<Scalar> targets)
      : bands_(bands),
        terms_(terms),
        wanted_(std::move(targets)),
        rooms_(count(), wanted_.cols()),
        products_(Batch<double>::Zero(count(), bands.count() * side() * side())) {
    rooms_.each(count(), [&](Index i, TransformRoom<Scalar>& room) {
      terms.plain(i, to, room.spare());
      add_multiple(&wanted_(i, 0), -1, room.spare(), wanted_.cols());
      for (Index k = 0; k < terms.count(); ++k) add_products(i, k, terms.coefficients(i));
    });
    take_targets();
  }

  /// The weights for the bands. With a `response`, they must also answer it as its last entry says.
  [[nodiscard]] std::vector<double> solve(const std::vector<double>& response = {}) {
    const Row means = column_means<double>(products_);
    std::vector<double> weights(bands_.count() * terms_.count());
    grams_.clear();
    left_.clear();
    for (Index band = 0; band < bands_.count(); ++band) {
      Batch<double>& gram = grams_.emplace_back(side(), side());
      const double strength = 100 * static_cast<double>(bands_.size(band));
      for (Index j = 0; j < side(); ++j) {
        for (Index k = 0; k <= j; ++k)
          gram(j, k) = gram(k, j) = means[(band * side() + j) * side() + k] +
                                    (response.empty() ? 0 : strength * response[j] * response[k]);
      }
      // Terms that agree to within this share of their size are one term: float cannot tell them apart.
      left_.push_back(least_squares(gram, 1e-5, &weights[band * terms_.count()]));
    }
    return weights;
  }

  /// The row of this index, whose blocks are added to `blocks`.
  FittedRow row(std::size_t index, std::vector<Block>& blocks) {
    FittedRow row{solve()};
    if (index > 0) {
      // The bands take what is linear and the gates the rest. A joint solution was no better.
      blocks.push_back({index, -1, 1, fit_gates(row)});
      rooms_.each(count(), [&](Index i, TransformRoom<Scalar>& room) {
        std::fill_n(room.spare(), wanted_.cols(), 0);
        add_gated(row.gates, bands_.layout(), terms_.pixels(i), room.spare());
        add_multiple(&wanted_(i, 0), -1, room.spare(), wanted_.cols());
      });
      take_targets();
      row.weights = solve();
    }
    Batch<double> whole = Batch<double>::Zero(side(), side());
    double left = 0;
    for (Index band = 0; band < bands_.count(); ++band) {
      // Near-parallel terms get short steps, because their gradient is mostly the difference's own error.
      blocks.push_back({index, band, 1, std::sqrt(left_[band]) * white(grams_[band], 1e-3)});
      add_multiple(whole.data(), 1, grams_[band].data(), whole.size());
      left += left_[band];
    }
    // All bands also move as one, which has less of the gradient's noise.
    blocks.push_back({index, 0, bands_.count(), std::sqrt(left) * white(whole, 1e-3)});
    return row;
  }

 private:
  [[nodiscard]] Index count() const { return wanted_.rows(); }
  /// Of a band's products: the terms, and then the target.
  [[nodiscard]] Index side() const { return terms_.count() + 1; }

  /// The whitener of a Gram matrix's terms, which are all but its last line.
  static Batch<double> white(const Batch<double>& gram, double ridge) {
    return whitener(gram.topLeftCorner(gram.rows() - 1, gram.rows() - 1), ridge);
  }

  /// Adds the solution of the normal equations to `weights`, and returns the sum of squares that is left.
  static double least_squares(const Batch<double>& gram, double ridge, double* weights) {
    const Batch<double> axes = white(gram, ridge);
    double left = gram(axes.rows(), axes.rows());
    for (Index k = 0; k < axes.rows(); ++k) {
      const double along = dot(&axes(k, 0), &gram(axes.rows(), 0), axes.cols());
      add_multiple(weights, along, &axes(k, 0), axes.cols());
      left -= along * along;
    }
    return std::max(0.0, left);
  }

  /// The products of line k with itself and those before it.
  void add_products(Index i, Index k, const typename Terms<Scalar>::Lines& lines) {
    add_band_products<Scalar>(bands_, std::span(lines).first(k + 1), lines[k], &products_(i, k * side()),
                              side() * side());
  }

  void take_targets() {
    rooms_.each(count(), [&](Index i, TransformRoom<Scalar>& room) {
      bands_.project(&wanted_(i, 0), room.spare(), room);
      auto lines = terms_.coefficients(i);
      lines[terms_.count()] = room.spare();
      for (Index band = 1; band <= bands_.count(); ++band)
        std::fill_n(&products_(i, (band * side() - 1) * side()), side(), 0);
      add_products(i, terms_.count(), lines);
    });
  }

  /// The range of what the gates read.
  [[nodiscard]] Gates measure_gates() const {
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
    return {GateKernel<Scalar>::squashed(-each.col(0).maxCoeff() - 1e-3),
            GateKernel<Scalar>::squashed(each.col(1).maxCoeff() + 1e-3),
            2 * each.col(2).sum() / static_cast<double>(wanted_.size()) + 1e-12,
            std::vector<double>(Gates::features)};
  }

  /// Fits a row's gates to what its bands leave, and returns their unit.
  Batch<double> fit_gates(FittedRow& row) {
    constexpr Index size = Gates::features;
    row.gates = measure_gates();
    // A quarter of a million pixels settle thirty weights.
    const Index stride = divide_up(wanted_.size(), Index{1} << 18);
    Batch<double> each = Batch<double>::Zero(count(), (size + 1) * (size + 1));
    rooms_.each(count(), [&](Index i, TransformRoom<Scalar>& room) {
      std::vector<Scalar> rest(wanted_.cols());
      terms_.add_banded(i, row.weights, rest.data(), room);
      for_lanes(wanted_.cols(), [&](Index j) { rest[j] = wanted_(i, j) - rest[j]; });
      const auto add = [&](const Scratch<Scalar>& features, Index first, Index length) {
        const auto line = [&](Index k) { return k < size ? features.at(k) : &rest[first]; };
        for (Index j = 0; j <= size; ++j) {
          for (Index k = j; k <= size; ++k) each(i, j * (size + 1) + k) += dot(line(j), line(k), length);
        }
      };
      for_gate_features(row.gates, bands_.layout(), terms_.pixels(i), add, stride, i);
    });
    const Row sums = column_means<double>(each);
    Batch<double> gram(size + 1, size + 1);
    for (Index j = 0; j <= size; ++j) {
      for (Index k = j; k <= size; ++k) gram(j, k) = gram(k, j) = sums[j * (size + 1) + k];
    }
    // The fewer the pixels, the more of what the gates find is chance.
    const double ridge = 1e-4 + size / static_cast<double>(wanted_.size());
    return std::sqrt(least_squares(gram, ridge, row.gates.weights.data())) * white(gram, ridge);
  }

  const Bands<Scalar>& bands_;
  const Terms<Scalar>& terms_;
  Batch<Scalar> wanted_;  // The targets, less DDIM's move and any gates'.
  Rooms<Scalar> rooms_;
  Batch<double> products_;            // For each run and each band, a lower triangle.
  std::vector<Batch<double>> grams_;  // Of the latest solution.
  std::vector<double> left_;          // Its unexplained mean square in each band.
};

}  // namespace chardiff::detail
