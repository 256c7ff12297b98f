#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <vector>

#include "chardiff/core/decompose.hpp"
#include "chardiff/core/noise.hpp"
#include "chardiff/model/model.hpp"

namespace chardiff {

/// One Gaussian of a mixture.
struct Component {
  double weight = 1;  ///< Relative: the weights need not sum to 1.
  Eigen::VectorXd mean{};
  Eigen::MatrixXd covariance{};  ///< Symmetric and positive semi-definite.
};

/// A Gaussian mixture, whose denoiser, Jacobian, density and draws are exact on any schedule. It computes in
/// double, at a cost of components x d^2 for each sample.
template <class Scalar>
class Mixture {
  using Real = detail::Wide<Scalar>;
  using Matrix = detail::Matrix<Real>;
  using Vector = detail::Vector<Real>;

 public:
  explicit Mixture(std::vector<Component> components) : components_(std::move(components)) {
    require(!components_.empty(), "a mixture needs at least one component");
    require(dimension() > 0, "a mixture's means are empty");
    double total = 0;
    for (std::size_t k = 0; k < components_.size(); ++k) {
      within([&] { decompose(components_[k]); }, "component ", k);
      total += components_[k].weight;
    }
    require(total > 0 && std::isfinite(total), "a mixture's weights sum to ", total);
    for (Component& component : components_) component.weight /= total;
  }

  [[nodiscard]] Index dimension() const { return components_.front().mean.size(); }
  [[nodiscard]] const std::vector<Component>& components() const { return components_; }

  /// The exact denoiser, with its exact Jacobian product.
  [[nodiscard]] Model<Scalar> model(Schedule schedule = Schedule::discrete(), std::string id = {}) const {
    using Input = ConstView<Scalar>;
    const auto self = std::make_shared<const Mixture>(*this);
    return {
        [self](Input x, const Level& level, View<Scalar> out) { self->evaluate(x, level, {}, out); },
        {{dimension()}, Prediction::clean, std::move(schedule), std::move(id)},
        [self](Input x, const Level& level, Input v, View<Scalar> out) { self->evaluate(x, level, v, out); }};
  }

  /// Independent exact samples.
  [[nodiscard]] Batch<Scalar> draw(Index count, std::uint64_t seed = 0) const {
    require(count >= 0, "count must not be negative, got ", count);
    const Noise noise{seed, Purpose::choice};
    const Batch<Scalar> choices = noise.batch<Scalar>(count, 1);
    Batch<Scalar> x = noise.at(1).template batch<Scalar>(count, dimension());
    Vector z(dimension());
    for (Index i = 0; i < count; ++i) {
      std::size_t k = 0;
      double left = Noise::uniform(choices(i, 0));
      while (k + 1 < components_.size() && (left -= components_[k].weight) >= 0) ++k;
      z = x.row(i).transpose().template cast<Real>().cwiseProduct(spectra_[k].values.cwiseSqrt());
      for (Index j = 0; j < dimension(); ++j) {
        x(i, j) = static_cast<Scalar>(components_[k].mean[j] + spectra_[k].axes.row(j).dot(z));
      }
    }
    return x;
  }

  /// The log density of each row at a level. Clean variances below 1e-12 count as 1e-12.
  [[nodiscard]] Eigen::VectorXd log_density(ConstView<Scalar> x, const Level& level = {}) const {
    require_size(x, x.rows(), dimension(), "the batch");
    Eigen::VectorXd result(x.rows());
    detail::for_parts(x.rows(), tile, [&](Index first, Index size) {
      result.segment(first, size) = posterior(x.slice(first, size), level).log_density;
    });
    return result;
  }

 private:
  static constexpr Index tile = 256;

  struct Posterior {
    std::vector<Matrix> minus_scores;  // Minus each component's score, along its own axes.
    Matrix odds;                       // Each component's share of each sample.
    Vector log_density;
  };

