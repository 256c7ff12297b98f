#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "chardiff/band/gates.hpp"

namespace chardiff::detail {

/// What the rows of the fitted solver weigh, for each sample of a batch: as pixels for the gates, and as
/// coefficients for the bands.
template <class Scalar>
class Terms {
 public:
  /// The coefficients of each term, and room for one more line.
  using Lines = std::array<const Scalar*, Term::most + 1>;

  Terms(const Bands<Scalar>& bands, std::span<const Term> terms, Index samples)
      : bands_(&bands), terms_(terms), steps_(samples) {
    for (const Term& term : terms) depth(term.signal) = std::max<Index>(depth(term.signal), term.age);
    lines_.setZero(samples * each(), bands.dimension());
  }

  [[nodiscard]] Index count() const { return std::ssize(terms_); }

  [[nodiscard]] GateInputs<Scalar> pixels(Index i) const { return {line(i, 0), line(i, 1), line(i, 2)}; }

  [[nodiscard]] Lines coefficients(Index i) const {
    Lines all{};
    for (Index k = 0; k < count(); ++k)
      all[k] = terms_[k].signal == Signal::mean ? bands_->mean() : line(i, terms_[k]);
    return all;
  }

  /// Takes the unit noise that a sample starts from.
  void begin(Index i, const Scalar* unit, TransformRoom<Scalar>& room) {
    std::copy_n(unit, lines_.cols(), line(i, 1));
    bands_->project(unit, line(i, Term{Signal::noise}), room);
  }

  /// Takes the model's estimate of x0 at x, at the start of a move.
  void absorb(Index i, const Scalar* x, const Scalar* estimate, const Move& move,
              TransformRoom<Scalar>& room) {
    const auto alpha = static_cast<Scalar>(move.from.alpha);
    const auto inverse = static_cast<Scalar>(1 / move.from.sigma);
    const Scalar changed = move.step > 0 ? 1 : 0;
    steps_[i] = move.step;
    for_each_value([=, d = line(i, 0), e = line(i, 1), c = line(i, 2)](Index j) {
      e[j] = (x[j] - alpha * estimate[j]) * inverse;
      c[j] = changed * (estimate[j] - d[j]);
      d[j] = estimate[j];
    });
    for (const Signal signal : {Signal::noise, Signal::estimate}) {
      const Scalar centred = signal == Signal::estimate ? 1 : 0;
      bands_->project(line(i, signal == Signal::estimate ? 0 : 1), room.spare(), room);
      for_each_value([=, now = room.spare(), mean = bands_->mean(), value = line(i, Term{signal}),
                      change = line(i, Term{signal, 1})](Index j) {
        const Scalar latest = now[j] - centred * mean[j];
        change[j] = changed * (latest - value[j]);
        value[j] = latest;
      });
    }
  }

  /// Of the latest estimate, in units of each channel's spread.
  [[nodiscard]] Signs signs(Index i) const {
    const auto all = signs_of<Eigen::Array<double, 1, 1>>(i, [](const auto& values) { return values.sum(); });
    return {all[0][0], all[1][0], all[2][0], all[3][0], all[4][0]};
  }

  /// The same for each pixel apart, in a tile of vectors.
  template <Index Pixels>
  [[nodiscard]] auto signs_by_pixel(Index i) const {
    return signs_of<Eigen::Array<Scalar, Pixels, 1>, Pixels>(i, [](const auto& values) { return values; });
  }

  /// out = DDIM's state at a level.
  void plain(Index i, const Level& to, Scalar* out) const {
    for_each_value([out, alpha = static_cast<Scalar>(to.alpha), sigma = static_cast<Scalar>(to.sigma),
                    d = line(i, 0), e = line(i, 1)](Index j) { out[j] = alpha * d[j] + sigma * e[j]; });
  }

