#pragma once

#include <string>
#include <utility>
#include <vector>

#include "chardiff/model/model.hpp"
#include "options.hpp"

namespace cli {

/// What a command needs to know of a model's conditions.
struct Conditions {
  /// The arrays that have a row for each sample, and their shapes.
  std::vector<std::pair<std::string, chardiff::Shape>> per_sample;
  bool observed = false;
  chardiff::Index pilot_calls = 0;  ///< In all, not for each sample.

  /// Fails unless each of those arrays has this many rows.
  void require_count(chardiff::Index count) const;
};

#ifdef CHARDIFF_WITH_ONNX
/// An ONNX model with its --input values, under any classifier-free guidance.
chardiff::Model<float> conditioned_network(const std::string& path, chardiff::ModelOptions model,
                                           const ConditionOptions& options, Conditions& conditions);
#endif

/// The model's posterior given --observe.
chardiff::Model<float> observed(const chardiff::Model<float>& model, const ConditionOptions& options,
                                Conditions& conditions);

}  // namespace cli
