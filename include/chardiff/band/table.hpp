#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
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

  /// For one sample, or for a `tile` of short vectors side by side. All tiles have one size.
  template <class Scalar>
  [[nodiscard]] const Bands<Scalar>& in(Index tile = 1) const {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<const void>& made =
        made_[(sizeof(Scalar) == sizeof(double) ? 1 : 0) + (tile > 1 ? 2 : 0)];
    if (!made) {
      const auto one = std::make_shared<const Bands<Scalar>>(layout_);
      made = tile > 1 ? std::make_shared<const Bands<Scalar>>(*one, tile) : one;
    }
    return *static_cast<const Bands<Scalar>*>(made.get());
  }

 private:
  BandLayout layout_;
  mutable std::mutex mutex_;
  mutable std::array<std::shared_ptr<const void>, 4> made_;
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

/// What a term is made of: the samples' mean, the estimate of the noise, or that of x0 less the mean.
enum class Signal { mean, noise, estimate };

/// One thing that a row weighs in each band. At age 0 it is a signal's latest value. At age k it is the
/// change that the signal made k - 1 steps ago, which is 0 until there are two values for it.
struct Term {
  Signal signal;
  int age = 0;

  static constexpr Index most = 16;  ///< In a table.

  bool operator==(const Term&) const = default;

  /// Calls `visit(step, sign)` on the values of the signal that make this term in a step.
  template <class Visit>
  void for_values(int step, const Visit& visit) const {
    if (age > step) return;
    visit(age == 0 ? step : step - age + 1, 1);
    if (age > 0) visit(step - age, -1);
  }
};

/// The terms of a new table. Fitting, replay, files and the tensor code all follow a table's own list.
/// The noise's changes would fit a little better, but they magnify a caller's edits, as in inpainting.
inline std::vector<Term> fitted_terms() {
  using enum Signal;
  return {{mean}, {noise}, {estimate}, {estimate, 1}, {estimate, 2}, {estimate, 3}, {estimate, 4}};
}

/// A few numbers that sum up a sample in one step: the mean, the size and the kurtosis of its estimate of x0;
/// then the size of that estimate's change, and of the noise that the model sees.
using Signs = std::array<double, 5>;
/// The signs from this one on are blind to where the data lies, and so tell of the model alone.
inline constexpr int model_signs = 3;

/// What one move of the fitted solver adds to DDIM's.
struct FittedRow {
  std::vector<double> weights{};  ///< One for each term in each band.
  Gates gates{};
  /// For a sample whose signs have left their usual range: weights that serve data wherever it lies, with no
  /// gates. Empty if the row is not watched.
  std::vector<double> tied{};
  Signs least{};
  Signs most{};

  /// A bit for each sign that is out of its range.
  [[nodiscard]] std::uint8_t unusual(const Signs& signs) const {
    unsigned bits = 0;
    for (std::size_t k = 0; k < signs.size(); ++k)
      bits |= signs[k] >= least[k] && signs[k] <= most[k] ? 0 : 1U << k;
    return bits;
  }

  bool operator==(const FittedRow&) const = default;
};

/// All that the fitted solver knows. It holds no sample and no condition.
struct FittedTable {
  std::shared_ptr<const SharedBands> bands;
  std::vector<Level> levels{};
  /// Row 0 makes the first state from unit noise, and is empty if the noise is used as it is. Row i + 1 is
  /// step i.
  std::vector<FittedRow> rows{};
  std::vector<Term> terms = fitted_terms();

  [[nodiscard]] bool has_start() const { return !rows[0].weights.empty(); }
  [[nodiscard]] bool watched() const { return !rows.back().tied.empty(); }

  /// Whether it serves samples of another size, as it knows frequencies but no fixed layout.
  [[nodiscard]] bool serves(const Volume& volume) const {
    const BandLayout& own = bands->layout();
    return volume == own.volume ||
           (watched() && own.coarse.empty() && volume.channels == own.volume.channels);
  }

  /// The same table for such samples.
  [[nodiscard]] FittedTable resized(const Volume& volume) const {
    FittedTable other = *this;
    other.bands = std::make_shared<const SharedBands>(bands->layout().resized(volume));
    for (FittedRow& row : other.rows) {
      for (std::vector<double>* weights : {&row.weights, &row.tied})
        weights->resize(std::min(weights->size(), other.bands->layout().bands() * terms.size()));
    }
    return other;
  }

  /// Fails unless the parts fit each other.
  void check() const {
    require(rows.size() == levels.size() && rows.size() >= 2, "the fitted solver needs a row for each level");
    const auto known = [](const Term& term) {
      return term.signal <= Signal::estimate && term.age >= 0 &&
             term.age < (term.signal == Signal::mean ? 1 : Term::most);
    };
    require(!terms.empty() && std::ssize(terms) <= Term::most && std::ranges::all_of(terms, known),
            "the fitted solver's terms are not known");
    for (std::size_t i = has_start() ? 0 : 1; i < rows.size(); ++i) {
      const auto& [weights, gates, tied, least, most] = rows[i];
      require(weights.size() == bands->layout().bands() * terms.size() &&
                  tied.size() == (i > 0 && watched() ? weights.size() : 0) &&
                  std::ssize(gates.weights) == (i == 0 ? 0 : Gates::features) && gates.low < gates.high &&
                  gates.knee > 0,
              "row ", i, " of the fitted solver does not fit its bands and gates");
    }
  }

  bool operator==(const FittedTable& other) const {
    return rows == other.rows && terms == other.terms && bands->layout() == other.bands->layout();
  }
};

/// One batch's run through the steps of a table, which must outlive it. Nothing is allocated in a step.
///
/// Each sample watches itself, at no model call. Once its signs are unlike any that the fit saw, as under a
/// new kind of prompt, it takes the tied weights for the rest of the run.
template <class Scalar>
class FittedRun {
 public:
  FittedRun() = default;
  FittedRun(const FittedRun&) = delete;
  FittedRun& operator=(const FittedRun&) = delete;
  virtual ~FittedRun() = default;

  /// Turns unit noise into the first state, in place, by the table's first row.
  virtual void start(View<Scalar> x) = 0;
  /// Moves x in place, given the model's estimate of x0 there.
  virtual void step(View<Scalar> x, const Scalar* clean, const Move& move) = 0;
  /// For how many samples the model has behaved like another. Even the tied weights rely on its not doing so.
  [[nodiscard]] virtual Index strays() const = 0;
};

}  // namespace chardiff::detail
