#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "chardiff/core/team.hpp"
#include "chardiff/model/model.hpp"

namespace chardiff {

struct Sampler;

/// Something that moves the state after each step. In your own loop,
/// call `observe` after the step's first model call and `apply` after the solver's update.
template <class Scalar>
class Guide {
 public:
  Guide() = default;
  Guide(const Guide&) = delete;
  Guide& operator=(const Guide&) = delete;
  virtual ~Guide() = default;

  /// Sees the first state, before any model call, and may move it.
  virtual void begin(View<Scalar> /*x*/) {}

  /// Sees the x at which the model was called, at `move.from`, and the model's estimate of x0.
  virtual void observe(ConstView<Scalar> /*x*/, ConstView<Scalar> /*clean*/, const Move& /*move*/) {}

  /// Moves x, which is now at `move.to`.
  virtual void apply(View<Scalar> x, const Move& move) = 0;
};

/// What a guide may know of the batch that it will guide.
template <class Scalar>
struct Setting {
  Model<Scalar> model;
  Index count = 0;  ///< Samples in the batch, over all ranks.
  std::uint64_t seed = 0;
  Index first = 0;               ///< The index of this rank's first row.
  Index* evaluations = nullptr;  ///< Counts the guide's model calls.
  Team team{};
  /// The run's, if it is the library's. It is read only while the guide is made. Without it, a guide must
  /// infer what each step did.
  const Sampler* sampler = nullptr;
};

/// A guide's settings: starts the guide for one batch, or refuses it.
template <class Scalar>
using GuideMaker = std::function<std::unique_ptr<Guide<Scalar>>(const Setting<Scalar>&)>;

}  // namespace chardiff
