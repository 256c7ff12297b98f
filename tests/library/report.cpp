#include "chardiff/io/report.hpp"

#include "chardiff/calibrate/calibrate.hpp"
#include "support/fields.hpp"
#include "support/quality.hpp"

namespace report_tests {

using namespace chardiff;

/// The mean row of the pixels that have a colour.
double height_of(io::Picture& picture, const io::Picture::Colour& colour, Index above) {
  double total = 0;
  double count = 0;
  for (Index k = 0; k < above * picture.width(); ++k) {
    const Index y = k / picture.width();
    if (picture.at(k % picture.width(), y) != colour) continue;
    total += static_cast<double>(y);
    ++count;
  }
  return total / count;
}

TEST_CASE("A report's samples come from one noise, and its chart has the check's errors") {
  const Model<float> model = testing::two_tones<float>({.shape = {1, 8, 8}});
  Calibration<float> calibration = calibrate(model, 4, {.count = 16});
  const Validation& report = calibration.validation;
  REQUIRE(report.previews.size() >= 3);
  CHECK(report.previews[0].name == "the long run");
  const auto gap = [&](std::size_t k) {
    return testing::relative_error(report.previews[k].rows, report.previews[0].rows);
  };
  CHECK(gap(1) < gap(2));
  CHECK(gap(2) < 0.6);
  REQUIRE(report.trends[0].points.size() >= 2);
  CHECK(report.trends[0].points[0] == std::array{4.0, report.before.error});
  CHECK(report.trends[0].points[1][0] == 6);
  CHECK(report.trends[0].points[1][1] < report.before.error);
  CHECK(io::draw_report(calibration).width() > 900);

  // As after loading. The lower error is drawn lower.
  calibration.validation.previews.clear();
  calibration.validation.trends.clear();
  io::Picture chart = io::draw_report(calibration);
  CHECK(height_of(chart, {213, 94, 0}, 350) > height_of(chart, {0, 114, 178}, 350) + 50);
  calibration.validation.candidates.clear();
  CHECK_REFUSED(io::draw_report(calibration), "was not checked");
}

TEST_CASE("With a sketch, the chart option runs the default sampler at more steps") {
  const Mixture<float> plane = testing::example_mixture<float>("plane");
  const auto calibration =
      calibrate(plane.model(), 2, make_sketch(plane.draw(2000)), {.count = 512, .chart = true});
  const auto& points = calibration.validation.trends.at(0).points;
  REQUIRE(points.size() == 3);
  CHECK(points[2][0] == 8);
  CHECK(points[2][1] < 0.5 * points[0][1]);
  CHECK(io::draw_report(calibration).height() > 700);
}

}  // namespace report_tests
