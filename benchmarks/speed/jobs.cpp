// Timings of whole jobs: scores, runs, sketches and calibrations.

#include "chardiff/chardiff.hpp"
#include "chardiff/io/mixture.hpp"
#include "timing.hpp"

#ifdef CHARDIFF_WITH_ONNX
#include "chardiff/onnx/model.hpp"
#endif

namespace {

using namespace chardiff;

/// Two sets of normal samples.
template <class Scalar>
void add_scores(const char* type) {
  for (const auto& [rows, dimension] : {std::array<Index, 2>{256, 5}, {8192, 192}}) {
    const auto with = [n = rows, d = dimension, type](const char* kind, auto score) {
      add(text(kind, '/', type, '/', n, '/', d), [=] {
        return [score, a = Noise{1}.batch<Scalar>(n, d), b = Noise{2}.batch<Scalar>(n, d)] {
          benchmark::DoNotOptimize(score(a, b));
        };
      });
    };
    with("wasserstein", [](const auto& a, const auto& b) { return sliced_wasserstein(a, b); });
    with("frechet", [](const auto& a, const auto& b) { return frechet_distance(a, b); });
    with("precision", [](const auto& a, const auto& b) { return precision_recall(a, b); });
    with("two-sample", [](const auto& a, const auto& b) { return two_sample_test(a, b); });
  }
}

/// Ten DDPM steps on an example mixture, with a sketch of `count` exact draws.
template <class Scalar>
struct MixtureJob {
  Index count;
  Mixture<Scalar> mixture;
  Model<Scalar> model = mixture.model();
  Sampler sampler{make_solver("ddpm"), make_grid(model.schedule(), {.steps = 10})};
  Batch<Scalar> data = mixture.draw(count);
  Sketch<Scalar> sketch = make_sketch(data);
  Calibration<Scalar> calibration = calibrate(model, sampler, sketch, {.count = count});
};

template <class Scalar>
void add_mixtures(const char* type) {
  using Job = MixtureJob<Scalar>;
  for (const auto& [name, count] : {std::pair<const char*, Index>{"plane", 1024}, {"d32", 32768}}) {
    const auto shared = std::make_shared<std::optional<Job>>();
    const auto with = [shared, type, file = name, n = count](const char* kind, auto work) {
      add(text(kind, '/', type, '/', n, '/', file), [=] {
        const std::string path = text(CHARDIFF_SOURCE_DIR "/examples/models/", file, ".json");
        const Job* job = *shared ? &**shared : &shared->emplace(Job{n, io::read_mixture<Scalar>(path)});
        return [=] { benchmark::DoNotOptimize(work(*job)); };
      });
    };
    with("plain", [](const Job& job) { return sample(job.model, job.sampler, {.count = job.count}); });
    for (const Form form : {Form::moments, Form::exact}) {
      with(form_names().name(form).c_str(), [form](const Job& job) {
        return sample(job.model, job.sampler, {.count = job.count, .guide = Gradient{.form = form}});
      });
    }
    with("calibrated",
         [](const Job& job) { return sample(job.model, job.calibration, {.count = job.count}); });
    with("make-sketch", [](const Job& job) { return make_sketch(job.data); });
    with("calibrate",
         [](const Job& job) { return calibrate(job.model, job.sampler, job.sketch, {.count = job.count}); });
  }
}

#ifdef CHARDIFF_WITH_ONNX
/// The Fashion model at five steps. Its own samples, with a flat background, stand in for the data.
struct Fashion {
  Model<float> model = onnx::load_model<float>(CHARDIFF_SOURCE_DIR "/examples/models/fashion/unet.onnx");
  Sampler sampler{UniPc{.points = 3},
                  make_grid(model.schedule(),
                            {.steps = 5, .spacing = Spacing::karras, .sigma_max = 40, .sigma_min = 0.1})};
  Batch<float> data = sample(model, sampler, {.count = 4096}).samples.cwiseMax(-0.9F);
  Sketch<float> sketch = make_sketch(data, model.options().shape);
  Calibration<float> calibration = calibrate(model, sampler, sketch, {.validate = false});
  Calibration<float> fitted = calibrate(model, 5, {.count = 16});
  std::uint64_t seed = 0;  // One sample, drawn again and again, would find its tables in the cache.
};

Fashion& fashion() {
  static Fashion shared;
  require(!shared.calibration.corrections.back().texture.empty(), "the timing must include the texture maps");
  return shared;
}

void add_fashion() {
  const auto with = [](const std::string& name, auto work) {
    add(name, [work] { return [work] { benchmark::DoNotOptimize(work(fashion())); }; });
  };
  for (const Index count : {1, 256, 4096}) {
    with(text("fashion/plain/", count),
         [=](Fashion& f) { return sample(f.model, f.sampler, {.count = count, .seed = ++f.seed}); });
    if (count == 4096) continue;
    with(text("fashion/replay/", count),
         [=](Fashion& f) { return sample(f.model, f.calibration, {.count = count, .seed = ++f.seed}); });
    with(text("fashion/fitted/", count),
         [=](Fashion& f) { return sample(f.model, f.fitted, {.count = count, .seed = ++f.seed}); });
  }
  with("fashion/fit/256", [](Fashion& f) { return calibrate(f.model, 5); });
  with("fashion/calibrate/4096",
       [](Fashion& f) { return calibrate(f.model, f.sampler, f.sketch, {.validate = false}); });
  with("fashion/sketch/4096", [](Fashion& f) { return make_sketch(f.data, f.model.options().shape); });
}
#else
void add_fashion() {}
#endif

}  // namespace

void add_jobs() {
  add_scores<float>("float");
  add_scores<double>("double");
  add_mixtures<float>("float");
  add_mixtures<double>("double");
  add_fashion();
}
