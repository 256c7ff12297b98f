#pragma once

#include <algorithm>
#include <vector>

#include "chardiff/model/model.hpp"

namespace chardiff {

/// The model with its estimate of x0 clipped or thresholded.
template <class Scalar>
Model<Scalar> clipped(const Model<Scalar>& model, Clipping clipping = {}) {
  require(clipping.quantile >= 0 && clipping.quantile <= 1,
          "the thresholding quantile must be in [0, 1], got ", clipping.quantile);
  require(clipping.quantile > 0 ? clipping.range >= 1 : clipping.range > 0,
          "the clipping range must be positive, and at least 1 for thresholding, got ", clipping.range);
  ModelOptions options = model.options();
  options.clipped_to = clipping;
  return model.wrapped(options, [=](ConstView<Scalar> x, const Query& query, Estimate<Scalar>& out) {
    model.denoise(x, query, out);
    out.unclipped = out.clean;
    const auto range = static_cast<Scalar>(clipping.range);
    if (clipping.quantile == 0) {
      out.clean = out.clean.cwiseMax(-range).cwiseMin(range);
      return;
    }
    const double position = clipping.quantile * static_cast<double>(x.cols() - 1);
    const auto rank = static_cast<Index>(position);
    detail::for_parts(x.rows(), 1, [&](Index row, Index /*size*/) {
      Eigen::Array<Scalar, 1, Eigen::Dynamic> sizes = out.clean.row(row).array().abs();
      std::nth_element(sizes.begin(), sizes.begin() + rank, sizes.end());
      const Scalar next = sizes.tail(std::max<Index>(1, x.cols() - rank - 1)).minCoeff();
      const Scalar limit = std::clamp<Scalar>(
          std::lerp(sizes[rank], next, static_cast<Scalar>(position - std::floor(position))), 1, range);
      out.clean.row(row) = out.clean.row(row).cwiseMax(-limit).cwiseMin(limit) / limit;
    });
  });
}

/// The model, given at most `rows` samples at a time, for batches that it cannot hold at once.
template <class Scalar>
Model<Scalar> chunked(const Model<Scalar>& model, Index rows) {
  require(rows >= 1, "a chunk needs at least one sample, got ", rows);
  using Input = ConstView<Scalar>;
  const auto denoise = [=](Input x, const Query& query, Estimate<Scalar>& out) {
    if (x.rows() <= rows) return model.denoise(x, query, out);
    Estimate<Scalar> part;
    detail::for_tiles(x.rows(), rows, [&](Index first, Index size) {
      model.denoise(x.slice(first, size), {query, query.first + first, query.evaluations}, part);
      for (auto field :
           {&Estimate<Scalar>::clean, &Estimate<Scalar>::unclipped, &Estimate<Scalar>::variance}) {
        if ((part.*field).size() == 0) continue;
        (out.*field).resize(x.rows(), x.cols());
        (out.*field).middleRows(first, size) = part.*field;
      }
    });
  };
  if (!model.has_pullback()) return model.wrapped(model.options(), denoise);
  return model.wrapped(model.options(), denoise, [=](Input x, const Query& query, Input v, View<Scalar> out) {
    detail::for_tiles(x.rows(), rows, [&](Index first, Index size) {
      // A model with its own product does not read the estimate, so x stands in for it.
      const Input part = x.slice(first, size);
      out.slice(first, size) =
          model.pullback(part, {query, query.first + first, query.evaluations}, part, v.slice(first, size));
    });
  });
}

}  // namespace chardiff
