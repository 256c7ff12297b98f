// Runs recorded from diffusers by tests/data/diffusers/make.py, which defines the same network and noise.

#include <cstdlib>

#include "chardiff/io/diffusers.hpp"
#include "chardiff/sample.hpp"
#include "support/check.hpp"

namespace diffusers_parity_tests {

using namespace chardiff;

constexpr Index dimension = 12;

template <class Scalar>
void fill_noise(View<Scalar> out, int draw) {
  for (int i = 0; i < dimension; ++i) {
    out(0, i) = static_cast<Scalar>(1.4 * std::sin(1 + 2.3 * i + 0.9 * draw * (i + 1)));
  }
}

template <class Scalar>
Model<Scalar> network(const io::SchedulerConfig& config, std::vector<double>& times) {
  const auto predict = [&times, predicts = config.prediction()](ConstView<Scalar> x, const Level& level,
                                                                View<Scalar> out) {
    times.push_back(level.time);
    for (int i = 0; i < dimension; ++i) {
      const double clean =
          1.6 * std::tanh(0.6 * level.alpha * x(0, i) + 0.4 * std::sin(i + level.time / 200));
      const double noise = (x(0, i) - level.alpha * clean) / level.sigma;
      const double signal = 1 - level.sigma * level.sigma;
      out(0, i) =
          static_cast<Scalar>(predicts == Prediction::noise   ? noise
                              : predicts == Prediction::edm   ? (level.alpha * clean - signal * x(0, i)) /
                                                                    (level.sigma * std::sqrt(signal))
                              : predicts == Prediction::clean ? clean
                              : predicts == Prediction::v     ? level.alpha * noise - level.sigma * clean
                                                              : noise - clean);
      if (out.cols() > dimension)
        out(0, dimension + i) = static_cast<Scalar>(0.05 + 0.04 * std::sin(x(0, i)));
    }
  };
  const Model<Scalar> model(predict, {.shape = {dimension},
                                      .predicts = config.prediction(),
                                      .schedule = config.schedule(),
                                      .learned_variance = config.learned_variance()});
  const auto clipping = config.clipping();
  return clipping ? clipped(model, *clipping) : model;
}

/// The relative error of the sample. Also checks the time of each model call.
template <class Scalar>
double replay(const detail::Json& run, const io::SchedulerConfig& config) {
  const auto eta = run["eta"].is_null() ? std::nullopt : std::optional(run["eta"].number());
  std::vector<double> times;
  Batch<Scalar> start(1, dimension);
  fill_noise<Scalar>(start, 0);
  const Batch<Scalar> result =
      sample(network<Scalar>(config, times), config.sampler(static_cast<int>(run["steps"].integer()), eta),
             {.start = start, .noise = [](View<Scalar> out, int step) { fill_noise(out, step + 1); }})
          .samples;

  const std::vector<double> expected_times = run["times"].numbers();
  CHECK(times.size() == expected_times.size());
  double time_error = 0;
  for (std::size_t i = 0; i < std::min(times.size(), expected_times.size()); ++i) {
    time_error = std::max(time_error, std::abs(times[i] - expected_times[i]));
  }
  CHECK(time_error < 0.01);
  const std::vector<double> expected = run["sample"].numbers();
  return testing::relative_error(result.template cast<double>(),
                                 ConstView<double>(expected.data(), 1, dimension));
}

TEST_CASE("A config's run gives the model times and the samples of diffusers") {
  const char* other = std::getenv("CHARDIFF_RUNS");
  const auto runs =
      detail::Json::read(other != nullptr ? other : testing::source_path("tests/data/diffusers/runs.json"));
  REQUIRE(runs.size() > 0);
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const detail::Json run = runs.at(i);
    std::string json = run["config"].string();
    std::replace(json.begin(), json.end(), '\'', '"');
    INFO("run " << i << ", " << run["steps"].number() << " steps of " << json);
    double in_double = 1;
    double in_float = 1;
    INFO(testing::refusal([&] {
      const auto config = io::SchedulerConfig::parse(json);
      in_double = replay<double>(run, config);
      in_float = replay<float>(run, config);
    }));
    // At zero SNR, diffusers' own float32 rounding of its table and its first step shows.
    const double bound = json.find("zero_snr") == std::string::npos ? 1e-4 : 5e-3;
    CHECK(in_double < bound);
    CHECK(in_float < bound);
  }
}

}  // namespace diffusers_parity_tests
