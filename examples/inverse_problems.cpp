// Inpaints, deblurs and upsamples Fashion-MNIST test images with one unconditional model.
// Usage: inverse_problems [PICTURE.png [STEPS]]

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <print>
#include <vector>

#include "chardiff/condition/blur.hpp"
#include "chardiff/condition/posterior.hpp"
#include "chardiff/io/npy.hpp"
#include "chardiff/io/picture.hpp"
#include "chardiff/onnx/model.hpp"
#include "chardiff/precompiled.hpp"

namespace {

using namespace chardiff;

constexpr float noise = 0.05F;

/// The mean over images of the peak signal-to-noise ratio in dB, for pixels in [-1, 1].
double psnr(const Batch<float>& x, const Batch<float>& truth) {
  const Batch<float> error = x.cwiseMax(-1).cwiseMin(1) - truth;
  return 10 * (4 / error.array().square().rowwise().mean()).log10().mean();
}

void restore(const io::Path& picture, int steps) {
  const io::Path folder = io::Path(CHARDIFF_SOURCE_DIR) / "examples/models/fashion";
  const Model<float> prior = onnx::load_model<float>(folder / "unet.onnx");
  const Batch<float> images = io::NpyReader(folder / "test-images.npy").read<float>();
  const Shape& shape = prior.options().shape;
  const auto column = [](const Batch<float>& x) { return io::tile_sheet<float>(x, {1, 28, 28}, 1); };
  std::vector<io::Picture> panels{column(images)};

  // `as_image` shows an observation at the size of the original.
  const auto solve = [&](const char* task, const auto& map, const auto& as_image) {
    const Batch<float> y =
        map.apply(images) + noise * Noise{1}.batch<float>(images.rows(), map.measurements());
    const Model<float> model = posterior(prior, Observation<float>(map, y, noise));
    const Result<float> result =
        sample(model, posterior_sampler(model.schedule(), steps), {.count = images.rows()});
    std::println("{:<10} {:11.1f} dB {:11.1f} dB {:14}", task, psnr(as_image(y), images),
                 psnr(result.samples, images), result.model_calls);
    panels.push_back(column(as_image(y)));
    panels.push_back(column(result.samples));
  };

  Batch<float> keep = Batch<float>::Ones(28, 28);
  keep.block(8, 8, 12, 12).setZero();
  const Mask<float> mask(shape, keep);
  const Downsample<float> downsample(shape, 4);
  std::println("{:<10} {:>14} {:>14} {:>14}", "task", "PSNR observed", "PSNR restored", "model calls");
  solve("inpaint", mask, [&](const Batch<float>& y) { return mask.adjoint(y); });
  solve("deblur", fft::Blur<float>::gaussian(shape, 1.5), [](const Batch<float>& y) { return y; });
  solve("upsample", downsample,
        [&](const Batch<float>& y) { return Batch<float>(16 * downsample.adjoint(y)); });

  io::Picture::row(panels).save(picture);
  std::println("{}: the originals, then each task's observation and restoration", picture.string());
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const double steps = argc > 2 ? std::strtod(argv[2], nullptr) : posterior_steps;
    require(argc <= 3 && (argc < 2 || io::Path(argv[1]).extension() == ".png") && steps >= 1 && steps <= 1000,
            "usage: inverse_problems [PICTURE.png [STEPS, from 1 to 1000]]");
    restore(argc > 1 ? argv[1] : "inverse_problems.png", static_cast<int>(steps));
  } catch (const std::exception& error) {
    std::println(stderr, "inverse_problems: {}", error.what());
    return 1;
  }
  return 0;
}
