#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <type_traits>
#include <vector>

#include "chardiff/core/batch.hpp"

namespace chardiff::detail {

/// One column of x, which holds no NaN, in rising order. A radix sort: std::sort spends most of its time on
/// mispredicted branches, and sorting is nearly all the cost of a sliced distance.
template <class Scalar>
std::vector<Scalar> sorted_column(ConstView<Scalar> x, Index column) {
  using Key = std::conditional_t<sizeof(Scalar) == 4, std::uint32_t, std::uint64_t>;
  constexpr int bits = 8 * sizeof(Key);
  // Flipping these bits makes the order of the keys that of the numbers.
  const auto key = [](Scalar value) {
    return std::bit_cast<Key>(value) ^ (std::signbit(value) ? ~Key{0} : Key{1} << (bits - 1));
  };
  std::vector<Scalar> values(x.col(column).begin(), x.col(column).end());
  std::vector<Scalar> other(values.size());
  for (int shift = 0; shift < bits; shift += 11) {
    std::array<Index, 2049> starts{};
    for (const Scalar value : values) ++starts[(key(value) >> shift) % 2048 + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (const Scalar value : values) other[starts[(key(value) >> shift) % 2048]++] = value;
    values.swap(other);
  }
  return values;
}

}  // namespace chardiff::detail
