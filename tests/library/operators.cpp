#include "chardiff/condition/blur.hpp"
#include "chardiff/condition/observation.hpp"
#include "support/check.hpp"

namespace operators {

using namespace chardiff;
using testing::relative_error;

Batch<double> counting(Index size) {
  return Eigen::RowVectorXd::LinSpaced(size, 0, static_cast<double>(size - 1));
}

TEST_CASE("Every operator's adjoint is its transpose") {
  const Shape shape{2, 4, 6};
  const auto check = [](const LinearOperator<double> auto& map) {
    CAPTURE(map.name());
    const Batch<double> columns = map.apply(Batch<double>(Batch<double>::Identity(48, 48)));
    const Batch<double> units = Batch<double>::Identity(map.measurements(), map.measurements());
    CHECK(relative_error(map.adjoint(units), columns.transpose()) < 1e-14);
    CHECK_REFUSED(map.apply(counting(5)), "has shape (1, 5), expected (1, 48)");
    CHECK_REFUSED(map.adjoint(counting(5)), text("has shape (1, 5), expected (1, ", map.measurements(), ")"));
  };
  check(Dense<double>(Noise{}.batch<double>(7, 48)));
  check(Mask<double>(shape, Batch<double>((Noise{}.batch<double>(4, 6).array() > 0).cast<double>())));
  check(Downsample<double>(shape, 2));
  check(fft::Blur<double>(shape, Noise{}.batch<double>(2, 3)));
}

TEST_CASE("Operators measure what they say") {
  CHECK(Dense<double>(Batch<double>{{1, 2, 3}, {0, -1, 0}}).apply(counting(3)) == Batch<double>{{8, -1}});
  CHECK(Mask<double>({2, 1, 3}, Batch<double>{{1, 0, 1}}).apply(counting(6)) == Batch<double>{{0, 2, 3, 5}});
  CHECK(Downsample<double>({2, 2, 4}, 2).apply(counting(16)) == Batch<double>{{2.5, 4.5, 10.5, 12.5}});
  CHECK(Downsample<double>({2, 4}, 2).apply(counting(8)) == Batch<double>{{0.5, 2.5, 4.5, 6.5}});
}

TEST_CASE("A blur turns a point into its kernel, within its channel and around the edge") {
  Batch<double> point = Batch<double>::Zero(1, 24);
  point(0, 12 + 4) = 1;
  const fft::Blur<double> blur({2, 3, 4}, Batch<double>{{1, 2, 3}, {4, 5, 6}});
  Batch<double> expected = Batch<double>::Zero(1, 24);
  expected.middleCols(12, 8) << 2, 3, 0, 1, 5, 6, 0, 4;
  CHECK(relative_error(blur.apply(point), expected) < 1e-14);

  const Batch<double> bell = fft::Blur<double>::gaussian({1, 24}, 1.5).apply(point);
  CHECK(std::abs(bell.sum() - 1) < 1e-12);
  CHECK(std::abs((bell.array() * (counting(24).array() - 16).square()).sum() - 2.25) < 1e-3);
}

TEST_CASE("Operators and observations that do not fit are refused with both shapes") {
  const Batch<double> square = Batch<double>::Ones(5, 5);
  CHECK_REFUSED(Mask<double>({1, 4, 4}, square), "(5, 5), but the samples have shape (1, 4, 4)");
  CHECK_REFUSED(Mask<double>({3}, counting(3)), "only 0 and 1, but its entry 2 is 2");
  CHECK_REFUSED(Mask<double>({1}, counting(1)), "keeps nothing");
  CHECK_REFUSED(Downsample<double>({1, 4, 6}, 4), "(1, 4, 6) cannot be downsampled by 4");
  CHECK_REFUSED(Downsample<double>({1, 4, 6}, 0), "cannot be downsampled by 0");
  CHECK_REFUSED(Downsample<double>({8}, 2), "needs images or signals");
  CHECK_REFUSED(fft::Blur<double>({1, 4, 4}, square),
                "(5, 5), which does not fit samples of shape (1, 4, 4)");
  CHECK_REFUSED(fft::Blur<double>::gaussian({1, 4, 4}, 0), "must be positive");

  const Dense<double> map(square);
  CHECK_REFUSED(Observation<double>(map, counting(4), 0),
                "has shape (1, 4), but the operator has shape (5, 5)");
  CHECK_REFUSED(Observation<double>(map, counting(5), -1), "not negative");
  CHECK_REFUSED(Observation<double>(map, Batch<double>(counting(5) * NAN), 0), "not finite");
  CHECK_REFUSED(Observation<double>(Dense<double>(Batch<double>(0 * square)), counting(5), 0),
                "operator is zero");
  CHECK_REFUSED(Observation<double>(map, Batch<double>::Identity(5, 5).eval(), 0).residual(square, 2),
                "(5, 5), but the run needs one row for all samples, or at least (7, 5)");
}

}  // namespace operators
