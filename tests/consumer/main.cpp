#include <chardiff/io/json.hpp>
#include <chardiff/metric/density.hpp>
#include <cmath>

int main() {
  const auto normal = [](const chardiff::Batch<double>& u) {
    return chardiff::ChfValues((-u.array().square() / 2).exp());
  };
  const double peak = chardiff::fft::density(normal, {{-8, 8, 64}})(32, 0);
  return std::abs(peak - chardiff::io::Json::parse("0.3989423").number()) < 1e-6 ? 0 : 1;
}
