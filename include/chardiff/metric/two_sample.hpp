#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

#include "chardiff/chf/ecf.hpp"
#include "chardiff/chf/frequencies.hpp"
#include "chardiff/core/select.hpp"
#include "chardiff/metric/wasserstein.hpp"

namespace chardiff {

struct TwoSampleOptions {
  Index frequencies = 512;
  int permutations = 999;
  std::uint64_t seed = 0;
};

struct TwoSampleTest {
  double distance;  ///< The mean over the frequencies of the squared difference of the two empirical ChFs.
  double chance;    ///< Its expectation if both sets are independent draws from one distribution.
  double p_value;   ///< The probability then of a distance this large.
};

namespace detail {

/// The numbers 0 to count - 1 in random order.
inline std::vector<Index> shuffled(Index count, const Noise& noise) {
  const Batch<float> keys = noise.batch<float>(count, 1);
  std::vector<Index> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) { return keys(a, 0) < keys(b, 0); });
  return order;
}

/// The mean squared error, over the frequencies, of an empirical ChF of this many samples.
inline double chance_distance(const ChfValues& values, double count) {
  return std::max(0.0, 1 - values.cwiseAbs2().mean()) / count;
}

/// How often the mean of `first` rows, chosen at random, is as far from the mean of the others as that of the
/// first `first` rows is.
template <class Real>
double permutation_p_value(const Batch<Real>& rows, Index first, const TwoSampleOptions& options) {
  const PackedMatrix<Real> matrix(rows);
  // Split 0 is the one that was observed.
  std::vector<double> gaps(Index{options.permutations} + 1);
  for_parts(std::ssize(gaps), 48, [&](Index from, Index size) {
    Batch<Real> weights(size, rows.rows());
    for (Index i = 0; i < size; ++i) {
      const Noise noise{options.seed, Purpose::validation, static_cast<std::uint32_t>(from + i + 1)};
      const Batch<float> keys = noise.batch<float>(rows.rows(), 1);
      // Each row is chosen with the share of the places that are left, which makes every choice as likely.
      for (Index k = 0, left = first; k < rows.rows(); ++k) {
        const double luck = from + i == 0 ? 0 : Noise::uniform(keys(k, 0));
        const bool chosen = luck * static_cast<double>(rows.rows() - k) < static_cast<double>(left);
        left -= chosen ? 1 : 0;
        weights(i, k) = 1 / static_cast<Real>(chosen ? first : first - rows.rows());
      }
    }
    Batch<Real> differences(size, rows.cols());
    matrix.multiply(weights, differences);
    for (Index i = 0; i < size; ++i) gaps[from + i] = differences.row(i).squaredNorm();
  });
  const double observed = gaps[0] * (1 - 1e-9) - 1e-12;  // Ties count as at least as large.
  const auto as_large = std::ranges::count_if(gaps, [&](double gap) { return gap >= observed; });
  return static_cast<double>(as_large) / static_cast<double>(gaps.size());
}

}  // namespace detail

/// Are two sets of samples from one distribution? The frequencies are fitted to the spread of both sets. The
/// p-value comes from permuting random groups of samples between the sets, which is exact like permuting
/// single samples, and costs only one more pass over them.
template <Rows A, Rows B>
TwoSampleTest two_sample_test(const A& a, const B& b, const TwoSampleOptions& options = {}) {
  using Scalar = typename A::Scalar;
  detail::require_comparable<Scalar>(a, b, 2);
  require(options.frequencies >= 1 && options.permutations >= 1,
          "frequencies and permutations must be positive");
  if (a.cols() > detail::wide_dimension) {
    const auto [first, second] =
        detail::random_projections<Scalar>(a, b, std::min<Index>(options.frequencies, 512), options.seed);
    return two_sample_test(first, second, options);
  }
  const std::array<ConstView<Scalar>, 2> sets{a, b};
  const Index fewer = std::min(a.rows(), b.rows());
  const Index group = std::max<Index>(1, fewer / 64);
  const auto pick = [&](std::uint32_t set) {
    return detail::shuffled(sets[set].rows(), {options.seed, Purpose::validation, set});
  };
  const std::array order{pick(0), pick(1)};
  const auto drawn = [&](int set, Index first, Index count) {
    return detail::gather(sets[set], std::span(order[set]).subspan(first, count));
  };

  const Index half = std::min<Index>(fewer, 1024);
  Batch<Scalar> both(2 * half, a.cols());
  both << drawn(0, 0, half), drawn(1, 0, half);
  const Batch<Scalar> u =
      2 * fitted_frequencies<Scalar>(both, options.frequencies, {options.seed, Purpose::frequencies});

  const Index first_groups = std::min<Index>(a.rows() / group, 2048);
  const Index second_groups = std::min<Index>(b.rows() / group, 2048);
  Batch<detail::Wide<Scalar>> parts(first_groups + second_groups, 2 * u.rows());
  detail::for_parts(parts.rows(), 1, [&](Index i, Index /*one*/) {
    const ChfValues values =
        ecf(i < first_groups ? drawn(0, i * group, group) : drawn(1, (i - first_groups) * group, group), u);
    parts.row(i) << values.real().transpose(), values.imag().transpose();
  });
  const double p_value = detail::permutation_p_value(parts, first_groups, options);

  const ChfValues first = ecf(a, u);
  const ChfValues second = ecf(b, u);
  return {(first - second).cwiseAbs2().mean(),
          detail::chance_distance(first, static_cast<double>(a.rows() - 1)) +
              detail::chance_distance(second, static_cast<double>(b.rows() - 1)),
          p_value};
}

}  // namespace chardiff
