#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "chardiff/band/gates.hpp"

namespace chardiff::detail {

/// What the rows of the fitted solver weigh, for each sample of a batch: as pixels for the gates, and as
/// coefficients for the bands.
template <class Scalar>
class Terms {
 public:
  Terms(const Bands<Scalar>& bands, Index samples)
      : bands_(&bands), lines_(Batch<Scalar>::Zero(samples * lines, bands.dimension())) {}

  [[nodiscard]] GateInputs<Scalar> pixels(Index i) const {
    return {line(i, clean), line(i, noise), line(i, change)};
  }

  [[nodiscard]] std::array<const Scalar*, FittedRow::terms> coefficients(Index i) const {
    return {bands_->mean(), line(i, noise_bands), line(i, clean_bands), line(i, change_bands),
            line(i, earlier_bands)};
  }

  /// Takes the unit noise that a sample starts from.
  void begin(Index i, const Scalar* unit, TransformRoom<Scalar>& room) {
    std::copy_n(unit, lines_.cols(), line(i, noise));
    bands_->project(unit, line(i, noise_bands), room);
  }

  /// Takes the model's estimate of x0 at x, at the start of a move.
  void absorb(Index i, const Scalar* x, const Scalar* estimate, const Move& move,
              TransformRoom<Scalar>& room) {
    const auto alpha = static_cast<Scalar>(move.from.alpha);
    const auto inverse = static_cast<Scalar>(1 / move.from.sigma);
    const Scalar changed = move.step > 0 ? 1 : 0;
    for_each_value([=, d = line(i, clean), e = line(i, noise), c = line(i, change)](Index j) {
      e[j] = (x[j] - alpha * estimate[j]) * inverse;
      c[j] = changed * (estimate[j] - d[j]);
      d[j] = estimate[j];
    });
    bands_->project(line(i, noise), line(i, noise_bands), room);
    bands_->project(estimate, room.spare(), room);
    for_each_value([=, now = room.spare(), mean = bands_->mean(), d = line(i, clean_bands),
                    c = line(i, change_bands), e = line(i, earlier_bands)](Index j) {
      const Scalar offset = now[j] - mean[j];
      e[j] = c[j];
      c[j] = changed * (offset - d[j]);
      d[j] = offset;
    });
  }

  /// out = DDIM's state at a level.
  void plain(Index i, const Level& to, Scalar* out) const {
    for_each_value([out, alpha = static_cast<Scalar>(to.alpha), sigma = static_cast<Scalar>(to.sigma),
                    d = line(i, clean),
                    e = line(i, noise)](Index j) { out[j] = alpha * d[j] + sigma * e[j]; });
  }

  /// out += the terms under a row's weights for each band.
  void add_banded(Index i, const FittedRow& row, Scalar* out, TransformRoom<Scalar>& room) const {
    bands_->for_stretches([&](Index band, Index first, Index size) {
      std::array<Scalar, FittedRow::terms> w;
      std::copy_n(&row.weights[band * FittedRow::terms], FittedRow::terms, w.begin());
      for_lanes(size, [w, first, t = coefficients(i), sum = room.spare()](Index k) {
        const Index j = first + k;
        sum[j] = w[0] * t[0][j] + w[1] * t[1][j] + w[2] * t[2][j] + w[3] * t[3][j] + w[4] * t[4][j];
      });
    });
    bands_->lift(room.spare(), out, room);
  }

  /// out = the state that a row makes at a level.
  void combine(Index i, const FittedRow& row, const Level& to, Scalar* out,
               TransformRoom<Scalar>& room) const {
    plain(i, to, out);
    add_gated(row.gates, bands_->layout(), pixels(i), out);
    add_banded(i, row, out, room);
  }

 private:
  enum Name : Index { clean, noise, change, noise_bands, clean_bands, change_bands, earlier_bands, lines };

  auto* line(this auto& self, Index i, Name name) { return &self.lines_(i * lines + name, 0); }

  template <class Work>
  void for_each_value(const Work& work) const {
    for_values(lines_.cols(), 1, [&](Index first, Index size) {
      for_lanes(size, [work, first](Index j) { work(first + j); });
    });
  }

  const Bands<Scalar>* bands_;
  Batch<Scalar> lines_;
};

/// One batch's run through the steps of a table, which must outlive it. Nothing is allocated in a step.
template <class Scalar>
class TableRun {
 public:
  TableRun(const FittedTable& table, ConstView<Scalar> x)
      : table_(&table), terms_(bands_for(table, x), x.rows()), rooms_(x.rows(), x.cols()) {}

  /// Moves x in place, given the model's estimate of x0 there.
  void step(View<Scalar> x, const Scalar* clean, const Move& move) {
    rooms_.each(x.rows(), [&](Index i, TransformRoom<Scalar>& room) {
      terms_.absorb(i, &x(i, 0), clean + i * x.cols(), move, room);
      terms_.combine(i, table_->rows[move.step + 1], move.to, &x(i, 0), room);
    });
  }

  /// What the latest step weighed.
  [[nodiscard]] const Terms<Scalar>& terms() const { return terms_; }

  /// Turns unit noise into the first state, in place, by the table's first row.
  static void start(const FittedTable& table, View<Scalar> x) {
    const ConstView<Scalar> batch = x;
    const Bands<Scalar>& bands = bands_for(table, batch);
    for_parts(x.rows(), part_length(x.rows(), 1, thread_count()), [&](Index first, Index size) {
      Terms<Scalar> terms(bands, 1);
      TransformRoom<Scalar> room(x.cols());
      for (Index i = first; i < first + size; ++i) {
        terms.begin(0, &x(i, 0), room);
        terms.combine(0, table.rows[0], table.levels[0], &x(i, 0), room);
      }
    });
  }

 private:
  static const Bands<Scalar>& bands_for(const FittedTable& table, const ConstView<Scalar>& x) {
    require_size(x, x.rows(), table.bands->layout().volume.dimension(), "the fitted solver's batch");
    return table.bands->template in<Scalar>();
  }

  const FittedTable* table_;
  Terms<Scalar> terms_;
  Rooms<Scalar> rooms_;
};

}  // namespace chardiff::detail