  void decompose(const Component& component) {
    const Matrix& covariance = component.covariance;
    require(component.weight >= 0, "the weight is ", component.weight);
    require(component.mean.size() == dimension(), "the mean has ", component.mean.size(),
            " coordinates, expected ", dimension());
    require_size(covariance, dimension(), dimension(), "the covariance");
    require(component.mean.allFinite() && covariance.allFinite(), "the mean or covariance is not finite");
    // The slack admits covariances that were rounded when they were saved.
    const double slack = 1e-4 * covariance.cwiseAbs().maxCoeff();
    require((covariance - covariance.transpose()).cwiseAbs().maxCoeff() <= slack,
            "the covariance is not symmetric");
    Vector& values = spectra_.emplace_back(covariance).values;
    require(values.minCoeff() >= -slack, "the covariance has the negative eigenvalue ", values.minCoeff());
    values = values.cwiseMax(0);
  }

  [[nodiscard]] Vector spread(std::size_t k, const Level& level) const {
    const Vector variances = level.alpha * level.alpha * spectra_[k].values;
    return level.sigma > 0 ? Vector(variances.array() + level.sigma * level.sigma)
                           : Vector(variances.cwiseMax(1e-12));
  }

  [[nodiscard]] Posterior posterior(ConstView<Scalar> rows, const Level& level) const {
    const Matrix x = rows.template cast<Real>();
    Posterior result{{}, Matrix(x.rows(), components_.size()), {}};
    Matrix centred;
    for (std::size_t k = 0; k < components_.size(); ++k) {
      const Vector variances = spread(k, level);
      centred = x.rowwise() - level.alpha * components_[k].mean.transpose();
      Matrix& y = result.minus_scores.emplace_back(centred * spectra_[k].axes);
      auto odds = result.odds.col(static_cast<Index>(k)).array();
      odds = std::log(components_[k].weight) - (detail::turn * variances.array()).log().sum() / 2;
      for (Index j = 0; j < y.cols(); ++j) {
        odds -= y.col(j).array().square() * (0.5 / variances[j]);
        y.col(j) *= 1 / variances[j];
      }
    }
    const Vector highest = result.odds.rowwise().maxCoeff();
    // The floor keeps denormal numbers, which are slow, out of the products that follow.
    result.odds = (result.odds.colwise() - highest).array().max(-200).exp();
    const Vector total = result.odds.rowwise().sum();
    result.odds.array().colwise() /= total.array();
    result.log_density = highest.array() + total.array().log();
    return result;
  }

  /// The posterior mean or, given v, its Jacobian product: (alpha / sigma^2) Cov(x0 | x) v.
  void evaluate(ConstView<Scalar> x, const Level& level, ConstView<Scalar> v, View<Scalar> out) const {
    detail::for_parts(x.rows(), tile, [&](Index first, Index size) {
      Posterior given = posterior(x.slice(first, size), level);
      Matrix mean = Matrix::Zero(size, dimension());
      std::vector<Matrix>& means = given.minus_scores;
      for (std::size_t k = 0; k < components_.size(); ++k) {
        const Matrix back = level.alpha * spectra_[k].values.asDiagonal() * spectra_[k].axes.transpose();
        means[k] = means[k] * back;
        means[k].rowwise() += components_[k].mean.transpose();
        mean += given.odds.col(static_cast<Index>(k)).asDiagonal() * means[k];
      }
      if (v.size() > 0)
        mean = covariance_product(given, mean, level, v.slice(first, size).template cast<Real>());
      out.slice(first, size) = mean.template cast<Scalar>();
    });
  }

  [[nodiscard]] Matrix covariance_product(const Posterior& given, const Matrix& mean, const Level& level,
                                          const Matrix& v) const {
    Matrix product = Matrix::Zero(v.rows(), v.cols());
    for (std::size_t k = 0; k < components_.size(); ++k) {
      const Vector gains = level.alpha * spectra_[k].values.cwiseQuotient(spread(k, level));
      const Matrix back = gains.asDiagonal() * spectra_[k].axes.transpose();
      const Matrix offset = given.minus_scores[k] - mean;
      const Vector along =
          offset.cwiseProduct(v).rowwise().sum() * (level.alpha / (level.sigma * level.sigma));
      Matrix term = v * Matrix(spectra_[k].axes * back);
      term += along.asDiagonal() * offset;
      product += given.odds.col(static_cast<Index>(k)).asDiagonal() * term;
    }
    return product;
  }

  std::vector<Component> components_;
  std::vector<detail::Spectrum<Real>> spectra_;
};

}  // namespace chardiff
