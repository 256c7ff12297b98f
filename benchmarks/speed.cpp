// Timings of the kernels and of whole runs. benchmarks/speed.py runs these beside the peers.

#include <benchmark/benchmark.h>

#include "chardiff/chardiff.hpp"

#ifdef CHARDIFF_WITH_ONNX
#include "chardiff/onnx/model.hpp"
#endif

namespace {

using namespace chardiff;

/// `prepare` makes the inputs once, and returns the work to time.
template <class Prepare>
void add(const std::string& name, Prepare prepare) {
  const auto run = [prepare](benchmark::State& state) {
    auto work = prepare();
    work();
    while (state.KeepRunning()) work();
  };
  benchmark::RegisterBenchmark(name.c_str(), run)->UseRealTime();
}

template <class Scalar>
void add_dense(const char* type) {
  for (const auto& [rows, dimension, count] : {std::array<Index, 3>{16384, 2, 1024},
                                               {16384, 8, 1024},
                                               {16384, 64, 1024},
                                               {4096, 784, 1024},
                                               {256, 5, 100},
                                               {163840, 2, 1024}}) {
    for (const bool gradient : {false, true}) {
      add(text(gradient ? "gradient/" : "ecf/", type, '/', rows, '/', dimension, '/', count),
          [=, n = rows, d = dimension, m = count] {
            return [gradient, x = Noise{}.batch<Scalar>(n, d),
                    u = make_frequencies<Scalar>(d, {.count = m, .scale = 1 / std::sqrt(d)}),
                    target = ChfValues(ChfValues::Zero(m))] {
              gradient ? benchmark::DoNotOptimize(chf_distance_gradient(x, u, target))
                       : benchmark::DoNotOptimize(ecf(x, u));
            };
          });
    }
  }
}

/// One step, from a given model output, in place.
template <class Scalar>
void add_steps(const char* type) {
  for (const auto& [rows, dimension] : {std::array<Index, 2>{256, 3072}, {1, 16384}}) {
    for (const char* solver : {"ddpm", "dpmpp-2m-sde", "unipc-2"}) {
      benchmark::RegisterBenchmark(
          text("step/", type, '/', solver, '/', rows, '/', dimension).c_str(),
          [=, n = rows, d = dimension](benchmark::State& state) {
            const Sampler sampler{
                make_solver(solver),
                make_grid(Schedule::discrete(), {.steps = 500, .spacing = Spacing::trailing})};
            const Batch<Scalar> output = Noise{1}.batch<Scalar>(n, d);
            Batch<Scalar> x = output;
            std::optional<Stepper<Scalar>> stepper;
            while (state.KeepRunning()) {
              if (!stepper || stepper->done()) {
                state.PauseTiming();
                x = output;
                stepper.emplace(sampler, StepOptions<Scalar>{.predicts = Prediction::noise});
                state.ResumeTiming();
              }
              stepper->prepare(x);
              stepper->advance(x, output);
            }
          })
          ->UseRealTime();
    }
  }
}

/// One random rotation, or 64 random axes in many dimensions.
template <class Scalar>
void add_sliced(const char* type) {
  for (const auto& [rows, dimension] :
       {std::array<Index, 2>{65536, 2}, {16384, 32}, {4096, 784}, {163840, 32}}) {
    const auto inputs = [n = rows, d = dimension] {
      const FramePointer<Scalar> frame =
          make_frame<Scalar>({"axes", random_axes<Scalar>(std::min<Index>(d, 64), d, {})}, {d});
      return std::pair{frame, Batch<Scalar>(Noise{}.batch<Scalar>(n, d).array().cube())};
    };
    const auto sketch = [](const FramePointer<Scalar>& frame, const Batch<Scalar>& data) {
      detail::SliceSketcher<Scalar> sketcher(frame, data);
      sketcher.add(data);
      sketcher.end_moments({});
      sketcher.add(data);
      return sketcher.finish({});
    };
    const std::string size = text('/', type, '/', rows, '/', dimension);
    add("sketch" + size,
        [=] { return [=, in = inputs()] { benchmark::DoNotOptimize(sketch(in.first, in.second)); }; });
    for (const bool replay : {false, true}) {
      add((replay ? "replay" : "fit") + size, [=] {
        const auto in = inputs();
        const auto fit = [slices = sketch(in.first, in.second)](const Batch<Scalar>& x) {
          return detail::fit_slices<Scalar>(x, {0.9, 0.4}, slices, x.rows(), {});
        };
        Batch<Scalar> x = Noise{1}.batch<Scalar>(in.second.rows(), in.second.cols());
        // A weak map, so that applying it again and again keeps the batch in range.
        const SliceMap<Scalar> map(in.first, Scalar(1e-6) * fit(x).value().coefficients());
        return [=]() mutable { replay ? map.apply(x) : benchmark::DoNotOptimize(fit(x)); };
      });
    }
  }
}

#ifdef CHARDIFF_WITH_ONNX
/// The Fashion model at five steps. Its own samples, with a flat background, stand in for the data.
struct Fashion {
  Model<float> model = onnx::load_model<float>(CHARDIFF_SOURCE_DIR "/examples/models/fashion/unet.onnx",
                                               {.predicts = Prediction::v});
  Sampler sampler{UniPc{.points = 3},
                  make_grid(model.schedule(),
                            {.steps = 5, .spacing = Spacing::karras, .sigma_max = 40, .sigma_min = 0.1})};
  Batch<float> data = sample(model, sampler, {.count = 4096}).samples.cwiseMax(-0.9F);
  Sketch<float> sketch = make_sketch(data, model.options().shape);
  Calibration<float> calibration = calibrate(model, sampler, sketch, {.validate = false});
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
         [=](Fashion& f) { return sample(f.model, f.sampler, {.count = count}); });
    if (count < 4096)
      with(text("fashion/replay/", count),
           [=](Fashion& f) { return sample(f.model, f.calibration, {.count = count}); });
  }
  with("fashion/calibrate/4096",
       [](Fashion& f) { return calibrate(f.model, f.sampler, f.sketch, {.validate = false}); });
  with("fashion/sketch/4096", [](Fashion& f) { return make_sketch(f.data, f.model.options().shape); });
}
#else
void add_fashion() {}
#endif

}  // namespace

int main(int argc, char** argv) {
  add_dense<float>("float");
  add_dense<double>("double");
  add_steps<float>("float");
  add_steps<double>("double");
  add_sliced<float>("float");
  add_sliced<double>("double");
  add_fashion();
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
