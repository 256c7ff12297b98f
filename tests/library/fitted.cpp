#include <sys/resource.h>

#include <csignal>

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
  const Sampler sampler = detail::long_sampler(model.options(), detail::tuning::long_steps, 0.7);
  std::vector parts{std::make_shared<const detail::Kept<double>>(noise)};
  const auto keep = [&](const Progress<double>& progress) {
    parts.push_back(std::make_shared<const detail::Kept<double>>(progress.clean));
    return true;
  };
  (void)sample(model, sampler, {.start = noise, .observer = keep});
  return {sampler, {parts}};
}

/// Long runs of a small model, and all that a fit makes of them.
struct Bench {
  Model<double> model;
  detail::LongRuns<double> runs = long_runs(model, Noise{1}.batch<double>(24, model.dimension()));
  detail::Study<double> study{model, runs, 24, walks(20, model.dimension(), 2), 0};
  Grid grid = Grid::from_ratios(model.schedule(), {9, 3, 1.2, 0.6, 0.25, 0});

  explicit Bench(Model<double> studied) : model(std::move(studied)) { study.few = study.runs.head(6); }
};

TEST_CASE("Short vectors step in tiles as they would one at a time") {
  const Bench bench(testing::two_tones<double>({{GENERATE(1, 5, 32)}}));
  detail::FittedTable table = detail::regress(bench.study, bench.grid, true, {0, 20}).table;
  detail::tie(bench.study, table, bench.grid);
  detail::TableRun<double> single(table, 41);
  detail::TileRun<double> tiled(table, 41);
  Batch<double> x = Noise{3}.batch<double>(41, bench.model.dimension());
  Batch<double> y = x;
  single.start(x);
  tiled.start(y);
  for (int step = 0; step < bench.grid.steps(); ++step) {
    Batch<double> clean = bench.model.denoise(x, bench.grid.levels[step]);
    clean.row(35) *= 40;  // It takes the tied weights.
    single.step(x, clean.data(), bench.grid.move(step));
    tiled.step(y, clean.data(), bench.grid.move(step));
    CHECK(relative_error(y, x) < 1e-9);
  }
  CHECK(tiled.strays() == single.strays());
}

TEST_CASE("Long runs in groups and on disk give the same states, and a folder with no room is named") {
  const Sampler sampler = detail::long_sampler({{7}}, 6, 0.7);
  const auto file = std::make_shared<detail::SpillFile>();
  const auto group = [&](Index first, Index count, const std::shared_ptr<detail::SpillFile>& place) {
    std::vector<detail::LongRuns<double>::Array> parts;
    for (std::uint64_t k = 0; k <= 6; ++k)
      parts.push_back(
          std::make_shared<const detail::Kept<double>>(Noise{k}.batch<double>(count, 7, first), place));
    return parts;
  };
  const detail::LongRuns<double> whole(sampler, {group(0, 10, nullptr)});
  const detail::LongRuns<double> split(sampler, {group(0, 4, file), group(4, 4, file), group(8, 2, file)});
  CHECK(split.all().count == 10);
  CHECK(relative_error(split.states({0.8, 0.6}, {3, 6}), whole.states({0.8, 0.6}, {3, 6})) < 1e-14);

  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit full{100, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &full);
  const std::string message = testing::refusal([&] { group(0, 4, file); });
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  CHECK(message.contains("set TMPDIR to a folder with room"));
}

TEST_CASE("The folded cosine transform is the plain one") {
  const Layout layout =
      GENERATE(Layout{2, 48, 48}, Layout{1, 60, 104}, Layout{1, 128, 98}, Layout{1, 100, 128});
  const detail::FoldedCosineFrame<double> folded(layout);
  const Batch<double> x = Noise{}.batch<double>(2, layout.dimension());
  CHECK(relative_error(slices_of<double>(folded, x), slices_of<double>(CosineFrame<double>(layout), x)) <
        1e-12);
  CHECK_NOTHROW(check_frame<double>(folded));
}

TEST_CASE("On longer sides, odd or even, it agrees with FFTW") {
  const Layout layout =
      GENERATE(Layout{2, 96, 160}, Layout{1, 255, 7}, Layout{3, 1, 200}, Layout{1, 256, 130});
  const detail::FoldedCosineFrame<double> folded(layout);
  const Batch<double> x = Noise{}.batch<double>(2, layout.dimension());
  CHECK(relative_error(slices_of<double>(folded, x),
                       slices_of<double>(fft::LongCosineFrame<double>(layout), x)) < 1e-12);
  CHECK_NOTHROW(check_frame<double>(folded));
}

