#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "chardiff/band/layout.hpp"
#include "chardiff/core/level.hpp"

namespace chardiff::detail {

template <class Scalar>
class Bands;

/// A layout, with its transform in each precision made when it is first used.
class SharedBands {
 public:
  explicit SharedBands(BandLayout layout) : layout_(std::move(layout)) { layout_.check(); }

  [[nodiscard]] const BandLayout& layout() const { return layout_; }

  template <class Scalar>
  [[nodiscard]] const Bands<Scalar>& in() const {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<const void>& made = made_[sizeof(Scalar) == sizeof(double)];
    if (!made) made = std::make_shared<const Bands<Scalar>>(layout_);
    return *static_cast<const Bands<Scalar>*>(made.get());
  }

 private:
  BandLayout layout_;
  mutable std::mutex mutex_;
  mutable std::array<std::shared_ptr<const void>, 2> made_;
};

/// Weights that differ from pixel to pixel, as functions of that pixel's estimate of x0 and its last change.
/// They let a flat background, a textured surface and an edge that is still moving each take their own step.
struct Gates {
  static constexpr Index degrees = 8;           ///< Chebyshev polynomials of the squashed estimate.
  static constexpr Index count = degrees + 2;   ///< Those, and two powers of the squashed change.
  static constexpr Index features = 3 * count;  ///< Each gate times 1, the noise and the change.

  double low = -1;  ///< The least squashed estimate that was seen. Any beyond counts as this.
  double high = 1;  ///< The greatest.
  double knee = 1;  ///< The squared change, in units of the channel's spread, that is squashed to a half.
  std::vector<double> weights{};  ///< One for each feature. Empty in the start.

  bool operator==(const Gates&) const = default;
};

/// What one move of the fitted solver adds to DDIM's.
struct FittedRow {
  /// In each band: the samples' mean, the noise, the estimate of x0 less that mean, its last change, and the
  /// change before. Keeping older estimates gained nothing.
  static constexpr Index terms = 5;

  std::vector<double> weights{};  ///< `terms` for each band.
  Gates gates{};

  bool operator==(const FittedRow&) const = default;
};

/// All that the fitted solver knows. It holds no sample and no condition.
struct FittedTable {
  std::shared_ptr<const SharedBands> bands;
  std::vector<Level> levels{};
  /// Row 0 makes the first state from unit noise, and is empty if the noise is used as it is. Row i + 1 is
  /// step i.
  std::vector<FittedRow> rows{};

  [[nodiscard]] bool has_start() const { return !rows[0].weights.empty(); }

  /// Fails unless the parts fit each other.
  void check() const {
    require(rows.size() == levels.size() && rows.size() >= 2, "the fitted solver needs a row for each level");
    for (std::size_t i = has_start() ? 0 : 1; i < rows.size(); ++i) {
      const Gates& gates = rows[i].gates;
      require(std::ssize(rows[i].weights) == bands->layout().bands() * FittedRow::terms &&
                  std::ssize(gates.weights) == (i == 0 ? 0 : Gates::features) && gates.low < gates.high &&
                  gates.knee > 0,
              "row ", i, " of the fitted solver does not fit its bands and gates");
    }
  }

  bool operator==(const FittedTable& other) const {
    return rows == other.rows && bands->layout() == other.bands->layout();
  }
};

}  // namespace chardiff::detail
