#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "chardiff/fit/adjoint.hpp"
#include "chardiff/fit/regress.hpp"

namespace chardiff::detail {

inline Sampler fitted_sampler(FittedTable table, Grid grid) {
  return {Fitted{std::make_shared<const FittedTable>(std::move(table))}, std::move(grid)};
}

/// Adam (Kingma and Ba 2015) on a table's weights, with each block in its own unit.
class Adam {
 public:
  explicit Adam(const std::vector<Block>& blocks) : blocks_(blocks) {}

  void step(std::vector<FittedRow>& rows, std::vector<FittedRow> gradient, double rate) {
    std::vector<double> slopes;
    for (const Block& block : blocks_) {
      for (Index k = 0; k < block.unit.rows(); ++k)
        slopes.push_back(dot(&block.unit(k, 0), block.weights(gradient), block.unit.cols()));
    }
    // A run near a fork has a huge gradient, so every batch counts alike.
    const double length = std::sqrt(dot(slopes.data(), slopes.data(), std::ssize(slopes)));
    if (!(length > 0 && std::isfinite(length))) return;
    means_.resize(slopes.size());
    squares_.resize(slopes.size());
    ++steps_;
    std::size_t at = 0;
    for (const Block& block : blocks_) {
      for (Index k = 0; k < block.unit.rows(); ++k, ++at) {
        // The memories are short, because there are only some dozens of steps.
        means_[at] = std::lerp(slopes[at] / length, means_[at], 0.8);
        squares_[at] = std::lerp(std::pow(slopes[at] / length, 2), squares_[at], 0.95);
        const double move = means_[at] / (1 - std::pow(0.8, steps_)) /
                            std::sqrt(squares_[at] / (1 - std::pow(0.95, steps_)) + 1e-24);
        add_multiple(block.weights(rows), -rate * move, &block.unit(k, 0), block.unit.cols());
      }
    }
  }

 private:
  const std::vector<Block>& blocks_;
  std::vector<double> means_;
  std::vector<double> squares_;
  int steps_ = 0;
};

/// How much refining a number of runs supports.
struct Effort {
  static constexpr int stages = 3;  ///< Held-out runs are consulted after each.
  Index batch;
  int rounds;  ///< In a stage.

  /// Each stage sees each run about once. Twice the passes gained about a tenth.
  explicit Effort(Index runs)
      : batch(std::clamp<Index>(runs / 6, 2, 8)), rounds(static_cast<int>(divide_up(runs, batch))) {}
};

/// Lowers the loss of the samples themselves, where regression saw only each row's square error. Returns the
/// table that did best on the held-out runs, which may be the one that it was given.
template <class Scalar>
FittedTable refine(const Study<Scalar>& study, const Regression& start, const Grid& grid) {
  double start_loss = study.loss(fitted_sampler(start.table, grid), study.held_out);
  const Effort effort(study.fitting.count);
  FittedTable best = start.table;
  FittedTable table = best;
  Adam adam(start.blocks);
  double rate = tuning::rate;
  std::uint32_t round = 0;
  for (int stage = 0, failures = 0; stage < Effort::stages && failures < 2; ++stage) {
    // The mean of a stage's tables has less of the batches' noise than the last of them.
    FittedTable mean = table;
    for (int k = 0; k < effort.rounds; ++k) {
      const Runs runs{
          study.fitting.first + (round * effort.batch + stage) % (study.fitting.count - effort.batch + 1),
          effort.batch};
      const auto frequencies = study.frequencies(++round);
      Adjoint<Scalar> adjoint(study.model, table, grid, study.starts(grid, runs), runs.first);
      const Batch<Scalar> targets = study.long_runs.states(grid.levels.back(), runs);
      Batch<Scalar> on_state(runs.count, targets.cols());
      for_parts(runs.count, 1, [&](Index i, Index /*size*/) {
        study.gap(&adjoint.samples()(i, 0), &targets(i, 0), frequencies, &on_state(i, 0));
      });
      adam.step(table.rows, adjoint.gradient(std::move(on_state)), rate);
      for (const Block& block : start.blocks) {
        for (Index j = 0; j < block.unit.cols(); ++j)
          block.weights(mean.rows)[j] +=
              2.0 / (k + 2) * (block.weights(table.rows)[j] - block.weights(mean.rows)[j]);
      }
    }
    const double loss = study.loss(fitted_sampler(mean, grid), study.held_out);
    if (loss < start_loss) {
      std::tie(best, start_loss) = std::pair(mean, loss);
      rate *= 0.7;
    } else {
      table = best;
      rate /= 3;
      ++failures;
    }
  }
  return best;
}

}  // namespace chardiff::detail
