// Timings of the kernels. benchmarks/speed.py runs these beside the peers.

#include "chardiff/chardiff.hpp"
#include "timing.hpp"

namespace {

using namespace chardiff;

template <class Scalar>
void add_dense(const char* type) {
  for (const auto& [rows, dimension, count] : {std::array<Index, 3>{16384, 2, 1024},
                                               {16384, 8, 1024},
                                               {16384, 64, 1024},
                                               {4096, 784, 1024},
                                               {256, 5, 100},
                                               {163840, 8, 1024},
                                               {16384, 640, 1024},
                                               {16384, 8, 10240}}) {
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

/// A fitted run of five steps, from given model outputs; and the patch ChF distance with its gradient.
void add_fitted() {
  for (const auto& [rows, channels, side] :
       {std::array<Index, 3>{1, 1, 28}, {256, 1, 28}, {16, 3, 32}, {1, 4, 64}, {3, 5, 47}, {1, 16, 128}}) {
    const Shape shape{channels, side, side};
    const std::string size = text("/float/", rows, '/', channels, '/', side);
    add("fitted" + size, [=, n = rows] {
      const auto denoise = [](ConstView<float> x, const Level& level, View<float> out) {
        out = (x.array() * static_cast<float>(level.alpha / (level.sigma * level.sigma + 0.1))).tanh();
      };
      const Model<float> model(denoise, {.shape = shape, .predicts = Prediction::clean});
      return [calibration = calibrate(model, 5, {.count = 8, .validate = false, .refine = false}),
              output = Noise{1}.batch<float>(n, shape.dimension())] {
        Batch<float> x = output;
        calibration.start(x);
        for (Stepper<float> stepper(calibration.sampler); !stepper.done(); stepper.advance(x, output))
          stepper.prepare(x);
      };
    });
    add("patches" + size, [=, n = rows, c = channels] {
      const Batch<float> x = Noise{}.batch<float>(n + 1, shape.dimension());
      const PatchChf<float> distance(x, Volume::of(shape), std::vector<double>(c));
      return [=, u = distance.draw(64, {}), gradient = x]() mutable {
        detail::for_parts(
            n, 1, [&](Index i, Index /*size*/) { distance(&x(i, 0), &x(i + 1, 0), u, &gradient(i, 0)); });
      };
    });
  }
}

/// One random rotation, or 64 random axes in many dimensions.
template <class Scalar>
void add_sliced(const char* type) {
  for (const auto& [rows, dimension] :
       {std::array<Index, 2>{65536, 2}, {16384, 32}, {4096, 784}, {163840, 32}, {4096, 7840}, {512, 5}}) {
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
        const detail::SliceMap<Scalar> map(in.first, Scalar(1e-6) * fit(x).value().coefficients());
        return [=]() mutable { replay ? map.apply(x) : benchmark::DoNotOptimize(fit(x)); };
      });
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  add_dense<float>("float");
  add_dense<double>("double");
  add_steps<float>("float");
  add_steps<double>("double");
  add_fitted();
  add_sliced<float>("float");
  add_sliced<double>("double");
  add_jobs();
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
