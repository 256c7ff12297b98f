#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "chardiff/band/terms.hpp"

namespace chardiff::detail {

/// Each sample has a bit for each sign that has been out of its range.
inline Index count_strays(const std::vector<std::uint8_t>& unusual) {
  return std::ranges::count_if(unusual, [](std::uint8_t bits) { return bits >> model_signs != 0; });
}

/// A fitted run that takes one sample at a time.
template <class Scalar>
class TableRun final : public FittedRun<Scalar> {
 public:
  TableRun(const FittedTable& table, Index samples)
      : table_(&table),
        terms_(table.bands->in<Scalar>(), table.terms, samples),
        rooms_(samples, table.bands->layout().volume.dimension()),
        unusual_(samples) {}

  void start(View<Scalar> x) override {
    rooms_.each(x.rows(), [&](Index i, TransformRoom<Scalar>& room) {
      terms_.begin(i, &x(i, 0), room);
      terms_.combine(i, table_->rows[0], table_->levels[0], &x(i, 0), room);
    });
  }

  void step(View<Scalar> x, const Scalar* clean, const Move& move) override {
    const FittedRow& row = table_->rows[move.step + 1];
    rooms_.each(x.rows(), [&](Index i, TransformRoom<Scalar>& room) {
      terms_.absorb(i, &x(i, 0), clean + i * x.cols(), move, room);
      if (table_->watched()) unusual_[i] |= row.unusual(terms_.signs(i));
      terms_.combine(i, row, move.to, &x(i, 0), room, unusual_[i] != 0);
    });
  }

  [[nodiscard]] Index strays() const override { return count_strays(unusual_); }

  /// What the latest step weighed.
  [[nodiscard]] const Terms<Scalar>& terms() const { return terms_; }

 private:
  const FittedTable* table_;
  Terms<Scalar> terms_;
  Rooms<Scalar> rooms_;
  std::vector<std::uint8_t> unusual_;
};

}  // namespace chardiff::detail
