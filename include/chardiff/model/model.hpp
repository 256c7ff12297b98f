#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "chardiff/core/finite.hpp"
#include "chardiff/model/memory.hpp"
#include "chardiff/model/prediction.hpp"
#include "chardiff/schedule/schedule.hpp"

namespace chardiff {

/// What a model is asked: the level, and which samples of the run these are.
struct Query : Level {
  Index first = 0;               ///< The index of the first row, for models with a condition for each sample.
  Index* evaluations = nullptr;  ///< If set, grows by the number of rows that the network is given.
  std::span<const Index> dealt{};  ///< Set by calibration, to hold conditions out. Read it with `condition`.

  Query(const Level& level, Index first_sample = 0, Index* counter = nullptr)
      : Level(level), first(first_sample), evaluations(counter) {}

  /// The same question about other samples.
  Query(const Query& query, Index first_sample, Index* counter = nullptr)
      : Level(query), first(first_sample), evaluations(counter), dealt(query.dealt) {}

  /// For a model that declares `conditions`: this, modulo their number, is the one for a sample of the run.
  [[nodiscard]] Index condition(Index sample) const {
    return dealt.empty() ? sample : dealt[sample % dealt.size()];
  }
};

/// A model's answer. Most models leave `unclipped` and `variance` empty.
template <class Scalar>
struct Estimate {
  Batch<Scalar> clean;      ///< The estimate of x0.
  Batch<Scalar> unclipped;  ///< The same before clipping or thresholding.
  Batch<Scalar> variance;   ///< The raw variance channels of a model that learned them.
};

/// Limits on the estimate of x0.
struct Clipping {
  /// Estimates are held within [-range, range]. With a quantile, the threshold is held within [1, range].
  double range = 1;
  /// If positive, dynamic thresholding (Saharia et al. 2022): each sample is clipped at this quantile of
  /// its magnitudes, then divided by that threshold.
  double quantile = 0;

  bool operator==(const Clipping&) const = default;
};

struct ModelOptions {
  Shape shape{};  ///< Of one sample.
  Prediction predicts = Prediction::noise;
  Schedule schedule = Schedule::discrete();
  /// Names the weights. A calibration made for another id is refused. Without one, a model is known by its
  /// answers to a probe.
  std::string id{};
  /// Names what the model is conditioned on: a class, a prompt, an observation. Empty if unconditional.
  std::string condition{};
  bool integer_time = false;      ///< The model takes only whole timesteps, so grids snap to them.
  bool learned_variance = false;  ///< Each output row is twice as long: the prediction, then the variance.
  std::optional<Clipping> clipped_to{};  ///< Set by `clipped`, for calibrations to record.
  /// How many conditions the samples take in turn, if the model picks them with `Query::condition`.
  /// Calibration then holds some of them out.
  Index conditions = 0;
};

/// A denoiser, made from any callable. Copies share the callable, and a model keeps no state of a run,
/// so several runs may use one at once if the callable allows it.
template <class Scalar>
class Model {
 public:
  using Input = ConstView<Scalar>;
  /// Fills `out.clean`, which already has the size of x.
  using Denoise = std::function<void(Input x, const Query&, Estimate<Scalar>& out)>;
  /// out = v times the Jacobian at x, row by row.
  using Pullback = std::function<void(Input x, const Query&, Input v, View<Scalar> out)>;

  /// `predict` is `(x, level) -> matrix`, or `(x, level, out)` to avoid a copy. Its second parameter may be
  /// a Query. `pullback`, if given, is the vector-Jacobian product of that same prediction.
  template <class Predict>
  Model(Predict predict, ModelOptions options, Pullback pullback = {}) : Model(std::move(options)) {
    denoise_ = [network = std::make_shared<Predict>(std::move(predict)), predicts = options_.predicts,
                wide = options_.learned_variance](Input x, const Query& query, Estimate<Scalar>& out) {
      const Conversion weights = conversion(predicts, query);
      Batch<Scalar> both(wide ? x.rows() : 0, 2 * x.cols());
      View<Scalar> output(wide ? both : out.clean);
      count(x, query);
      if constexpr (std::is_invocable_v<Predict&, Input, const Query&, View<Scalar>>) {
        (*network)(x, query, output);
      } else {
        const Batch<Scalar> result = (*network)(x, query);
        require_size(result, output.rows(), output.cols(), "the model's output");
        output = result;
      }
      require_finite(output, "the model's output", query.first);
      if (wide) {
        out.clean = both.leftCols(x.cols());
        out.variance = both.rightCols(x.cols());
      }
      convert(weights, x, out.clean);
    };
    if (!pullback) return;
    pullback_ = [pullback = std::move(pullback), predicts = options_.predicts](Input x, const Query& query,
                                                                               Input v, View<Scalar> out) {
      count(x, query);
      pullback(x, query, v, out);
      require_finite(out, "the model's Jacobian product", query.first);
      convert(conversion(predicts, query), v, out);
    };
  }

