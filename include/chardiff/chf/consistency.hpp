#pragma once

#include <complex>

#include "chardiff/chf/ecf.hpp"
#include "chardiff/core/moments.hpp"

namespace chardiff {

/// A batch at a level, with mu = alpha x0_hat = x + sigma^2 score for each sample.
template <class Scalar>
struct Snapshot {
  ConstView<Scalar> x;
  ConstView<Scalar> mu;
  double sigma;
  Team team{};
};

/// A consistency residual r(u) with its weights: the loss is the sum of w |r|^2.
struct Residual {
  ChfValues values;
  Eigen::VectorXd weights;
  double count = 0;  ///< Samples, over all ranks.

  [[nodiscard]] double loss() const { return weights.dot(values.cwiseAbs2()); }

  /// For the exact residual: N times the loss, less what perfect samples have by chance.
  [[nodiscard]] double excess() const {
    return std::max(0.0, loss() * count - static_cast<double>(values.size()));
  }
};

/// For each sample, N/2 times the gradient of a loss is A + (d mu / d x) B = A + (I + sigma^2 Hessian) B.
template <class Scalar>
struct GradientParts {
  Batch<Scalar> a;
  Batch<Scalar> b;
};

/// The consistency of a batch with the model's own score, at fixed frequencies. It needs no data.
template <class Scalar>
class Consistency {
  using Table = detail::PerFrequency<Scalar>;
  using Pack = detail::Pack<Scalar>;

 public:
  /// The snapshot's batches must outlive this object. `u` holds one frequency in each row.
  Consistency(Snapshot<Scalar> snapshot, ConstView<Scalar> u)
      : at_(std::move(snapshot)),
        u_(u),
        waves_(u, true),
        count_(at_.team.total(static_cast<double>(at_.x.rows()))) {
    detail::require_frequencies(u, at_.x.cols());
    require_size(at_.mu, at_.x.rows(), at_.x.cols(), "mu");
    require(count_ >= 2, "a consistency residual needs at least two samples");
    require_finite(at_.x, "the batch");
    require_finite(at_.mu, "mu");
    shift_ = at_.mu - at_.x;
  }

  /// r = mean t, with t = exp(i u.x) (i u.(mu - x) - sigma^2 |u|^2) and w = 1 / var t. By Stein's identity
  /// its expectation is zero on perfect samples, whose loss is therefore about frequencies / N.
  [[nodiscard]] Residual exact_residual() const {
    const Table damping = table([&](Index k) { return spread(k); });
    const Means means = mean<3>({at_.x, shift_}, [&](Index k) {
      return [q = damping[k]](const auto& phases) {
        const auto e = detail::wave<Scalar>(phases[0]);
        const Pack p = radians(phases[1]);
        return std::array{-q * e.cos - p * e.sin, p * e.cos - q * e.sin, p * p + q * q};
      };
    });
    Residual residual{means.complex(0), Eigen::VectorXd(u_.rows()), count_};
    for (Index k = 0; k < u_.rows(); ++k) {
      const double variance = means(2, k) - std::norm(residual.values[k]);
      residual.weights[k] = variance > 1e-6 * means(2, k) ? 1 / variance : 0;
    }
    return residual;
  }

  [[nodiscard]] GradientParts<Scalar> exact_gradient(const Residual& residual) const {
    const Table damping = table([&](Index k) { return spread(k); });
    const WeightedResidual weighted(residual);
    auto parts = waves_.template lift<2>({at_.x, shift_}, [&](Index k) {
      return [q = damping[k], c = weighted[k]](const auto& phases) {
        const auto e = detail::wave<Scalar>(phases[0]);
        const Pack b = slope(c, e);
        const Pack along = c.cos * e.cos + c.sin * e.sin;
        return std::array{-q * b - radians(phases[1]) * along - b, b};
      };
    });
    return {std::move(parts[0]), std::move(parts[1])};
  }

