#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "chardiff/band/run.hpp"
#include "chardiff/fit/study.hpp"
#include "chardiff/fit/sums.hpp"

namespace chardiff::detail {

/// The gradient of a loss on a fitted run's samples, in the weights of its table. Going back through a model
/// call is the paper's A + J B: A is the part that does not pass through the model, and J B is one Jacobian
/// product, the model's own or a finite difference. So it costs two short runs, and needs no autograd.
template <class Scalar>
class Adjoint {
 public:
  /// The most runs to take at once, for under a gigabyte. Each holds some 15 values for each step and pixel.
  static Index most_runs(Index dimension, int steps) {
    return std::max<Index>(1, 200'000'000 / (15 * (steps + 1) * dimension));
  }

  /// Makes the runs, and keeps what each row weighed.
  Adjoint(const Model<Scalar>& model, const FittedTable& table, const Grid& grid, ConstView<Scalar> noise,
          Index first)
      : model_(model),
        table_(table),
        grid_(grid),
        bands_(table.bands->in<Scalar>()),
        first_(first),
        rooms_(noise.rows(), noise.cols()),
        terms_{{bands_, table.terms, noise.rows()}},
        states_{noise} {
    rooms_.each(rows(), [&](Index i, auto& room) { terms_[0].begin(i, &states_[0](i, 0), room); });
    TableRun<Scalar> run(table, rows());
    if (table.has_start()) {
      run.start(states_[0]);
    } else {
      states_[0] *= static_cast<Scalar>(grid.start_scale);
    }
    for (int step = 0; step < grid.steps(); ++step) {
      Batch<Scalar> x = states_.back();
      estimates_.push_back(model.denoise(x, {grid.levels[step], first}));
      run.step(x, estimates_.back().data(), grid.move(step));
      terms_.push_back(run.terms());
      states_.push_back(std::move(x));
    }
  }

  [[nodiscard]] const Batch<Scalar>& samples() const { return states_.back(); }

  /// Given the loss's gradient in each sample, its gradient in each weight, laid out as the table's rows.
  std::vector<FittedRow> gradient(Batch<Scalar> on_state) {
    std::vector<FittedRow> result = table_.rows;
    const Index terms = std::ssize(table_.terms);
    owed_pixels_.setZero(rows(), on_state.cols());
    owed_bands_.assign(2 * grid_.steps(), owed_pixels_);
    for (int row = grid_.steps(); row >= (table_.has_start() ? 0 : 1); --row) {
      const Index banded = bands_.count() * terms;
      const bool through_model = row > (table_.has_start() ? 0 : 1);
      Batch<double> each = Batch<double>::Zero(rows(), banded + Gates::features);
      Batch<Scalar> on_estimate(rows(), on_state.cols());
      rooms_.each(rows(), [&](Index i, TransformRoom<Scalar>& room) {
        std::vector<Scalar> coefficients(on_state.cols());
        bands_.project(&on_state(i, 0), coefficients.data(), room);
        const auto lines = terms_[row].coefficients(i);
        add_band_products<Scalar>(bands_, std::span(lines).first(terms), coefficients.data(), &each(i, 0),
                                  terms);
        if (row > 0) add_gate_products(row, i, &on_state(i, 0), &each(i, banded));
        if (through_model) step_back(row, i, coefficients.data(), &on_state(i, 0), &on_estimate(i, 0), room);
      });
      const Row means = column_means<double>(each);
      std::copy_n(means.data(), banded, result[row].weights.begin());
      std::copy_n(means.data() + banded, result[row].gates.weights.size(), result[row].gates.weights.begin());
      if (!through_model) break;
      // Each coordinate moves by 3% of the noise, which a network in half precision still resolves.
      on_state += model_.pullback(states_[row - 1], {grid_.levels[row - 1], first_}, estimates_[row - 1],
                                  on_estimate, 0.03 * std::sqrt(on_state.cols()));
    }
    return result;
  }

 private:
  [[nodiscard]] Index rows() const { return states_[0].rows(); }

  void add_gate_products(int row, Index i, const Scalar* on_state, double* totals) const {
    for_gate_features(table_.rows[row].gates, bands_.layout(), terms_[row].pixels(i),
                      [&](const Scratch<Scalar>& features, Index first, Index size) {
                        for (Index k = 0; k < Gates::features; ++k)
                          totals[k] += dot(features.at(k), on_state + first, size);
                      });
  }

  /// Takes the gradient in the state that a row made, as pixels and as coefficients. Leaves in its place A,
  /// the direct gradient in the state before, and writes B, the gradient in the estimate there.
  void step_back(int row, Index i, const Scalar* coefficients, Scalar* on_state, Scalar* on_estimate,
                 TransformRoom<Scalar>& room) {
    const FittedRow& weights = table_.rows[row];
    const Move move = grid_.move(row - 1);
    // A change is 0, whatever the estimates, until there are two of them.
    const Scalar changes = row > 1 ? 1 : 0;
    using Values = Pack<Scalar>;
    for_channels<Scalar>(weights.gates, bands_.layout(), [&](const auto& kernel, Index first, Index size) {
      for_packs(terms_[row].pixels(i), std::array{on_state, on_estimate, &owed_pixels_(i, 0)}, first, size,
                [&](const auto& in, auto& out) {
                  typename GateKernel<Scalar>::All slopes;
                  const auto all = kernel.template gates<true>(in, &slopes);
                  const Values on_change =
                      Values(changes) * out[0] *
                      (kernel.weighed(all, 2) + kernel.template total<Gates::degrees>(slopes, in));
                  out[1] =
                      out[2] + on_change +
                      out[0] * (Values(move.to.alpha) + kernel.template total<0, Gates::degrees>(slopes, in));
                  out[2] = -on_change;
                  out[0] *= Values(move.to.sigma) + kernel.carriers(in)[0] * kernel.weighed(all, 1);
                });
    });
    const auto owed = [&](Signal signal, int step) {
      return &owed_bands_[2 * step + (signal == Signal::noise ? 0 : 1)](i, 0);
    };
    bands_.for_stretches([&](Index band, Index first, Index size) {
      const double* weight = &weights.weights[band * table_.terms.size()];
      for (const Term& term : table_.terms) {
        term.for_values(move.step, [&, w = *weight++](int step, int sign) {
          if (term.signal != Signal::mean)
            add_multiple(owed(term.signal, step) + first, sign * w, coefficients + first, size);
        });
      }
    });
    bands_.lift(owed(Signal::noise, move.step), on_state, room);
    bands_.lift(owed(Signal::estimate, move.step), on_estimate, room);
    // So far `on_state` is the gradient in the noise, which is (x - alpha estimate) / sigma.
    const Index size = bands_.dimension();
    add_multiple(on_estimate, -move.from.alpha / move.from.sigma, on_state, size);
    Line<Scalar>(on_state, size) *= static_cast<Scalar>(1 / move.from.sigma);
  }

  const Model<Scalar>& model_;
  const FittedTable& table_;
  const Grid& grid_;
  const Bands<Scalar>& bands_;
  Index first_;
  Rooms<Scalar> rooms_;
  std::vector<Terms<Scalar>> terms_;  // For each row.
  std::vector<Batch<Scalar>> states_;
  std::vector<Batch<Scalar>> estimates_;
  // Gradients from the later rows that weighed them: in the latest estimate's pixels, and in each step's
  // signals.
  Batch<Scalar> owed_pixels_;
  std::vector<Batch<Scalar>> owed_bands_;
};

}  // namespace chardiff::detail
