#pragma once

#include <optional>

#include "chardiff/io/diffusers.hpp"
#include "chardiff/model/model.hpp"
#include "chardiff/solver/solver.hpp"
#include "condition.hpp"
#include "options.hpp"

namespace cli {

struct LoadedModel {
  chardiff::Model<float> model;
  /// The file given with --config, if any.
  std::optional<chardiff::io::SchedulerConfig> config;
  Conditions conditions{};
};

/// What a calibration `recorded` of the model stands in for a config, unless --config is given.
LoadedModel load_model(const ModelOptions& options, const chardiff::ModelOptions* recorded = nullptr);

/// The solver and the grid that the options ask for, with the defaults filled in.
chardiff::Sampler make_sampler(const LoadedModel& loaded, const RunOptions& options);

}  // namespace cli
