#include <map>
#include <set>

#include "chardiff/io/calibration.hpp"
#include "support/fields.hpp"
#include "support/quality.hpp"

// What users are promised of `calibrate(model, steps)`.
namespace fitted_calibration_tests {

using namespace chardiff;
using testing::relative_error;
using testing::two_tones;

/// The square errors of a calibration and of the default sampler, against an exact run from fresh noise.
template <class Scalar>
std::pair<double, double> errors(const Model<Scalar>& model, const Calibration<Scalar>& calibration) {
  const SampleOptions<Scalar> fresh{.count = 12, .seed = 9};
  const Grid fine = make_grid(model.schedule(), {.steps = 150, .spacing = Spacing::log_snr});
  const Batch<Scalar> truth = sample(model, {UniPc{.points = 3}, fine}, fresh).samples;
  const Sampler plain = testing::sampler("unipc-2", calibration.sampler.grid.steps(), model.schedule());
  return {(sample(model, calibration, fresh).samples - truth).squaredNorm(),
          (sample(model, plain, fresh).samples - truth).squaredNorm()};
}

TEST_CASE("The fitted solver gains on every schedule, prediction type and shape", "[quality]") {
  const std::vector<ModelOptions> models{
      {{1, 9, 11}, Prediction::noise, Schedule::discrete()},
      {{5, 24}, Prediction::v, Schedule::discrete({.betas = Betas::cosine})},
      {{3, 6, 6}, Prediction::v, Schedule::discrete({.zero_terminal_snr = true})},
      {{2, 3, 4, 5}, Prediction::flow, Schedule::flow(1000)},
      {{150}, Prediction::score, Schedule::sub_vp()},
      {{16, 3, 3}, Prediction::clean, Schedule::ve()},
      {.shape = {1, 140}, .integer_time = true}};
  for (const ModelOptions& options : models) {
    for (const int steps : {2, 4, 7}) {
      CAPTURE(options.shape, steps);
      const Model<float> model = two_tones<float>(options);
      const auto calibration = calibrate(model, steps, {.count = 32});
      CHECK(calibration.validation.kept == Verdict::fitted);
      CHECK(calibration.validation.worth > steps);
      CHECK(sample(model, calibration, {.count = 1}).model_calls == steps);
      const auto [ours, plain] = errors(model, calibration);
      CHECK(ours < 0.65 * plain);
    }
  }
}

TEST_CASE("The long runs end within a hundredth of the spread of the exact flow") {
  for (const Schedule& schedule : {Schedule::flow(), Schedule::discrete(), Schedule::ve()}) {
    const Model<float> model = two_tones<float>({{256}, Prediction::clean, schedule});
    const auto run = [&](const Sampler& sampler) { return sample(model, sampler, {.count = 2}).samples; };
    const Grid fine = make_grid(schedule, {.steps = 300, .spacing = Spacing::log_snr});
    CHECK(relative_error(run(detail::long_sampler(model.options(), detail::tuning::long_steps, 0.7)),
                         run({UniPc{}, fine})) < 0.01);
  }
}

TEST_CASE("The fit is as good whatever the data's scale", "[quality]") {
  const auto error = [](double scale) {
    const Model<double> model =
        two_tones<double>({{1, 8, 8}, Prediction::clean, Schedule::ve(0.002 * scale, 80 * scale)}, scale);
    return errors(model, calibrate(model, 3, {.count = 32})).first / (scale * scale);
  };
  for (const double scale : {0.001, 0.1, 10.0, 1000.0}) CHECK(error(scale) < 1.5 * error(1));
}

TEST_CASE("New prompts get their own mean and the right spread in four calls", "[quality]") {
  for (const Shape& shape : {Shape{4, 8, 8}, Shape{16, 7}, Shape{8}}) {
    for (const Index prompts : {1, 4, 256}) {
      for (const bool named : {false, true}) {
        CAPTURE(shape, prompts, named);
        const ModelOptions options{.shape = shape, .conditions = prompts};
        RunOutline outline(4);
        if (named) outline.grid = make_grid(options.schedule, {.steps = 4, .spacing = Spacing::trailing});
        const auto calibration =
            calibrate(testing::prompted(options, prompts), outline, {.count = shape.size() > 1 ? 32 : 0});
        const Batch<float> x = sample(testing::prompted({.shape = shape, .conditions = 500}, 500, 300),
                                      calibration, {.count = 500})
                                   .samples;
        const auto mean = [](Index i, Index j) {
          return static_cast<float>(testing::prompt_mean(300 + i, j));
        };
        const Batch<float> about = x - Batch<float>::NullaryExpr(x.rows(), x.cols(), mean);
        CHECK(std::abs(about.norm() / std::sqrt(about.size()) / 0.3 - 1) < 0.05);
      }
    }
  }
}

TEST_CASE("A fit on a few prompts does not learn their layout, and so gains on new ones", "[quality]") {
  // Each prompt is three narrow modes of its own.
  const auto prompts = [](Index first, Index count) {
    const auto denoise = [=, modes = Noise{5}.batch<float>(1600, 32)](ConstView<float> x, const Query& query,
                                                                      View<float> out) {
      const auto variance = static_cast<float>(0.04 + std::pow(query.ratio(), 2));
      for (Index i = 0; i < x.rows(); ++i) {
        const Index own = 4 * (first + query.condition(query.first + i) % count);
        const Batch<float> y = x.row(i) / query.alpha;
        const Batch<float> centres = (0.5F * modes.middleRows(own + 1, 3)).rowwise() + 0.7F * modes.row(own);
        const Eigen::ArrayXf logs = (centres.rowwise() - y.row(0)).rowwise().squaredNorm() / (-2 * variance);
        const Eigen::VectorXf weights = (logs - logs.maxCoeff()).exp();
        const Batch<float> centre = weights.transpose() * centres / weights.sum();
        out.row(i) = centre + 0.04F / variance * (y - centre);
      }
    };
    return Model<float>(denoise, {.shape = {2, 4, 4}, .predicts = Prediction::clean, .conditions = count});
  };
  for (const Index count : {1, 2, 7, 100}) {
    CAPTURE(count);
    const auto [ours, plain] = errors(prompts(200, 100), calibrate(prompts(0, count), 5));
    CHECK(ours < 0.3 * plain);
  }
}

TEST_CASE("Some conditions are held out of the fit, and its cost is counted") {
  const Model<float> inner =
      testing::prompted({.shape = {1, 4, 4}, .predicts = Prediction::clean, .conditions = 10}, 10);
  std::map<std::string, std::set<Index>> seen;
  Index rows = 0;
  Index largest = 0;
  bool checking = false;
  const Model<float> model(
      [&](ConstView<float> x, const Query& query) {
        rows += x.rows();
        largest = std::max(largest, x.rows());
        for (Index i = query.first; i < query.first + x.rows(); ++i)
          seen[checking ? "held out" : "fitted"].insert(query.condition(i));
        return inner.denoise(x, Query(query, query.first));
      },
      inner.options());
  const auto reporter = [&](std::string_view stage, double /*share*/) { checking = stage == "checking"; };
  const auto calibration = calibrate(model, 3, {.count = 40, .batch = 7, .reporter = reporter});
  CHECK(calibration.model_evaluations == rows);
  CHECK(largest == 7);
  CHECK(seen["fitted"].size() == 8);
  seen["fitted"].merge(seen["held out"]);
  CHECK(seen["fitted"].size() == 10);
}

TEST_CASE("A fitted run is the same in any loop, batch, precision and thread count, and from a file") {
  const ModelOptions options{.shape = {3, 5, 6}, .schedule = Schedule::ve()};
  const Model<float> model = two_tones<float>(options);
  const Calibration<float> calibration = calibrate(model, 4, {.count = 16});
  REQUIRE(calibration.sampler.solver.name() == "fitted");
  const Batch<float> noise = Noise{4}.batch<float>(7, model.dimension());
  const Batch<float> all = sample(model, calibration, {.start = noise}).samples;
  CHECK(relative_error(sample(model, calibration, {.start = noise.row(5)}).samples, all.row(5)) < 1e-6);

  Batch<float> x = noise;
  Stepper<float> stepper(calibration.sampler);
  calibration.start(x);
  while (!stepper.done()) {
    const int step = stepper.step_index();
    if (stepper.advance(x, model.denoise(x, stepper.prepare(x)))) calibration.apply(x, step);
  }
  CHECK(x == all);

  const int threads = thread_count();
  set_thread_count(threads + 1);
  CHECK(calibrate(model, 4, {.count = 16}).sampler.solver == calibration.sampler.solver);
  set_thread_count(threads);

  const testing::TemporaryFolder folder;
  io::write_calibration(folder / "file", calibration);
  const Calibration<double> read = io::read_calibration<double>(folder / "file");
  CHECK(read.sampler.solver == calibration.sampler.solver);
  CHECK(read.validation.worth == calibration.validation.worth);
  const Batch<double> wide = noise.cast<double>();
  CHECK(relative_error(sample(two_tones<double>(options), read, {.start = wide}).samples,
                       all.cast<double>()) < 1e-4);
}

TEST_CASE("Several step counts, and a run from data, are fitted to one set of long runs") {
  const Model<float> model = two_tones<float>({{2, 6, 6}});
  const CalibrateOptions options{.count = 32};
  RunOutline half(3);
  half.grid = make_grid(model.schedule(), {.steps = 6, .spacing = Spacing::trailing}).tail(0.5);
  half.part_way = true;
  const auto all = calibrate_each(model, {3, 5, half}, options);
  const auto three = calibrate(model, 3, options);
  CHECK(all[0].sampler.solver == three.sampler.solver);
  CHECK(all[1].sampler.solver == calibrate(model, 5, options).sampler.solver);
  CHECK(calibrate_each(model, {3, 3}, options)[1].model_evaluations <= 2 * three.model_evaluations - 32 * 32);

  const testing::TemporaryFolder folder;
  io::write_calibration(folder / "file", all[2]);
  const auto calibration = io::read_calibration<float>(folder / "file");
  const Level first = half.grid->levels[0];
  CHECK(calibration.sampler.grid.levels[0] == first);
  const Batch<float> data = sample(model, all[1], {.count = 64, .seed = 1}).samples;
  const SampleOptions<float> from{.seed = 2, .from = data};
  const Grid fine =
      make_grid(model.schedule(), {.steps = 100, .spacing = Spacing::karras, .sigma_max = first.ratio()});
  const Batch<float> truth = sample(model, {UniPc{}, fine}, from).samples;
  CHECK((sample(model, calibration, from).samples - truth).norm() <
        0.5 * (sample(model, {UniPc{}, *half.grid}, from).samples - truth).norm());
  CHECK_REFUSED(sample(model, calibration, {.count = 1}), "cannot start from noise");
  CHECK_REFUSED(sample(model, all[0], from), "cannot start from data");
  half.grid.reset();
  CHECK_REFUSED(calibrate(model, half), "needs a grid");
}

TEST_CASE("A named grid is kept, and the start can be left alone") {
  const Model<float> model = two_tones<float>({{1, 8, 8}, Prediction::flow, Schedule::flow()});
  RunOutline outline(4);
  outline.grid = make_grid(model.schedule(), {.steps = 4, .spacing = Spacing::trailing});
  for (const RunOutline& asked : {outline, RunOutline(4)}) {
    const auto calibration = calibrate(model, asked, {.count = 16, .start = false});
    CHECK((calibration.sampler.grid == outline.grid) == asked.grid.has_value());
    Batch<float> x = Batch<float>::Ones(1, 64);
    calibration.start(x);
    CHECK(x == Batch<float>::Ones(1, 64));
    const auto [ours, plain] = errors(model, calibration);
    CHECK(ours < 0.3 * plain);
  }
}

TEST_CASE("Constant data, one step and very many steps give sound calibrations") {
  const Model<float> constant =
      testing::elementwise<float>({.shape = {2, 4, 4}, .predicts = Prediction::clean},
                                  [](double, double, Index, Index j) { return j < 16 ? 50 : 0; });
  const Batch<float> x = sample(constant, calibrate(constant, 3, {.count = 8}), {.count = 2}).samples;
  CHECK((x.leftCols(16).array() - 50).abs().maxCoeff() < 1e-3);
  CHECK(x.rightCols(16).cwiseAbs().maxCoeff() < 1e-3);
  const Model<float> noisy =
      testing::elementwise<float>({.shape = {3}}, [](double, double, Index, Index) { return 0.7; });
  const auto from_data =
      calibrate(noisy, 3, make_sketch(Batch<float>::Constant(100, 3, 0.7F).eval()), {.count = 256});
  CHECK((sample(noisy, from_data, {.count = 8}).samples.array() - 0.7F).abs().maxCoeff() < 1e-3);

  const Schedule short_table = Schedule::discrete({.betas = Betas::cosine, .timesteps = 10});
  const Model<float> coarse =
      two_tones<float>({.shape = {1, 6, 6}, .schedule = short_table, .integer_time = true});
  for (const int steps : {3, 10}) CHECK(calibrate(coarse, steps, {.count = 8}).sampler.grid.steps() == steps);
  CHECK_REFUSED(calibrate(coarse, 11), "11 levels do not fit");

  const Model<float> model = two_tones<float>({.shape = {1, 6, 6}});
  const auto [ours, plain] = errors(model, calibrate(model, 1, {.count = 16}));
  CHECK(ours < plain);
  const auto unfitted = calibrate(model, 40);
  CHECK(unfitted.model_evaluations == 0);
  CHECK(unfitted.sampler.grid == default_sampler(model.options(), 40).grid);
}

TEST_CASE("A sketch of the model holds short vectors to thin modes, as no solver does", "[quality]") {
  const Mixture<float> mixture = testing::example_mixture<float>("d32");
  const Model<float> model = mixture.model();
  const auto likelihood_error = [&](const Calibration<float>& calibration) {
    const Batch<float> x = sample(model, calibration, {.count = 4096}).samples;
    return std::abs(mixture.log_density(x).mean() - mixture.log_density(mixture.draw(4096)).mean());
  };
  const CalibrateOptions options{.count = 4096};
  CHECK(likelihood_error(calibrate(model, 3, sketch_model(model, options), options)) <
        likelihood_error(calibrate(model, 3)));
}

TEST_CASE("The call says which method runs, and its cost is near the formula") {
  for (const auto& [size, count] : {std::pair{128, 0}, {129, 0}, {16, 255}, {16, 256}, {600, 16}}) {
    CAPTURE(size, count);
    const Model<float> model = two_tones<float>({.shape = {size}});
    const auto calibration = calibrate(model, 3, {.count = count});
    CHECK(calibration.validation.kept == Verdict::fitted);
    const auto cost = static_cast<double>(calibration_cost(model.options(), {3}, false, {.count = count}));
    CHECK(std::abs(static_cast<double>(calibration.model_evaluations) / cost - 1) < 0.25);
  }
  const Model<float> model = two_tones<float>({.shape = {16}});
  const CalibrateOptions options{.count = 1024};
  const auto cost = static_cast<double>(calibration_cost(model.options(), {3}, true, options));
  const auto calibration = calibrate(model, 3, sketch_model(model, options), options);
  CHECK(calibration.has_maps());
  CHECK(std::abs(static_cast<double>(calibration.model_evaluations) / cost - 1) < 0.15);
}

TEST_CASE("Step counts cost no more together than apart") {
  const Model<float> model = two_tones<float>({{2, 6, 6}});
  const CalibrateOptions options{.count = 16};
  CHECK(calibrate_each(model, {5, 40}, options)[0].model_evaluations <=
        calibrate(model, 5, options).model_evaluations + calibrate(model, 40, options).model_evaluations);
}

TEST_CASE("The reported error and worth are those that an independent test finds", "[quality]") {
  const ModelOptions options{{2, 6, 6}, Prediction::clean};
  for (const auto& [model, count] : {std::pair{testing::two(options, 0, 0.6, 0.08), 16},
                                     {testing::two(options, 0, 0, 0.5), 0},
                                     {testing::two(options, 0, 0.6, 0.3), 0}}) {
    const auto calibration = calibrate(model, 5, {.count = count});
    const Validation& report = calibration.validation;
    const double error = testing::Truth(model, 2048).error(calibration);
    const testing::Truth truth(model, 512);
    int worth = 5;
    while (worth < 40 && truth.error(default_sampler(options, worth)) > error) ++worth;
    CAPTURE(count, error, worth, report);
    CHECK(std::abs(report.after.error / error - 1) < 0.25);
    CHECK(report.worth < 1.25 * worth);
    CHECK((report.at_least || report.worth > 0.75 * worth));
  }
}

TEST_CASE("What a fit cannot do is refused before any long run") {
  Index rows = 0;
  const auto network = [&](ConstView<float> x, const Query& query) -> Batch<float> {
    require(query.first + x.rows() <= 100, "there are only 100 labels");
    rows += x.rows();
    return x * static_cast<float>(query.sigma);
  };
  const Model<float> model(network, {.shape = {1, 4, 4}});
  CHECK_REFUSED(calibrate(model, 0), "at least one step");
  CHECK_REFUSED(calibrate(model, 5, {.count = 7}), "at least 8 long runs, got 7");
  CHECK_REFUSED(calibrate(model, 5, {.count = Index{1} << 30}), "limited to 2^36 values");
  CHECK_REFUSED(calibrate(model, 5, {.batch = -1}), "batch must not be negative");
  CHECK_REFUSED(calibrate(model, 5), "only 100 labels");
  RunOutline elsewhere(3);
  elsewhere.grid = make_grid(Schedule::flow(), {.steps = 3});
  CHECK_REFUSED(calibrate(model, elsewhere), "another schedule");
  CHECK(rows == 0);
}

TEST_CASE("The fitted solver refuses any run but its own") {
  const Model<float> model = two_tones<float>({.shape = {1, 4, 4}});
  const Sampler fitted = calibrate(model, 3, {.count = 8, .validate = false}).sampler;
  const Batch<float> data = Batch<float>::Zero(1, 16);
  CHECK_REFUSED(sample(model, {fitted.solver, make_grid(model.schedule(), {.steps = 3})}, {.count = 1}),
                "another grid");
  CHECK_REFUSED(sample(model, fitted, {.from = data}), "cannot start from data");
  CHECK_REFUSED(invert(model, fitted, data), "cannot be run backwards");
  CHECK_REFUSED(sample(two_tones<float>({.shape = {1, 5, 5}}), fitted, {.count = 1}), "expected (1, 16)");
}

}  // namespace fitted_calibration_tests
