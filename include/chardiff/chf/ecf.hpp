#pragma once

#include <cmath>
#include <complex>
#include <optional>

#include "chardiff/chf/waves.hpp"
#include "chardiff/core/level.hpp"
#include "chardiff/core/team.hpp"

namespace chardiff {

/// A characteristic function's value at each frequency.
using ChfValues = Eigen::VectorXcd;

namespace detail {

/// Calls `work(x, u)` in float where that keeps the phases u.x to about 1e-5, and otherwise in double, a
/// part of the batch at a time. `work` also gets the index of the part's first row.
template <class Scalar, class Work>
void with_exact_phases(ConstView<Scalar> x, ConstView<Scalar> u, const Work& work) {
  const Eigen::Array<Scalar, 1, Eigen::Dynamic> reach = u.array().square().colwise().maxCoeff();
  const double squares = sum_parts(x.rows(), 1024, 1, [&](Index first, Index size, double* total) {
    Eigen::Array<Scalar, 1, Eigen::Dynamic> sums = 0 * reach;
    for (Index i = first; i < first + size; ++i) sums += x.row(i).array().square();
    *total = (sums * reach).sum();
  })[0];
  if (!std::isfinite(squares)) require_finite(x, "the batch");
  if constexpr (std::is_same_v<Scalar, float>) {
    constexpr double largest_phase = 128;
    if (!(squares <= largest_phase * largest_phase * static_cast<double>(x.rows()))) {
      const Batch<double> wide_u = u.template cast<double>();
      for_tiles(x.rows(), round_up(1 + (Index{1} << 22) / x.cols(), 8 * tile_rows),
                [&](Index first, Index size) {
                  const Batch<double> part = x.slice(first, size).template cast<double>();
                  with_exact_phases<double>(
                      part, wide_u, [&](auto wide_x, auto same_u, Index) { work(wide_x, same_u, first); });
                });
      return;
    }
  }
  require(std::isfinite(squares), "the phases u.x overflow");
  work(x, u, Index{0});
}

/// The sum over the rows of x of exp(i u.x), at each frequency.
template <class Scalar>
ChfValues wave_sums(ConstView<Scalar> x, ConstView<Scalar> u) {
  const Waves<Scalar> waves(u, false);
  const auto totals = waves.template sum<2, 1>({x}, [](Index /*k*/) {
    return [](const auto& phases) {
      const auto value = wave<Scalar>(phases[0]);
      return std::array{value.cos, value.sin};
    };
  });
  ChfValues sums(u.rows());
  for (Index k = 0; k < sums.size(); ++k) sums[k] = {totals[k], totals[waves.padded() + k]};
  return sums;
}

/// For each row of x, the gradient of the sum over the frequencies of Re(conj(residual) exp(i u.x)).
template <class Scalar>
Batch<Scalar> wave_gradient(ConstView<Scalar> x, ConstView<Scalar> u, const ChfValues& residual) {
  const PerFrequency<Scalar> real(u.rows(), [&](Index k) { return residual[k].real(); });
  const PerFrequency<Scalar> imaginary(u.rows(), [&](Index k) { return residual[k].imag(); });
  return std::move(Waves<Scalar>(u, true).template lift<1>({x}, [&](Index k) {
    return [a = real[k], b = imaginary[k]](const auto& phases) {
      const auto value = wave<Scalar>(phases[0]);
      return std::array{b * value.cos - a * value.sin};
    };
  })[0]);
}

}  // namespace detail

/// The empirical characteristic function, mean exp(i u.x), of samples that arrive in batches. Memory grows
/// with the frequencies alone. Totals are kept in double.
template <class Scalar>
class Ecf {
 public:
  /// One frequency in each row.
  explicit Ecf(Batch<Scalar> frequencies) : u_(std::move(frequencies)), sums_(ChfValues::Zero(u_.rows())) {
    detail::require_frequencies<Scalar>(u_, u_.cols());
  }

