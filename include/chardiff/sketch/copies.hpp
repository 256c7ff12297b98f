#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "chardiff/core/fingerprint.hpp"
#include "chardiff/sketch/source.hpp"

// A data set whose rows are repeated says no more than those rows, and must not be trusted more.
namespace chardiff::detail {

/// The chance that two samples are equal, if their coordinates are independent and like these.
template <class Scalar>
double chance_of_equality(ConstView<Scalar> x) {
  double chance = 1;
  std::vector<Scalar> values(x.rows());
  for (Index j = 0; j < x.cols() && chance > 0; ++j) {
    for (Index i = 0; i < x.rows(); ++i) values[i] = x(i, j);
    std::sort(values.begin(), values.end());
    double pairs = 0;
    for (Index i = 1, before = 0; i < x.rows(); ++i) {
      before = values[i] == values[i - 1] ? before + 1 : 0;
      pairs += static_cast<double>(before);
    }
    chance *= 2 * pairs / static_cast<double>(x.rows() * (x.rows() - 1));
  }
  return chance;
}

/// The rows of a source that are left once its copies are taken out. Rows keep their relative weights. Data
/// with few values repeats itself by chance, and loses only a factor that all its counts share, or nothing
/// if it has under `least` different rows.
template <class Scalar>
std::vector<Index> rows_without_copies(const Source<Scalar>& source, Index least, const Reporter& reporter) {
  std::vector<std::pair<std::size_t, Index>> hashes(source.count);
  read_chunks(source, "copies", reporter, {}, [&](Index first, const Batch<Scalar>& x) {
    for_parts(x.rows(), rows_worth_a_thread(x.cols(), 64), [&](Index from, Index size) {
      for (Index i = from; i < from + size; ++i)
        hashes[first + i] = {std::hash<std::string_view>()(bytes_of(&x(i, 0), x.cols())), first + i};
    });
  });
  std::sort(hashes.begin(), hashes.end());
  std::vector<std::pair<Index, Index>> groups;  // Each one's size, and its place among the hashes.
  for (Index i = 0; i < source.count; ++i) {
    if (i == 0 || hashes[i].first != hashes[i - 1].first) groups.emplace_back(0, i);
    ++groups.back().first;
  }
  const auto middle = groups.begin() + std::ssize(groups) / 2;
  std::nth_element(groups.begin(), middle, groups.end());
  Index copies = middle->first;
  const Index kinds = std::ssize(groups);
  const Index dimension = source.shape.dimension();
  if (copies == 1 || kinds == 1) return {};

  Batch<Scalar> different(std::min(least, kinds), dimension);
  for (Index i = 0; i < different.rows(); ++i)
    different.row(i) = source.read(hashes[groups[spread_pick(i, different.rows(), kinds)].second].second, 1);
  const bool by_chance = chance_of_equality<Scalar>(different) * std::pow(source.count, 2) > 1;
  if (kinds < least) {
    // A few short rows are categories whatever their values.
    require(by_chance || dimension < 8, "a sketch needs at least ", least,
            " samples, but these are copies of ", kinds);
    return {};
  }
  for (const auto& group : groups) copies = by_chance ? std::gcd(copies, group.first) : copies;
  std::vector<Index> rows;
  for (const auto& [size, place] : groups) {
    for (Index k = 0; copies > 1 && k < std::max<Index>(1, (size + copies / 2) / copies); ++k)
      rows.push_back(hashes[place + k].second);
  }
  std::sort(rows.begin(), rows.end());
  return rows;
}

/// The source without its copies. It must outlive the result.
template <class Scalar>
Source<Scalar> without_copies(const Source<Scalar>& source, Index least, const Reporter& reporter) {
  const auto rows = std::make_shared<const std::vector<Index>>(rows_without_copies(source, least, reporter));
  if (rows->empty()) return source;
  return {std::ssize(*rows), source.shape, [&source, rows](Index first, Index count) {
            Batch<Scalar> x(count, source.shape.dimension());
            for (Index i = 0; i < count; ++i) x.row(i) = source.read((*rows)[first + i], 1);
            return x;
          }};
}

}  // namespace chardiff::detail
