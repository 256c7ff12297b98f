#include "chardiff/model/wrappers.hpp"
#include "support/gaussian.hpp"

namespace clipping_tests {

using namespace chardiff;
using testing::relative_error;

/// Its estimate of x0 is its input.
Model<double> echo(Index dimension) {
  return {[](ConstView<double> x, const Level&, View<double> out) { out = x; },
          {.shape = {dimension}, .predicts = Prediction::clean}};
}

Batch<double> row(std::vector<double> values) {
  return ConstView<double>(values.data(), 1, static_cast<Index>(values.size()));
}

const Level level{0.6, 0.8, 300};

TEST_CASE("Clipping limits the estimate of x0 and keeps the one from before") {
  const Batch<double> x = row({-3, 0.5, 2.5});
  Estimate<double> estimate;
  clipped(echo(3), {.range = 2}).denoise(x, level, estimate);
  CHECK((estimate.clean == row({-2, 0.5, 2})));
  CHECK((estimate.unclipped == x));
  CHECK(clipped(echo(3)).options().clipped_to == Clipping{});
}

TEST_CASE("Thresholding scales each sample by an interpolated quantile, held between 1 and the range") {
  Batch<double> x(3, 5);
  x << 0, -1, 2, -4, 8, 0.1, -0.2, 0.3, 0.4, 0.5, 0, 10, -20, 30, 40;
  const Batch<double> result = clipped(echo(5), {.range = 20, .quantile = 0.625}).denoise(x, level);
  CHECK(relative_error(result.row(0), row({0, -1. / 3, 2. / 3, -1, 1})) < 1e-15);
  CHECK((result.row(1) == x.row(1)));
  CHECK((result.row(2) == row({0, 0.5, -1, 1, 1})));
  CHECK((clipped(echo(2), {.range = 20, .quantile = 1}).denoise(row({-8, 2}), level) == row({-1, 0.25})));
  CHECK((clipped(echo(1), {.range = 20, .quantile = 0.5}).denoise(row({-8}), level) == row({-1})));
}

TEST_CASE("Bad limits are refused") {
  CHECK_REFUSED(clipped(echo(1), {.range = 0}), "range");
  CHECK_REFUSED(clipped(echo(1), {.range = 0.5, .quantile = 0.9}), "at least 1");
  CHECK_REFUSED(clipped(echo(1), {.quantile = 2}), "quantile");
}

TEST_CASE("A chunked model sees few rows at a time, knows which, and gives the same estimate") {
  std::vector<std::pair<Index, Index>> parts;
  const Model<double> recording(
      [&](ConstView<double> x, const Query& query, View<double> out) {
        parts.emplace_back(query.first, x.rows());
        out = x;
      },
      {.shape = {2}, .predicts = Prediction::clean},
      [](ConstView<double> x, const Query&, ConstView<double> v, View<double> out) {
        out = x.cwiseProduct(v);
      });
  const Batch<double> x = Noise{}.batch<double>(7, 2);
  Estimate<double> estimate;
  chunked(clipped(recording), 3).denoise(x, {level, 10}, estimate);
  CHECK((parts == std::vector<std::pair<Index, Index>>{{10, 3}, {13, 3}, {16, 1}}));
  CHECK((estimate.clean == x.cwiseMax(-1).cwiseMin(1)));
  CHECK((estimate.unclipped == x));
  CHECK((chunked(recording, 3).pullback(x, level, x, x) == x.cwiseProduct(x)));
  CHECK_REFUSED(chunked(recording, 0), "at least one");
}

}  // namespace clipping_tests