  /// The paper's Eq. 17: r = mean exp(i u.x) - mean exp(i u.mu - sigma^2 |u|^2 / 2), with equal weights.
  /// It leaves out the posterior covariance, so it is not zero on perfect samples.
  [[nodiscard]] Residual tweedie_residual() const {
    const Table blur = table([&](Index k) { return std::exp(-spread(k) / 2); });
    const Means means = mean<2>({at_.x, at_.mu}, [&](Index k) {
      return [g = blur[k]](const auto& phases) {
        const auto e = detail::wave<Scalar>(phases[0]);
        const auto f = detail::wave<Scalar>(phases[1]);
        return std::array{e.cos - g * f.cos, e.sin - g * f.sin};
      };
    });
    return {means.complex(0), Eigen::VectorXd::Constant(u_.rows(), 1.0 / static_cast<double>(u_.rows())),
            count_};
  }

  [[nodiscard]] GradientParts<Scalar> tweedie_gradient(const Residual& residual) const {
    const Table blur = table([&](Index k) { return std::exp(-spread(k) / 2); });
    const WeightedResidual weighted(residual);
    auto parts = waves_.template lift<2>({at_.x, at_.mu}, [&](Index k) {
      return [g = blur[k], c = weighted[k]](const auto& phases) {
        return std::array{slope(c, detail::wave<Scalar>(phases[0])),
                          -g * slope(c, detail::wave<Scalar>(phases[1]))};
      };
    });
    return {std::move(parts[0]), std::move(parts[1])};
  }

  /// The A and B of the paper's Eq. 21, with its delta read as mean(x - mu). They combine as
  /// A + B (I - Hessian), which is the gradient of no loss.
  [[nodiscard]] GradientParts<Scalar> published_parts() const {
    const Means means = mean<1>({at_.x, shift_}, [](Index /*k*/) {
      return [](const auto& phases) { return std::array{-radians(phases[1])}; };
    });
    const auto size = static_cast<double>(u_.rows());
    const Table plain = table([&](Index k) { return means(0, k) / size; });
    const Table blurred = table([&](Index k) { return std::exp(-spread(k)) * means(0, k) / size; });
    auto parts = waves_.template lift<2>({at_.x, at_.mu}, [&](Index k) {
      return [a = plain[k], b = blurred[k]](const auto& phases) {
        return std::array{a - a * detail::wave<Scalar>(phases[0]).sin,
                          b - b * detail::wave<Scalar>(phases[1]).sin};
      };
    });
    return {std::move(parts[0]), std::move(parts[1])};
  }

 private:
  struct Means {
    std::vector<double> values;
    Index stride, frequencies;

    double operator()(Index term, Index k) const { return values[term * stride + k]; }
    [[nodiscard]] ChfValues complex(Index term) const {
      ChfValues result(frequencies);
      for (Index k = 0; k < frequencies; ++k) result[k] = {(*this)(term, k), (*this)(term + 1, k)};
      return result;
    }
  };

  /// w r, as packs.
  struct WeightedResidual {
    Table real, imaginary;

    explicit WeightedResidual(const Residual& r)
        : real(r.values.size(), [&](Index k) { return r.weights[k] * r.values[k].real(); }),
          imaginary(r.values.size(), [&](Index k) { return r.weights[k] * r.values[k].imag(); }) {}
    detail::Wave<Scalar> operator[](Index k) const { return {real[k], imaginary[k]}; }
  };

  /// Re(i conj(c) e).
  static Pack slope(const detail::Wave<Scalar>& c, const detail::Wave<Scalar>& e) {
    return c.sin * e.cos - c.cos * e.sin;
  }
  static Pack radians(const Pack& turns) { return turns * static_cast<Scalar>(detail::turn); }

  [[nodiscard]] double spread(Index k) const { return at_.sigma * at_.sigma * u_.row(k).squaredNorm(); }

  template <class Value>
  [[nodiscard]] Table table(const Value& value) const {
    return {u_.rows(), value};
  }

  template <std::size_t Terms, class Visitor>
  [[nodiscard]] Means mean(const std::array<ConstView<Scalar>, 2>& inputs, const Visitor& at) const {
    std::vector<double> totals = waves_.template sum<Terms, 2>(inputs, at);
    detail::average(totals, at_.x.rows(), at_.team);
    return {std::move(totals), waves_.padded(), u_.rows()};
  }

  Snapshot<Scalar> at_;
  Batch<Scalar> u_;
  detail::Waves<Scalar> waves_;
  double count_;
  Batch<Scalar> shift_;  // mu - x, formed before projecting because the two nearly cancel.
};

}  // namespace chardiff
