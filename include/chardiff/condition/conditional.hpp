#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "chardiff/calibrate/calibrate.hpp"

namespace chardiff {

/// A network that takes a label, an observation or an embedding with each sample. `sample` and `calibrate`
/// take those as a matrix, and hand the network the rows that belong to each batch.
template <class Scalar>
class Conditional {
 public:
  /// Row i of `conditions` belongs to row i of x.
  using Predict =
      std::function<Batch<Scalar>(ConstView<Scalar> x, const Level& level, ConstView<Scalar> conditions)>;

  Conditional(Predict predict, ModelOptions options)
      : predict_(std::move(predict)), options_(std::move(options)) {}

  /// The model whose samples, from the index `first` on, take these rows in turn. It holds a copy of them.
  [[nodiscard]] Model<Scalar> given(ConstView<Scalar> conditions, Index first = 0) const {
    require(conditions.size() > 0, "the conditions need one row for each sample, but they are empty");
    require_finite(conditions, "the conditions");
    ModelOptions options = options_;
    options.conditions = conditions.rows();
    const auto network = [predict = predict_, all = Batch<Scalar>(conditions), first](ConstView<Scalar> x,
                                                                                      const Query& query) {
      std::vector<Index> rows(x.rows());
      for (Index i = 0; i < x.rows(); ++i)
        rows[i] = (query.condition(query.first + i) + all.rows() - first % all.rows()) % all.rows();
      return predict(x, query, detail::gather<Scalar>(all, rows));
    };
    return Model<Scalar>(network, options).with_memory(memory_);
  }

 private:
  Predict predict_;
  ModelOptions options_;
  std::shared_ptr<Memory<Scalar>> memory_ = std::make_shared<Memory<Scalar>>();
};

/// One sample for each row of `conditions`. `run` is a Sampler, a Calibration or an Adaptive solver.
template <class Scalar, class Run>
Result<Scalar> sample(const Conditional<Scalar>& model, const Run& run, Given<ConstView<Scalar>> conditions,
                      SampleOptions<Scalar> options = {}) {
  require(options.count == 0 || options.count == conditions.rows() || conditions.rows() == 1, "count is ",
          options.count, ", but there are ", conditions.rows(),
          " conditions; give one for each sample, or one for all");
  if (options.count == 0 && conditions.rows() > 1) options.count = conditions.rows();
  if (options.count + options.start.rows() + options.from.rows() == 0) options.count = 1;
  return sample(model.given(conditions, options.first), run, options);
}

/// Fits a solver under these conditions, of which some are held out to judge it. It then serves any others.
template <class Scalar>
Calibration<Scalar> calibrate(const Conditional<Scalar>& model, const RunOutline& outline,
                              Given<ConstView<Scalar>> conditions, const CalibrateOptions& options = {}) {
  return calibrate(model.given(conditions), outline, options);
}

}  // namespace chardiff