  /// Takes in more samples, at a cost of samples x frequencies x d.
  Ecf& add(ConstView<Scalar> x) {
    detail::require_frequencies<Scalar>(u_, x.cols());
    detail::with_exact_phases<Scalar>(
        x, u_, [&](auto part, auto u, Index /*first*/) { sums_ += detail::wave_sums(part, u); });
    count_ += x.rows();
    return *this;
  }

  /// Takes in the samples that another estimator has seen at the same frequencies.
  Ecf& merge(const Ecf& other) {
    require(other.u_.rows() == u_.rows() && other.u_.cols() == u_.cols() && other.u_ == u_,
            "estimators with different frequencies cannot be merged");
    sums_ += other.sums_;
    count_ += other.count_;
    return *this;
  }

  /// Takes in the samples of every other rank.
  Ecf& merge(const Team& team) {
    team.sum({reinterpret_cast<double*>(sums_.data()), static_cast<std::size_t>(2 * sums_.size())});
    count_ = static_cast<Index>(team.total(static_cast<double>(count_)));
    return *this;
  }

  [[nodiscard]] Index count() const { return count_; }
  [[nodiscard]] const Batch<Scalar>& frequencies() const { return u_; }

  [[nodiscard]] ChfValues values() const {
    require(count_ > 0, "the characteristic function of no samples is undefined");
    return sums_ / static_cast<double>(count_);
  }

  /// The root mean square distance of each value from the true one.
  [[nodiscard]] Eigen::VectorXd standard_errors() const {
    require(count_ > 1, "a standard error needs at least two samples");
    return ((1 - values().array().abs2()).max(0) / static_cast<double>(count_ - 1)).sqrt();
  }

 private:
  Batch<Scalar> u_;
  ChfValues sums_;
  Index count_ = 0;
};

/// The empirical characteristic function of the rows of x at the rows of u.
template <Rows Matrix>
ChfValues ecf(const Matrix& x, Given<ConstView<typename Matrix::Scalar>> u) {
  return Ecf<typename Matrix::Scalar>(u).add(x).values();
}

/// The characteristic function of the data once noised to a level: phi0(alpha u) exp(-sigma^2 |u|^2 / 2).
/// `clean` maps a batch of frequencies to phi0 there; it may be a closed form, or call `ecf`.
template <class Clean, Rows Matrix>
ChfValues forward_chf(const Clean& clean, const Matrix& u, const Level& level) {
  using Scalar = typename Matrix::Scalar;
  ChfValues values = clean(Batch<Scalar>(static_cast<Scalar>(level.alpha) * u));
  require_size(values, u.rows(), 1, "the clean characteristic function");
  for (Index k = 0; k < u.rows(); ++k)
    values[k] *= std::exp(-level.sigma * level.sigma * u.row(k).squaredNorm() / 2);
  return values;
}

/// The mean over the frequencies of |ecf - target|^2. For frequencies from N(0, I / l^2) it estimates the
/// squared maximum mean discrepancy with a Gaussian kernel of width l.
template <Rows Matrix>
double chf_distance(const Matrix& x, Given<ConstView<typename Matrix::Scalar>> u, const ChfValues& target) {
  require_size(target, u.rows(), 1, "the target");
  require(target.allFinite(), "the target is not finite");
  return (ecf(x, u) - target).squaredNorm() / static_cast<double>(u.rows());
}

/// The gradient of `chf_distance` with respect to each row of x.
template <Rows Matrix, class Scalar = typename Matrix::Scalar>
Batch<Scalar> chf_distance_gradient(const Matrix& x, Given<ConstView<Scalar>> u, const ChfValues& target) {
  require_size(target, u.rows(), 1, "the target");
  require(target.allFinite(), "the target is not finite");
  const ChfValues residual = (ecf(x, u) - target) * (2.0 / static_cast<double>(x.rows() * u.rows()));
  Batch<Scalar> gradient(x.rows(), x.cols());
  detail::with_exact_phases<Scalar>(x, u, [&](auto part, auto same_u, Index first) {
    gradient.middleRows(first, part.rows()) =
        detail::wave_gradient(part, same_u, residual).template cast<Scalar>();
  });
  return gradient;
}

}  // namespace chardiff
