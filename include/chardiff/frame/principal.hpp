#pragma once

#include <algorithm>
#include <numeric>

#include "chardiff/core/moments.hpp"
#include "chardiff/frame/axes.hpp"

namespace chardiff::detail {

/// `rounds` of subspace iteration from the rows of `basis`, which are then turned to diagonalise the
/// covariance of the centred samples x, largest variance first.
template <class Scalar>
Batch<Scalar> refine_axes(ConstView<Scalar> x, Batch<Scalar> basis, int rounds, const Team& team = {}) {
  const auto inside = [&] { return product(x, PackedMatrix<Scalar>(basis.transpose())); };
  for (int round = 0; round < rounds; ++round) {
    Batch<double> next = mean_outer_product<Scalar>(inside(), x, team);
    // A trace of the old basis keeps the new one complete where the data spans less.
    const double trace = 1e-7 * std::sqrt(dot(next.data(), next.data(), next.cols())) + 1e-300;
    for (Index k = 0; k < next.size(); ++k) next.data()[k] += trace * basis.data()[k];
    orthonormalise<double>(next);
    basis = next.cast<Scalar>();
  }
  const Spectrum<Wide<Scalar>> spectrum(covariance_about<Scalar>(inside(), Row::Zero(basis.rows()), team));
  Batch<Scalar> turn(basis.rows(), basis.rows());
  for (Index k = 0; k < turn.rows(); ++k) {
    // An eigenvector's sign is arbitrary. Fixing it keeps results that agree to rounding in agreement.
    const double* axis = &spectrum.axes(0, k);
    const double sign = std::accumulate(axis, axis + turn.cols(), 0.0) < 0 ? -1 : 1;
    for (Index j = 0; j < turn.cols(); ++j) turn(k, j) = static_cast<Scalar>(sign * axis[j]);
  }
  return product(turn, PackedMatrix<Scalar>(basis));
}

/// The `count` leading principal axes of the samples, one in each row. Unless nearly all are wanted they
/// come from a randomised SVD (Halko et al. 2011), which never forms a d x d matrix.
template <class Scalar>
Batch<Scalar> principal_axes(ConstView<Scalar> x, Index count, std::uint64_t seed = 0) {
  require(count >= 1 && count <= x.cols(), "there is no room for ", count, " axes in ", x.cols(),
          " dimensions");
  const Batch<Scalar> centred = detail::centred(x, column_means(x));
  const bool all = 2 * count >= x.cols();
  const Batch<Scalar> start =
      all ? Batch<Scalar>::Identity(x.cols(), x.cols())
          : random_axes<Scalar>(std::min(count + std::min<Index>(16, 2 * count + 2), x.cols()), x.cols(),
                                {seed, Purpose::frames});
  return refine_axes<Scalar>(centred, start, all ? 0 : 3).topRows(count);
}

}  // namespace chardiff::detail
