#include "chardiff/guide/gradient.hpp"
#include "support/quality.hpp"

namespace gradient_quality_tests {

using namespace chardiff;
using testing::Target;

TEST_CASE("The exact gradient improves Euler-Maruyama, and leaves a converged run alone", "[quality]") {
  const Target plane(testing::example_mixture<float>("plane").components());
  const Gradient exact{.form = Form::exact};
  CHECK(plane.compare(testing::sampler("euler-maruyama", 10), exact, 8192).ratio < 0.8);
  CHECK(plane.compare(testing::sampler("dpmpp-2m", 30), exact).ratio < 1.05);
}

TEST_CASE("The exact gradient keeps samples on narrow modes and thin planes", "[quality]") {
  for (const auto& components : {testing::ring(), testing::thin_plane()}) {
    const Target target(components);
    for (const auto& [solver, steps] : {std::pair{"ddim", 5}, {"euler-maruyama", 10}, {"dpmpp-2m", 30}}) {
      CAPTURE(components.size(), solver, steps);
      target.compare(testing::sampler(solver, steps), Gradient{.form = Form::exact}).check_not_worse();
    }
  }
}

}  // namespace gradient_quality_tests
