#include "chardiff/fit/refine.hpp"
#include "support/fields.hpp"
#include "support/gaussian.hpp"

// The parts of the fitted solver, each against its mathematics.
namespace fitted_tests {

using namespace chardiff;
using testing::relative_error;

/// Random walks, whose spectrum falls as an image's does.
Batch<double> walks(Index rows, Index dimension, std::uint64_t seed) {
  Batch<double> x = Noise{seed}.batch<double>(rows, dimension);
  for (Index j = 1; j < dimension; ++j) x.col(j) += 0.9 * x.col(j - 1);
  return x;
}

detail::LongRuns<double> long_runs(const Model<double>& model, const Batch<double>& noise) {
  return {detail::long_sampler(model.options(), 24, 0.7), noise,
          [&](ConstView<double> x, const Level& level, int /*step*/) {
            return std::make_shared<const Batch<double>>(model.denoise(x, level));
          }};
}

/// Long runs of a small model, and all that a fit makes of them.
struct Bench {
  Model<double> model;
  detail::LongRuns<double> runs = long_runs(model, Noise{1}.batch<double>(24, model.dimension()));
  detail::Study<double> study{
      model, runs, {0, 20}, {20, 4}, Volume::of(model.options().shape), walks(20, model.dimension(), 2), 0};
  Grid grid = Grid::from_ratios(model.schedule(), {9, 3, 1.2, 0.6, 0.25, 0});
};

TEST_CASE("Bands are an orthonormal basis, for any kind of sample") {
  const Shape shape = GENERATE(Shape{1}, Shape{5}, Shape{300}, Shape{7, 33}, Shape{2, 200}, Shape{3, 11, 6},
                               Shape{2, 5, 4, 9}, Shape{130, 2, 2});
  CAPTURE(shape);
  const Index size = shape.dimension();
  const detail::BandLayout layout = detail::choose_bands<double>(
      Volume::of(shape), walks(40, size, 1), GENERATE(false, true) ? walks(40, size, 2) : Batch<double>());
  const detail::Bands<double> bands(layout);
  detail::TransformRoom<double> room(size);
  const Batch<double> x = Noise{3}.batch<double>(2, size);
  Batch<double> coefficients(2, size);
  for (const Index i : {0, 1}) bands.project(&x(i, 0), &coefficients(i, 0), room);
  CHECK(relative_error(coefficients * coefficients.transpose(), x * x.transpose()) < 1e-6);
  Batch<double> sum = x.row(1);
  bands.lift(coefficients.data(), sum.data(), room);
  CHECK(relative_error(sum, x.colwise().sum()) < 1e-6);
}

TEST_CASE("A band holds directions of about one variance, the greatest first") {
  const Volume volume{2, 1, 1, 128};
  const detail::BandLayout layout =
      detail::choose_bands<double>(volume, walks(400, 256, 1), walks(400, 256, 2));
  const detail::Bands<double> bands(layout);
  detail::TransformRoom<double> room(256);
  Batch<double> x = walks(1000, 256, 3);
  for (Index i = 0; i < x.rows(); ++i) bands.project(Batch<double>(x.row(i)).data(), &x(i, 0), room);
  const detail::Row variances = detail::column_variances<double>(x);
  REQUIRE(bands.count() >= 7);  // The spectrum spans a factor of 360.
  for (Index band = 0; band < bands.count(); ++band) {
    const auto own = variances.segment(bands.first(band), bands.size(band));
    CHECK(own.maxCoeff() < 5 * own.minCoeff());
    if (band > 0) CHECK(own.mean() < variances.segment(bands.first(band - 1), bands.size(band - 1)).mean());
  }
}

TEST_CASE("Two axes are a grey image only if its rows are alike") {
  Batch<double> x = Noise{1}.batch<double>(6, 80);
  CHECK(detail::volume_of<double>({8, 10}, x) == Volume{8, 1, 1, 10});
  for (Index j = 10; j < 80; ++j) x.col(j) += x.col(j - 10);
  CHECK(detail::volume_of<double>({8, 10}, x) == Volume{1, 1, 8, 10});
}

TEST_CASE("A table of zeros is DDIM") {
  const Bench bench{testing::two_tones<double>({.shape = {2, 5, 7}})};
  detail::FittedTable table = detail::regress(bench.study, bench.grid, false, {0, 20}).table;
  for (detail::FittedRow& row : table.rows) {
    for (auto* weights : {&row.weights, &row.gates.weights}) std::fill(weights->begin(), weights->end(), 0);
  }
  CHECK(relative_error(sample(bench.model, detail::fitted_sampler(table, bench.grid), {.count = 3}).samples,
                       sample(bench.model, {Ddim{}, bench.grid}, {.count = 3}).samples) < 1e-12);
}

TEST_CASE("A long run's state at any level is the Gaussian flow's") {
  const testing::Gaussian gaussian{0, 0.7};
  for (const Schedule& schedule : {Schedule::discrete(), Schedule::ve(), Schedule::flow()}) {
    const Model<double> model = gaussian.model(schedule);
    const Batch<double> noise = Noise{}.batch<double>(4, 3);
    const detail::LongRuns<double> runs = long_runs(model, noise);
    for (const double ratio : {70.0, 3.3, 0.41, 0.05, 0.0}) {
      const Level level = schedule.at_ratio(ratio);
      CHECK(relative_error(runs.states(level, {1, 2}), gaussian.state(level, noise.middleRows(1, 2))) < 0.02);
    }
  }
}

TEST_CASE(
    "The patch distance sees lost contrast but not a shift, and has the gradient that differences give") {
  const Shape shape = GENERATE(Shape{2, 49, 17}, Shape{3, 200}, Shape{2, 2, 12, 12});
  CAPTURE(shape);
  const Volume volume = Volume::of(shape);
  const Batch<double> x = walks(8, volume.dimension(), 1);
  const PatchChf<double> distance(x, volume, std::vector<double>(volume.channels));
  const auto u = distance.draw(40, Noise{2});
  CHECK(distance(x.data(), x.data(), u) == 0);
  const Batch<double> faded = 0.4 * x.row(0);
  Batch<double> rolled = x.row(0);
  for (Index at = 0; at < x.cols(); at += volume.pixels()) {
    const Index by = volume.frames > 1 ? volume.plane() : volume.height > 1 ? 4 * volume.width : 4;
    std::rotate(&rolled(0, at), &rolled(0, at + by), &rolled(0, at) + volume.pixels());
  }
  CHECK(distance(rolled.data(), x.data(), u) < 0.5 * distance(faded.data(), x.data(), u));

  Batch<double> gradient = Batch<double>::Zero(1, x.cols());
  distance(x.data(), &x(1, 0), u, gradient.data());
  const Batch<double> step = 1e-6 * Noise{3}.batch<double>(1, x.cols());
  const auto at = [&](double sign) {
    return distance(Batch<double>(x.row(0) + sign * step).data(), &x(1, 0), u);
  };
  CHECK(std::abs((at(1) - at(-1)) / 2 / gradient.cwiseProduct(step).sum() - 1) < 1e-5);
}

TEST_CASE("The adjoint of a fitted run is the gradient that differences give") {
  const bool with_start = GENERATE(true, false);
  const bool exact = GENERATE(true, false);
  CAPTURE(with_start, exact);
  const Model<double> plain = testing::two_tones<double>({.shape = {2, 7, 9}, .predicts = Prediction::clean});
  const Bench bench{!exact ? plain
                           : Model<double>::wrap(
                                 plain.options(),
                                 [&](auto x, const Query& query, auto& out) { plain.denoise(x, query, out); },
                                 [&](auto x, const Query& query, auto v, auto out) {
                                   out = plain.pullback(x, query, plain.denoise(x, query), v, 1e-6);
                                 })};
  const detail::Regression start = detail::regress(bench.study, bench.grid, with_start, {0, 20});
  const ConstView<double> noise = bench.runs.noise({0, 3});
  const Batch<double> on_samples = Noise{5}.batch<double>(3, noise.cols());
  std::vector<detail::FittedRow> gradient =
      detail::Adjoint<double>(bench.model, start.table, bench.grid, noise, 0).gradient(on_samples);

  std::vector<double> found;
  std::vector<double> expected;
  for (const detail::Block& block : start.blocks) {
    const Index size = block.unit.cols();
    const Batch<double> direction = Noise{found.size()}.batch<double>(1, size) * block.unit;
    const auto loss = [&](double by) {
      detail::FittedTable table = start.table;
      detail::add_multiple(block.weights(table.rows), by, direction.data(), size);
      const Sampler sampler = detail::fitted_sampler(table, bench.grid);
      return sample(bench.model, sampler, {.start = noise}).samples.cwiseProduct(on_samples).sum() / 3;
    };
    found.push_back(detail::dot(block.weights(gradient), direction.data(), size));
    expected.push_back((loss(1e-5) - loss(-1e-5)) / 2e-5);
  }
  const auto row = [](const std::vector<double>& values) {
    return ConstView<double>(values.data(), 1, std::ssize(values));
  };
  CHECK(relative_error(row(found), row(expected)) < (exact ? 1e-4 : 0.05));
}

TEST_CASE("Refining repairs a damaged table, and returns a sound one if it cannot improve on it") {
  const Bench bench{testing::two_tones<double>({.shape = {1, 12, 12}})};
  const auto loss = [&](const detail::FittedTable& table) {
    return bench.study.loss(detail::fitted_sampler(table, bench.grid), bench.study.held_out);
  };
  detail::Regression start = detail::regress(bench.study, bench.grid, true, bench.study.fitting);
  const double sound = loss(start.table);
  detail::Regression reckless = start;
  for (detail::Block& block : reckless.blocks) block.unit *= 300;
  CHECK(loss(detail::refine(bench.study, reckless, bench.grid)) <= sound);

  // Every band of the last row is moved by more than regression's whole error.
  for (const detail::Block& block : start.blocks) {
    if (block.row + 1 == start.table.rows.size() && block.band >= 0)
      detail::add_multiple(block.weights(start.table.rows), 5, &block.unit(1, 0), block.unit.cols());
  }
  const double damaged = loss(start.table);
  CHECK(loss(detail::refine(bench.study, start, bench.grid)) < 0.5 * damaged);
}

}  // namespace fitted_tests
