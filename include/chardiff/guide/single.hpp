#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "chardiff/guide/guide.hpp"
#include "chardiff/solver/plan.hpp"

namespace chardiff::detail {

/// The data-free guide for one sample at a time. It makes no model call.
///
/// A step treats the estimate D as if it were x0, and so drops the posterior's covariance: the term
/// I + sigma^2 Hessian of the paper's gradient. The last change in D is that matrix times the last step's
/// noise, so a push along it restores the term. Each sample's own values say whether that holds.
template <class Scalar>
class SingleGuide : public Guide<Scalar> {
 public:
  SingleGuide(double strength, const Setting<Scalar>& setting) : strength_(strength) {
    if (setting.sampler == nullptr) return;
    const Plan plan(*setting.sampler, Prediction::clean);
    weights_ = plan.weights();
    stochastic_ = plan.stochastic();
    order_ = setting.sampler->solver.order();
  }

  void observe(ConstView<Scalar> x, ConstView<Scalar> clean, const Move& move) override {
    const bool follows = move.step == step_ + 1 && clean_.size() == clean.size();
    before_ = follows ? move.from.lambda() - lambda_ : 0;
    std::tie(step_, lambda_) = std::pair(move.step, move.from.lambda());
    if (!follows) {
      clean_ = clean;
      noisy_.assign(x.rows(), 0);
    }
    for (Batch<Scalar>* part : {&noise_, &change_}) part->resize(x.rows(), x.cols());
    for_entries(x.rows(), x.cols(), [&, alpha = static_cast<Scalar>(move.from.alpha)](Index i, Index j) {
      noise_(i, j) = x(i, j) - alpha * clean(i, j);
      change_(i, j) = clean(i, j) - clean_(i, j);
      clean_(i, j) = clean(i, j);
    });
  }

  void apply(View<Scalar> x, const Move& move) override {
    require(move.step == step_, "the gradient guide needs observe() before each apply()");
    require_size(x, clean_.rows(), clean_.cols(), "the state");
    require(weights_.empty() || std::ssize(weights_) == move.steps, "the guide was made for another grid");
    const std::optional<StepWeights> known = weights_.empty() ? std::nullopt : weights_[move.step];
    // Any other solver of higher order does as well by itself. And these leave too little for a last push.
    if (order_ != 1 && !(known && stochastic_ && move.to.sigma > 0)) return;
    for_parts(x.rows(), rows_worth_a_thread(x.cols(), 1), [&](Index first, Index size) {
      for (Index i = first; i < first + size; ++i) {
        push(i, &x(i, 0), move, known ? *known : measured(i, &x(i, 0), move));
      }
    });
  }

 private:
  /// The weight for the last change in D, in a step with these weights.
  [[nodiscard]] double change_weight(Index i, const Move& move, const StepWeights& step) const {
    const double moved = product(change_, &change_(i, 0), i);
    if (moved == 0 || !(before_ > 0)) return 0;
    // A true denoiser moves D by no more than the news x / alpha - D that it was given, and leaves this share
    // over. Where D moved further it is swinging, as under strong guidance, and a push would feed the swing.
    const double left = product(noise_, &change_(i, 0), i) / move.from.alpha / moved;
    if (left <= 0) return step.clean * ahead(move) * std::pow(std::max(0.0, 1 + left), 3);
    // Otherwise Stein's identity gives the posterior's variance, in units of `moved`, and so the push that
    // restores what the step dropped. Earlier steps fell short too, so after a long one it may restore more.
    const double shrunk = std::exp(-2 * before_);
    // With no fresh noise, D and y - D move in step, and `left` alone says how far D has to go.
    const double dropped = std::pow(step.clean, 2) * (noisy_[i] != 0 ? (shrunk + left) / (1 - shrunk) : left);
    const double owed = 1 + 3 * std::pow(1 - shrunk, 2);
    const double slope = move.to.alpha + step.state * move.from.alpha * left;
    return std::min(step.clean * ahead(move), std::sqrt(slope * slope + owed * dropped) - slope);
  }

