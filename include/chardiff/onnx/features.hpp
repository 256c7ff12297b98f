#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "chardiff/onnx/network.hpp"

namespace chardiff::onnx {

/// A feature network's output for each sample, such as a judge's for a Frechet distance.
template <class Scalar>
Batch<Scalar> features(const Network& network, ConstView<Scalar> x, const Shape& shape) {
  require(network.inputs().size() == 1 && !network.inputs()[0].axes.empty(),
          "a feature network takes one batch as its input");
  require_size(x, x.rows(), shape.dimension(), "the batch");
  const Port& port = network.inputs()[0];
  const auto run = [&](Index first, Index size) {
    std::vector<std::int64_t> axes{std::max<Index>(size, port.axes[0])};
    axes.insert(axes.end(), shape.begin(), shape.end());
    const ConstView<Scalar> part = x.slice(first, size);
    std::vector<Ort::Value> feeds;
    feeds.push_back(
        Network::tensor(port, axes, [&](Index i) { return i < part.size() ? part.data()[i] : 0; }));
    const Batch<Scalar> result = network.run<Scalar>(feeds);
    require_size(result, axes[0], result.cols(), "the features");
    return Batch<Scalar>(result.topRows(size));
  };
  Batch<Scalar> all(x.rows(), x.rows() > 0 ? run(0, 1).cols() : 0);
  network.for_chunks(port, x.rows(), x.cols(), [&](Index first, Index size) {
    const Batch<Scalar> part = run(first, size);
    require_size(part, size, all.cols(), "the features");
    all.middleRows(first, size) = part;
  });
  return all;
}

}  // namespace chardiff::onnx