  /// For wrappers: a model from functions that already speak of x0, and that leave the counting of calls to
  /// the models inside them. `options.predicts` only records what the innermost network predicts.
  static Model wrap(ModelOptions options, Denoise denoise, Pullback pullback = {}) {
    Model model(std::move(options));
    model.denoise_ = std::move(denoise);
    model.pullback_ = std::move(pullback);
    return model;
  }

  /// The same for a wrapper around this model, which shares its memory.
  [[nodiscard]] Model wrapped(ModelOptions options, Denoise denoise, Pullback pullback = {}) const {
    return wrap(std::move(options), std::move(denoise), std::move(pullback)).with_memory(memory_);
  }

  [[nodiscard]] const ModelOptions& options() const { return options_; }
  [[nodiscard]] const Schedule& schedule() const { return options_.schedule; }
  [[nodiscard]] Index dimension() const { return dimension_; }
  [[nodiscard]] bool has_pullback() const { return static_cast<bool>(pullback_); }

  [[nodiscard]] Memory<Scalar>& memory() const { return *memory_; }

  /// The same model with another memory, such as a folder.
  [[nodiscard]] Model with_memory(std::shared_ptr<Memory<Scalar>> memory) const {
    require(memory != nullptr, "a model's memory cannot be null");
    Model other = *this;
    other.memory_ = std::move(memory);
    return other;
  }

  /// One model call. Allocates only if `out` has another size.
  void denoise(Input x, const Query& query, Estimate<Scalar>& out) const {
    require_size(x, x.rows(), dimension_, "the model's input");
    out.clean.resize(x.rows(), x.cols());
    denoise_(x, query, out);
  }

  /// One model call: the estimate of x0.
  [[nodiscard]] Batch<Scalar> denoise(Input x, const Query& query) const {
    Estimate<Scalar> estimate;
    denoise(x, query, estimate);
    return std::move(estimate.clean);
  }

  /// One model call: each row of v times the Jacobian of the estimate of x0, given that estimate at x.
  /// Without a product of the model's own this is a finite difference along v, which is the same thing
  /// because a true denoiser's Jacobian is symmetric. Its length is `reach` times sigma.
  [[nodiscard]] Batch<Scalar> pullback(Input x, const Query& query, Input clean, Input v,
                                       double reach = 0.01) const {
    require_size(v, x.rows(), dimension_, "the vector of a Jacobian product");
    require_size(clean, x.rows(), dimension_, "the estimate of x0");
    Batch<Scalar> result(x.rows(), x.cols());
    if (pullback_) {
      pullback_(x, query, v, result);
      return result;
    }
    std::vector<double> steps(x.rows());
    for (Index i = 0; i < x.rows(); ++i) {
      // Longer if rounding x would swallow so short a step.
      const double resolved = 256 * std::numeric_limits<Scalar>::epsilon() * x.row(i).norm();
      const double length = v.row(i).template cast<double>().norm();
      steps[i] = length > 0 ? std::max(reach * query.sigma, std::min(resolved, query.sigma)) / length : 1;
      result.row(i) = x.row(i) + (steps[i] * v.row(i).template cast<double>()).template cast<Scalar>();
    }
    result = denoise(result, query) - clean;
    for (Index i = 0; i < x.rows(); ++i) result.row(i) *= static_cast<Scalar>(1 / steps[i]);
    return result;
  }

 private:
  explicit Model(ModelOptions options)
      : options_(std::move(options)), dimension_(options_.shape.dimension()) {}

  static void count(Input x, const Query& query) {
    if (query.evaluations != nullptr) *query.evaluations += x.rows();
  }

  static void convert(const Conversion& weights, Input x, View<Scalar> output) {
    if (weights.state == 0 && weights.output == 1) return;
    output = static_cast<Scalar>(weights.state) * x + static_cast<Scalar>(weights.output) * output;
  }

  ModelOptions options_;
  Index dimension_;
  Denoise denoise_;
  Pullback pullback_;
  std::shared_ptr<Memory<Scalar>> memory_ = std::make_shared<Memory<Scalar>>();
};

}  // namespace chardiff