  /// out += the terms under these weights for each band.
  void add_banded(Index i, const std::vector<double>& weights, Scalar* out,
                  TransformRoom<Scalar>& room) const {
    const Lines lines = coefficients(i);
    bands_->for_stretches([&, sums = room.spare(), terms = count()](Index band, Index first, Index size) {
      std::array<Scalar, Term::most> w;
      std::copy_n(&weights[band * terms], terms, w.begin());
      Index j = first;
      for (; j + lanes<Scalar> <= first + size; j += lanes<Scalar>) {
        Pack<Scalar> sum(Scalar(0));
        for (Index k = 0; k < terms; ++k) sum = xsimd::fma(Pack<Scalar>(w[k]), load(lines[k] + j), sum);
        store(sums + j, sum);
      }
      for (; j < first + size; ++j) {
        Scalar sum = 0;
        for (Index k = 0; k < terms; ++k) sum += w[k] * lines[k][j];
        sums[j] = sum;
      }
    });
    bands_->lift(room.spare(), out, room);
  }

  /// out = the state that a row makes at a level, with its `tied` weights or its own.
  void combine(Index i, const FittedRow& row, const Level& to, Scalar* out, TransformRoom<Scalar>& room,
               bool tied = false) const {
    plain(i, to, out);
    if (!tied) add_gated(row.gates, bands_->layout(), pixels(i), out);
    add_banded(i, tied ? row.tied : row.weights, out, room);
  }

 private:
  /// `add(values)` is what a channel's values add to a `Total`. The floors keep a value that is all but
  /// constant from seeming to change by a large factor.
  template <class Total, int Pixels = Eigen::Dynamic, class Add>
  [[nodiscard]] std::array<Total, 5> signs_of(Index i, const Add& add) const {
    const BandLayout& layout = bands_->layout();
    const Index size = layout.volume.pixels();
    std::array<Total, 5> sums;
    sums.fill(Total::Zero());
    for (Index c = 0; c < layout.volume.channels; ++c) {
      const auto values = [&](Index at) {
        return Eigen::Map<const Eigen::Array<Scalar, Pixels, 1>>(line(i, at) + c * size, size);
      };
      const auto inverse = static_cast<Scalar>(1 / layout.spreads[c]);
      const auto u = (values(0) - static_cast<Scalar>(layout.centres[c])) * inverse;
      sums[0] += add(u);
      sums[1] += add(u.square());
      sums[2] += add(u.square().square());
      sums[3] += add((values(2) * inverse).square());
      sums[4] += add(values(1).square());
    }
    const Index each = lines_.cols() / sums[0].size();
    for (Total& sum : sums) sum /= static_cast<Total::Scalar>(each);
    const auto floored = [&](int k, double floor) -> Total {
      return (sums[k] + static_cast<Total::Scalar>(floor)).log();
    };
    const Total energy = floored(1, 0.01);
    return {sums[0], energy, floored(2, 1e-4) - 2 * energy, floored(3, 1e-4), floored(4, 0.01)};
  }

  auto& depth(this auto& self, Signal signal) { return self.depths_[static_cast<int>(signal)]; }

  /// A sample has three lines of pixels. Then each signal has its value, and a ring of its changes.
  [[nodiscard]] Index each() const { return 5 + depth(Signal::noise) + depth(Signal::estimate); }

  auto* line(this auto& self, Index i, Index at) { return &self.lines_(i * self.each() + at, 0); }

  auto* line(this auto& self, Index i, Term term) {
    const Index value = term.signal == Signal::noise ? 3 : 4 + self.depth(Signal::noise);
    const Index ring = self.depth(term.signal);
    return self.line(i, term.age == 0 ? value : value + 1 + (self.steps_[i] + ring + 1 - term.age) % ring);
  }

  template <class Work>
  void for_each_value(const Work& work) const {
    for_values(lines_.cols(), 1, [&](Index first, Index size) {
      for_lanes(size, [work, first](Index j) { work(first + j); });
    });
  }

  const Bands<Scalar>* bands_;
  std::span<const Term> terms_;
  std::array<Index, 3> depths_{1, 1, 1};
  std::vector<int> steps_;  // The latest that each sample has absorbed.
  Batch<Scalar> lines_;
};

}  // namespace chardiff::detail
