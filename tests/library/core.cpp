#include "chardiff/core/decompose.hpp"
#include "chardiff/core/moments.hpp"
#include "chardiff/core/noise.hpp"
#include "chardiff/core/sort.hpp"
#include "support/check.hpp"

namespace core_tests {

using namespace chardiff;
using testing::relative_error;

TEMPLATE_TEST_CASE("The sorting network sorts each column as std::sort does, at every length", "", float,
                   double) {
  std::vector<Index> lengths{1000, 1024, 1025, 4099};
  for (Index rows = 1; rows <= 130; ++rows) lengths.push_back(rows);
  for (const Index rows : lengths) {
    Batch<TestType> x = Noise{1}.batch<TestType>(rows, detail::lanes<TestType>);
    x.col(0) = x.col(0).array().round();  // Ties.
    detail::SortedColumns<TestType> columns(rows);
    columns.values() = x;
    columns.sort();
    for (auto column : x.colwise()) std::sort(column.begin(), column.end());
    CAPTURE(rows);
    CHECK((columns.values() == x));
  }
}

TEST_CASE("Outer products and covariances equal their definitions") {
  for (const Index columns : {1, 17, 150}) {
    const Batch<double> a = Noise{1}.batch<double>(601, columns).array() + 3;
    const Batch<double> b = Noise{2}.batch<double>(601, 70);
    CHECK(relative_error(detail::mean_outer_product<double>(a, b), a.transpose().lazyProduct(b) / 601) <
          1e-13);
    const Batch<double> offsets = a.rowwise() - a.colwise().mean();
    const Batch<double> expected = offsets.transpose().lazyProduct(offsets) / 601;
    CHECK(relative_error(detail::covariance_about<double>(a, detail::column_means<double>(a)), expected) <
          1e-13);
    CHECK(relative_error(detail::column_variances<double>(a).matrix().transpose(), expected.diagonal()) <
          1e-13);
  }
}

TEST_CASE("A spectrum rebuilds its matrix, at any scale and rank") {
  for (const Index size : {1, 2, 3, 90}) {
    for (const double scale : {0.0, 1e-120, 1.0, 1e120}) {
      const Batch<double> rows = Noise{1}.batch<double>(size / 2 + 1, size);
      const Eigen::MatrixXd matrix = scale * rows.transpose().lazyProduct(rows);
      const detail::Spectrum<double> spectrum(matrix);
      const Eigen::MatrixXd scaled = spectrum.axes * spectrum.values.asDiagonal();
      CAPTURE(size, scale);
      CHECK((scaled.lazyProduct(spectrum.axes.transpose()) - matrix).norm() <= 1e-13 * matrix.norm());
      CHECK(spectrum.axes.transpose().lazyProduct(spectrum.axes).isIdentity(1e-13));
      CHECK(std::is_sorted(spectrum.values.begin(), spectrum.values.end(), std::greater()));
    }
  }
}

TEST_CASE("Elimination leaves the conditional variances on the diagonal") {
  Batch<double> rows(2, 3);
  rows << 4, 2, 1, 2, 3, 5;
  detail::eliminate(rows, 0);
  CHECK(rows(1, 1) == 3 - 2.0 * 2 / 4);
  CHECK(rows(1, 2) == 5 - 2.0 * 1 / 4);
}

}  // namespace core_tests
