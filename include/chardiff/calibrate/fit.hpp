#pragma once

#include <Eigen/Cholesky>
#include <cstdint>
#include <utility>

#include "chardiff/calibrate/calibration.hpp"
#include "chardiff/calibrate/options.hpp"

namespace chardiff::detail {

/// This rank's share of unit noise in antithetic pairs, whitened if there are enough of them, so that the
/// maps learn less chance.
template <class Scalar>
Batch<Scalar> balanced_noise(Index count, Index dimension, std::uint64_t seed, const Team& team) {
  const Index first = team.first(count);
  Batch<Scalar> z(team.share(count), dimension);
  for_parts(z.rows(), 256, [&](Index from, Index size) {
    const Index pair = (first + from) / 2;
    const Batch<Scalar> pairs =
        Noise{seed, Purpose::calibration}.batch<Scalar>(size / 2 + 1, dimension, pair);
    for (Index i = from; i < from + size; ++i)
      z.row(i) = Scalar((first + i) % 2 == 0 ? 1 : -1) * pairs.row((first + i) / 2 - pair);
  });
  if (count < 4 * dimension || dimension > 1024) return z;
  using Square = Matrix<Wide<Scalar>>;
  const Eigen::LLT<Square> factors(mean_outer_product<Scalar>(z, z, team));
  const Square inverse = factors.matrixU().solve(Square::Identity(dimension, dimension));
  return product(z, PackedMatrix<Scalar>(inverse));
}

/// Runs one batch from the calibration's start, projecting after every step, and keeps the maps.
template <class Scalar>
void fit_maps(Calibration<Scalar>& calibration, const Model<Scalar>& model, const Sketch<Scalar>& sketch,
              Index count, const CalibrateOptions& options) {
  Batch<Scalar> x = balanced_noise<Scalar>(count, model.dimension(), stage_seed(options, 0), options.team);
  // The first coordinate picks the cluster, and even quantiles give each cluster exactly its share.
  for (Index i = 0; calibration.clusters && i < x.rows(); ++i) {
    x(i, 0) = static_cast<Scalar>(Noise::normal((static_cast<double>(options.team.first(count) + i) + 0.5) /
                                                static_cast<double>(count)));
  }
  calibration.start(x);
  const auto observer = [&](const Progress<Scalar>& progress) {
    if (options.reporter) options.reporter("calibrating", (progress.move.step + 1.0) / progress.move.steps);
    return true;
  };
  walk<Scalar>(model, calibration.sampler, std::move(x),
               {.seed = stage_seed(options, 0),
                .first = options.team.first(count),
                .guide = Projection<Scalar>{sketch, &calibration.corrections,
                                            calibration.clusters && !sketch.texture.empty()},
                .observer = observer,
                .team = options.team});
}

}  // namespace chardiff::detail
