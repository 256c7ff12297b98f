#pragma once

#include <functional>
#include <span>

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

  /// Where this rank's share of `count` samples starts.
  [[nodiscard]] Index first(Index count) const { return count * rank / size; }

  /// How many of `count` samples this rank holds.
  [[nodiscard]] Index share(Index count) const { return count * (rank + 1) / size - first(count); }
};

}  // namespace chardiff
