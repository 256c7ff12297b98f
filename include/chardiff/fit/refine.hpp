#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "chardiff/fit/adjoint.hpp"
#include "chardiff/fit/regress.hpp"

namespace chardiff::detail {

/// Adam (Kingma and Ba 2015) on a table's weights, with each block in its own unit.
class Adam {
 public:
  explicit Adam(const std::vector<Block>& blocks) : blocks_(blocks) {}

  void step(std::vector<FittedRow>& rows, const std::vector<FittedRow>& gradient, double rate) {
    std::vector<double> slopes;
    for (const Block& block : blocks_) {
      for (Index k = 0; k < block.unit.rows(); ++k) {
        double& slope = slopes.emplace_back();
        block.each(gradient,
                   [&](const double* own) { slope += dot(&block.unit(k, 0), own, block.unit.cols()); });
      }
    }
    // A run near a fork has a huge gradient, so every batch counts alike.
    const double length = std::sqrt(dot(slopes.data(), slopes.data(), std::ssize(slopes)));
    if (length == 0 || !std::isfinite(length)) return;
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
        block.each(rows, [&](double* own) {
          add_multiple(own, -rate * move, &block.unit(k, 0), block.unit.cols());
        });
      }
    }
  }

 private:
  const std::vector<Block>& blocks_;
  std::vector<double> means_;
  std::vector<double> squares_;
  int steps_ = 0;
};

/// The gradient of the loss in a table's weights, summed over some runs.
template <class Scalar>
std::vector<FittedRow> loss_gradient(const Study<Scalar>& study, const FittedTable& table, const Grid& grid,
                                     Runs runs, std::uint32_t round) {
  const auto frequencies = study.frequencies(round);
  std::vector<FittedRow> total;
  for_tiles(runs.count, Adjoint<Scalar>::most_runs(study.bands.dimension(), grid.steps()),
            [&](Index from, Index count) {
              const Runs some{runs.first + from, count};
              Adjoint<Scalar> adjoint(study.model, table, grid,
                                      study.long_runs.starts(grid, study.part_way, some), some.first);
              const Batch<Scalar> targets = study.long_runs.states(grid.levels.back(), some);
              Batch<Scalar> on_state(count, targets.cols());
              for_parts(count, 1, [&](Index i, Index /*size*/) {
                study.loss(&adjoint.samples()(i, 0), &targets(i, 0), frequencies, &on_state(i, 0));
              });
              const std::vector<FittedRow> means = adjoint.gradient(std::move(on_state));
              total.resize(means.size());
              const auto add = [count](std::vector<double>& sums, const std::vector<double>& values) {
                sums.resize(values.size());
                add_multiple(sums.data(), static_cast<double>(count), values.data(), std::ssize(values));
              };
              for (std::size_t row = 0; row < means.size(); ++row) {
                add(total[row].weights, means[row].weights);
                add(total[row].gates.weights, means[row].gates.weights);
              }
            });
  return total;
}

/// How many times refinement goes through its runs.
inline constexpr int refining_passes = 2;

/// Lowers the loss of the samples themselves, where regression saw only each row's square error. The few runs
/// sit out, if there are others, and say whether the result is better than the table that was given.
template <class Scalar>
FittedTable refine(const Study<Scalar>& study, const Regression& start, const Grid& grid) {
  const Index first = std::min(study.few.count, study.runs.count / 4);
  const Index count = study.runs.count - first;
  const Index batch = std::clamp<Index>(count / 6, 2, 8);
  const Index rounds = divide_up(refining_passes * count, batch);
  FittedTable table = start.table;
  Adam adam(start.blocks);
  for (Index round = 0; round < rounds; ++round) {
    const Runs runs{first + round * batch % (count - batch + 1), batch};
    // The rate falls to nothing, so that the last table has little of the batches' noise.
    adam.step(table.rows, loss_gradient(study, table, grid, runs, round + 1),
              tuning::rate * (1 - static_cast<double>(round) / static_cast<double>(rounds)));
  }
  const double after = fit_rows(study, table, grid, study.few, table.has_start(), false, [](auto...) {});
  return after < start.loss ? table : start.table;
}

}  // namespace chardiff::detail
