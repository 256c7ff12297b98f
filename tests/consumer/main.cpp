#include <chardiff/core/noise.hpp>
#include <chardiff/io/diffusers.hpp>
#include <chardiff/metric/density.hpp>
#include <cmath>

#if defined(__AVX__) && !defined(OWN_FLAGS)
#error "chardiff must not choose the vector instructions of a project that uses it"
#endif

int main() {
  if (std::abs(chardiff::Noise{}.batch<float>(1, 10000).norm() - 100) > 3) return 1;
  const auto normal = [](const chardiff::Batch<double>& u) {
    return chardiff::ChfValues((-u.array().square() / 2).exp());
  };
  const double peak = chardiff::fft::density(normal, {{-8, 8, 64}})(32, 0);
  const auto config = chardiff::io::SchedulerConfig::parse(R"({"_class_name": "DDIMScheduler"})");
  return std::abs(peak - 0.3989423) < 1e-6 && config.schedule().last_time == 999 ? 0 : 1;
}
