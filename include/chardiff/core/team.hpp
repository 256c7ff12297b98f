#pragma once

#include <functional>
#include <span>
#include <vector>

#include "chardiff/core/batch.hpp"

namespace chardiff {

/// Processes that each hold a share of one batch. Every statistic of a batch is a sum over its samples, so
/// `all_reduce` is all that the library needs to run on several machines. The default is one process.
struct Team {
  Index rank = 0;
  Index size = 1;
  /// Replaces each value by its sum over all ranks.
  std::function<void(std::span<double>)> all_reduce{};

  void sum(std::span<double> values) const {
    if (size > 1) all_reduce(values);
  }

  [[nodiscard]] double total(double value) const {
    sum({&value, 1});
    return value;
  }

  /// The first rank's value.
  [[nodiscard]] double agreed(double value) const { return total(rank == 0 ? value : 0); }

  /// Where this rank's share of `count` samples starts.
  [[nodiscard]] Index first(Index count) const { return count * rank / size; }

  /// How many of `count` samples this rank holds.
  [[nodiscard]] Index share(Index count) const { return count * (rank + 1) / size - first(count); }
};

namespace detail {

/// All of a matrix, for a team to sum.
inline std::span<double> values_of(Batch<double>& matrix) {
  return {matrix.data(), static_cast<std::size_t>(matrix.size())};
}

}  // namespace detail

/// Gives every rank every row, where each has filled in its own and left the others zero.
template <class Scalar>
void share_rows(View<Scalar> all, const Team& team) {
  constexpr Index part = 1 << 20;
  for (Index first = 0; team.size > 1 && first < all.size(); first += part) {
    std::vector<double> values(all.data() + first, all.data() + std::min(all.size(), first + part));
    team.sum(values);
    std::copy(values.begin(), values.end(), all.data() + first);
  }
}

}  // namespace chardiff
