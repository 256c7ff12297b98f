#pragma once

#include <Eigen/Cholesky>
#include <cstdint>
#include <utility>

#include "chardiff/calibrate/calibration.hpp"
#include "chardiff/calibrate/references.hpp"

namespace chardiff::detail {

/// Unit noise in antithetic pairs, whitened if there are enough of them, so that the maps learn less chance.
template <class Scalar>
Batch<Scalar> balanced_noise(Index count, Index dimension, std::uint64_t seed) {
  Batch<Scalar> z(count, dimension);
  for_parts(count, 256, [&](Index from, Index size) {
    const Batch<Scalar> pairs =
        Noise{seed, Purpose::calibration}.batch<Scalar>(divide_up(size, 2), dimension, from / 2);
    for (Index i = 0; i < size; ++i) z.row(from + i) = Scalar(i % 2 == 0 ? 1 : -1) * pairs.row(i / 2);
  });
  if (count < 4 * dimension || dimension > 1024) return z;
  using Square = Matrix<Wide<Scalar>>;
  const Eigen::LLT<Square> factors(mean_outer_product<Scalar>(z, z));
  const Square inverse = factors.matrixU().solve(Square::Identity(dimension, dimension));
  return product(z, PackedMatrix<Scalar>(inverse));
}

/// Runs one batch from the calibration's start, projecting onto the sketch after every step, and keeps the
/// maps.
template <class Scalar>
Calibration<Scalar> with_maps(Calibration<Scalar> calibration, References<Scalar>& references) {
  const Index count = references.batch;
  const std::uint64_t seed = stage_seed(references.options, Stage::maps);
  references.meter.begin("maps", count * std::ssize(Plan(calibration.sampler, Prediction::clean).calls()));
  Batch<Scalar> x = balanced_noise<Scalar>(count, references.model.dimension(), seed);
  // The first coordinate picks the cluster, and even quantiles give each cluster exactly its share.
  for (Index i = 0; calibration.clusters && i < count; ++i)
    x(i, 0) = static_cast<Scalar>(Noise::normal((static_cast<double>(i) + 0.5) / static_cast<double>(count)));
  calibration.start(x);
  calibration.corrections.clear();
  calibration.model.mixed.clear();  // Maps pull towards the mix that they were fitted to.
  walk<Scalar>(references.model, calibration.sampler, std::move(x),
               {.seed = seed, .guide = Projection<Scalar>{*references.sketch, &calibration.corrections, [&] {
                                                            references.meter.tick();
                                                          }}});
  return calibration;
}

}  // namespace chardiff::detail