  /// The mean of D over the step lies this many of its last changes ahead. D settles within about one unit of
  /// lambda, so longer steps count as shorter.
  [[nodiscard]] double ahead(const Move& move) const {
    return before_ > 0 ? std::min(1.5, move.h()) / 2 / std::min(1.0, before_) : 0;
  }

  /// What a step of an unknown solver seems to have been. Fresh noise hides a small push, which then counts
  /// as none.
  [[nodiscard]] StepWeights measured(Index i, const Scalar* x, const Move& move) const {
    const Index size = clean_.cols();
    std::vector<Scalar> rest(x, x + size);
    add_multiple(rest.data(), -move.to.alpha, &clean_(i, 0), size);
    const double nn = product(noise_, &noise_(i, 0), i) + 1e-30;
    const double nc = product(noise_, &change_(i, 0), i);
    const double nr = product(noise_, rest.data(), i);
    const double rr = dot(rest.data(), rest.data(), size);
    const double cc = product(change_, &change_(i, 0), i) + 1e-30;
    const double cr = product(change_, rest.data(), i);
    // A step that is DDIM's and a push is taken for that. Regression could not part the two where the model
    // is linear.
    const double ddim = move.to.sigma / move.from.sigma;
    const double beyond = rr - 2 * ddim * nr + ddim * ddim * nn - std::pow(cr - ddim * nc, 2) / cc;
    if (beyond <= 1e-4 * rr) return {ddim, move.to.alpha - ddim * move.from.alpha, (cr - ddim * nc) / cc, 0};
    const double unexplained = std::max(0.0, rr - nr * nr / nn);
    const double hidden = unexplained / static_cast<double>(size) / std::pow(move.to.alpha * ahead(move), 2);
    const double spread = cc - nc * nc / nn + hidden;
    const double change = spread > 0 ? (cr - nc * nr / nn) / spread : 0;
    const double state = std::clamp((nr - change * nc) / nn, 0.0, ddim);
    return {state, move.to.alpha - state * move.from.alpha, change, 0};
  }

  void push(Index i, Scalar* x, const Move& move, const StepWeights& given) {
    // Noising multiplies a ChF by exp(-sigma^2 |u|^2 / 2). A step that breaks that law even for one point, as
    // Euler-Maruyama's does, is turned into the ancestral step with the same noise.
    StepWeights wanted = given;
    const double found = std::hypot(given.state * move.from.sigma, given.noise);
    if (given.noise > 0 && !nearly_equal(found, move.to.sigma)) {
      const double rho = move.rho();
      wanted = {rho * move.to.sigma / move.from.sigma, move.to.alpha * (1 - rho * rho), 0,
                move.to.sigma * std::sqrt(1 - rho * rho)};
    }
    if (wanted.state * move.from.sigma < 0.999 * move.to.sigma) noisy_[i] = 1;
    wanted.change = change_weight(i, move, wanted);
    const double kept = given.noise > 0 ? wanted.noise / given.noise : 1;
    const double state = wanted.state - kept * given.state;
    const double clean = wanted.clean - kept * given.clean + state * move.from.alpha;
    const auto scaled = [&](double weight) { return static_cast<Scalar>(strength_ * weight); };
    for_lanes(clean_.cols(), [x, a = scaled(kept - 1), b = scaled(state), c = scaled(clean),
                              d = scaled(wanted.change - kept * given.change), noises = &noise_(i, 0),
                              cleans = &clean_(i, 0), changes = &change_(i, 0)](Index j) {
      x[j] += a * x[j] + b * noises[j] + c * cleans[j] + d * changes[j];
    });
  }

  static double product(const Batch<Scalar>& rows, const Scalar* other, Index i) {
    return dot(&rows(i, 0), other, rows.cols());
  }

  double strength_;
  std::vector<std::optional<StepWeights>> weights_;
  int order_ = 1;
  bool stochastic_ = false;
  int step_ = -1;
  double lambda_ = 0;
  double before_ = 0;                     // The lambda over which D last changed, or 0 if it has not.
  std::vector<char> noisy_;               // Whether each sample's steps have renewed its noise.
  Batch<Scalar> clean_, noise_, change_;  // D, x - alpha D, and the last change in D.
};

}  // namespace chardiff::detail