TEST_CASE("Bands are an orthonormal basis, for any kind of sample") {
  const Shape shape = GENERATE(Shape{1}, Shape{5}, Shape{300}, Shape{7, 33}, Shape{2, 200}, Shape{3, 11, 6},
                               Shape{2, 5, 4, 9}, Shape{130, 2, 2}, Shape{1, 3, 131});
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

TEST_CASE("A shape means the same to the fitted solver as to the maps") {
  CHECK(Volume::of({8, 10}) == Volume{1, 1, 8, 10});
  CHECK(Volume::of({4, 10}) == Volume{4, 1, 1, 10});
  CHECK(Volume::of({2, 3, 4, 5}) == Volume{2, 3, 4, 5});
  CHECK(Layout::of({8, 10})->height == 8);
  CHECK(Layout::of({2, 3, 4, 5})->channels == 6);
}

TEST_CASE("A table follows its own list of terms") {
  using enum detail::Signal;
  const Bench bench{testing::two_tones<double>({.shape = {2, 5, 7}})};
  const Index bands = bench.study.bands.count();
  detail::FittedTable table{bench.study.shared_bands, bench.grid.levels, {{}}, {{estimate, 3}, {noise, 2}}};
  for (int step = 0; step < 5; ++step) {
    detail::FittedRow& row = table.rows.emplace_back();
    row.gates.weights.resize(detail::Gates::features);
    for (Index band = 0; band < bands; ++band) row.weights.insert(row.weights.end(), {0.3, -0.2});
  }
  const Batch<double> start = Noise{}.batch<double>(3, 70);
  Batch<double> x = start;
  std::vector<Batch<double>> cleans;
  std::vector<Batch<double>> noises;
  for (int step = 0; step < 5; ++step) {
    const auto [from, to, index, steps] = bench.grid.move(step);
    cleans.push_back(bench.model.denoise(x, from));
    noises.emplace_back((x - from.alpha * cleans[step]) / from.sigma);
    x = to.alpha * cleans[step] + to.sigma * noises[step];
    if (step >= 3) x += 0.3 * (cleans[step - 2] - cleans[step - 3]);
    if (step >= 2) x -= 0.2 * (noises[step - 1] - noises[step - 2]);
  }
  CHECK(relative_error(
            sample(bench.model, detail::fitted_sampler(table, bench.grid), {.start = start}).samples, x) <
        1e-6);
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
      CHECK(relative_error(runs.states(level, {1, 2}), gaussian.state(level, noise.middleRows(1, 2))) < 5e-3);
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
  const Batch<double> noise = bench.runs.part(0, {0, 3});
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
      block.each(table.rows,
                 [&](double* weights) { detail::add_multiple(weights, by, direction.data(), size); });
      const Sampler sampler = detail::fitted_sampler(table, bench.grid);
      return sample(bench.model, sampler, {.start = noise}).samples.cwiseProduct(on_samples).sum() / 3;
    };
    block.each(gradient, [&, &sum = found.emplace_back()](const double* slopes) {
      sum += detail::dot(slopes, direction.data(), size);
    });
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
    return bench.study.loss(detail::fitted_sampler(table, bench.grid));
  };
  detail::Regression start = detail::regress(bench.study, bench.grid, true, bench.study.runs);
  const double sound = loss(start.table);
  detail::Regression reckless = start;
  for (detail::Block& block : reckless.blocks) block.unit *= 300;
  CHECK(loss(detail::refine(bench.study, reckless, bench.grid)) <= sound);

  // Every band of the last row is moved by more than regression's whole error.
  for (const detail::Block& block : start.blocks) {
    if (block.row + 1 != start.table.rows.size() || block.first < 0 || block.bands > 1) continue;
    block.each(start.table.rows, [&](double* weights) {
      detail::add_multiple(weights, 5, &block.unit(1, 0), block.unit.cols());
    });
  }
  // Its few runs give it few rounds, so its steps are lengthened.
  for (detail::Block& block : start.blocks) block.unit *= 4;
  start.loss = loss(start.table);
  CHECK(loss(detail::refine(bench.study, start, bench.grid)) < start.loss + 3 * std::log(0.5));
}

}  // namespace fitted_tests
