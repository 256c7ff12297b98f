#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "chardiff/io/diffusers/settings.hpp"

namespace chardiff::detail::diffusers {

/// Entry i of `torch.linspace`, which counts from the nearer end.
template <class Real>
Real linspace(double start, double end, int i, int count) {
  const Real step = (static_cast<Real>(end) - static_cast<Real>(start)) / static_cast<Real>(count - 1);
  return i < count / 2 ? std::fma(step, static_cast<Real>(i), static_cast<Real>(start))
                       : std::fma(step, static_cast<Real>(i + 1 - count), static_cast<Real>(end));
}

/// The Laplace schedule (Hang et al. 2024), with diffusers' guards.
inline std::vector<double> laplace_betas(int count) {
  const auto signal = [&](int i) {
    const double offset = 0.5 - 1.0 * i / count;
    const double snr = std::pow(1 - 2 * std::abs(offset) + 1e-6, -0.5 * std::copysign(1, offset));
    return std::sqrt(snr / (1 + snr));
  };
  std::vector<double> all(count);
  for (int i = 0; i < count; ++i) all[i] = std::min(1 - signal(i + 1) / signal(i), 0.999);
  return all;
}

/// The betas that the config names, computed in this precision.
template <class Real>
std::vector<double> named_betas(const Settings& settings) {
  if (!settings["trained_betas"].is_null()) return settings["trained_betas"].numbers();
  enum class Curve { linear, scaled, cosine, sigmoid, exponential, laplace };
  const auto curve = settings.choice<Curve>("beta_schedule", {{"linear", Curve::linear},
                                                              {"scaled_linear", Curve::scaled},
                                                              {"squaredcos_cap_v2", Curve::cosine},
                                                              {"sigmoid", Curve::sigmoid},
                                                              {"exp", Curve::exponential},
                                                              {"laplace", Curve::laplace}});
  const int count = settings.timesteps();
  if (curve == Curve::cosine) return Schedule::beta_table({.betas = Betas::cosine, .timesteps = count});
  if (curve == Curve::laplace) return laplace_betas(count);
  std::vector<double> all(count, -std::expm1(-12.0 / count));
  if (curve == Curve::exponential) return all;
  const double start = settings["beta_start"].number();
  const double end = settings["beta_end"].number();
  for (int i = 0; i < count; ++i) {
    const Real root = linspace<Real>(std::sqrt(start), std::sqrt(end), i, count);
    all[i] = curve == Curve::linear ? linspace<Real>(start, end, i, count)
             : curve == Curve::scaled
                 ? root * root
                 : std::lerp(start, end, 1 / (1 + std::exp(-linspace<double>(-6, 6, i, count))));
  }
  return all;
}

/// Those, after CogVideoX's division of each signal-to-noise ratio by a constant.
template <class Real>
std::vector<double> betas(const Settings& settings) {
  std::vector<double> all = named_betas<Real>(settings);
  const double scale = settings.number("snr_shift_scale", 1);
  require(scale > 0 && std::isfinite(scale), "snr_shift_scale must be positive, got ", scale);
  if (scale == 1) return all;
  double signal = 1;
  double before = 1;
  for (double& beta : all) {
    signal *= 1 - beta;
    const double shifted = signal / (scale + (1 - scale) * signal);
    beta = 1 - shifted / std::exchange(before, shifted);
  }
  return all;
}

/// The levels that the model was trained on.
inline Schedule schedule(const Settings& settings) {
  require(!settings.flag("invert_sigmas"), "invert_sigmas is not supported");
  if (settings.is_flow()) return Schedule::flow(settings.timesteps());
  if (settings.is_edm())
    return Schedule::edm(settings["sigma_min"].number(), settings["sigma_max"].number(),
                         settings["sigma_data"].number(), settings.is_cosine());
  Schedule table = Schedule::from_betas(betas<double>(settings), settings.flag("rescale_betas_zero_snr"));
  if (settings.word("timestep_type") != "continuous" || settings.word("prediction_type") != "v_prediction")
    return table;
  // Stable Video Diffusion's network is inside EDM's preconditioning.
  return Schedule::edm(settings.number("sigma_min", table.ratios.front()),
                       settings.number("sigma_max", std::min(table.ratios.back(), 4096.0)), 1);
}

/// sigma / alpha at each timestep, with the float32 rounding of diffusers. That moves the smallest by 1e-4,
/// which is enough to change which timestep a Karras level rounds to.
inline std::vector<double> rounded_ratios(const Settings& settings) {
  const auto products = [](const std::vector<float>& factors) {
    std::vector<float> all;
    all.reserve(factors.size());
    double product = 1;
    for (const float factor : factors) all.push_back(static_cast<float>(product *= factor));
    return all;
  };
  std::vector<float> factors;
  for (const double beta : betas<float>(settings)) factors.push_back(1 - static_cast<float>(beta));
  std::vector<float> signal = products(factors);
  if (settings.flag("rescale_betas_zero_snr")) {
    const float first = std::sqrt(signal.front());
    const float last = std::sqrt(signal.back());
    float before = 1;
    for (std::size_t i = 0; i < signal.size(); ++i) {
      const float alpha = (std::sqrt(signal[i]) - last) * (first / (first - last));
      factors[i] = 1 - (1 - alpha * alpha / before);
      before = alpha * alpha;
    }
    signal = products(factors);
    // The classes that work in sigma / alpha need it finite.
    if (!settings.is(Kind::ddpm, Kind::ddim)) signal.back() = 0x1p-24F;
  }
  std::vector<double> ratios;
  ratios.reserve(signal.size());
  for (const float share : signal) ratios.push_back(std::sqrt((1 - share) / share));
  return ratios;
}

}  // namespace chardiff::detail::diffusers
