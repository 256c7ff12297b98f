#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "chardiff/band/terms.hpp"

namespace chardiff::detail {

/// One batch's run through the steps of a table, which must outlive it. Nothing is allocated in a step.
///
/// Each sample watches itself, at no model call. Once its signs are unlike any that the fit saw, as under a
/// new kind of prompt, it takes the tied weights for the rest of the run.
template <class Scalar>
class TableRun {
 public:
  TableRun(const FittedTable& table, ConstView<Scalar> x)
      : table_(&table),
        terms_(bands_for(table, x), table.terms, x.rows()),
        rooms_(x.rows(), x.cols()),
        unusual_(x.rows()) {}

  /// Moves x in place, given the model's estimate of x0 there.
  void step(View<Scalar> x, const Scalar* clean, const Move& move) {
    const FittedRow& row = table_->rows[move.step + 1];
    rooms_.each(x.rows(), [&](Index i, TransformRoom<Scalar>& room) {
      terms_.absorb(i, &x(i, 0), clean + i * x.cols(), move, room);
      if (table_->watched()) {
        const Signs signs = terms_.signs(i);
        for (std::size_t k = 0; k < signs.size(); ++k)
          unusual_[i] |= signs[k] >= row.least[k] && signs[k] <= row.most[k] ? 0 : 1U << k;
      }
      terms_.combine(i, row, move.to, &x(i, 0), room, unusual_[i] != 0);
    });
  }

  /// For how many samples the model has behaved like another. Even the tied weights rely on its not doing so.
  [[nodiscard]] Index strays() const {
    return std::ranges::count_if(unusual_, [](std::uint8_t bits) { return bits >> model_signs != 0; });
  }

  /// What the latest step weighed.
  [[nodiscard]] const Terms<Scalar>& terms() const { return terms_; }

  /// Turns unit noise into the first state, in place, by the table's first row.
  static void start(const FittedTable& table, View<Scalar> x) {
    const ConstView<Scalar> batch = x;
    const Bands<Scalar>& bands = bands_for(table, batch);
    for_parts(x.rows(), part_length(x.rows(), 1, thread_count()), [&](Index first, Index size) {
      Terms<Scalar> terms(bands, table.terms, 1);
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
  std::vector<std::uint8_t> unusual_;  // A bit for each sign that has been out of its range.
};

}  // namespace chardiff::detail
