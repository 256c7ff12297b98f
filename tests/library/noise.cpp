#include "chardiff/core/noise.hpp"

#include "chardiff/core/product.hpp"
#include "support/check.hpp"

namespace noise_tests {

using namespace chardiff;

TEST_CASE("Threefry gives the known answers of its authors' Random123 library") {
  const auto encrypt = [](std::uint32_t word) {
    std::array<std::array<detail::Words, 4>, 1> state;
    state[0].fill(detail::Words(word));
    detail::threefry(state, {word, word, word, word});
    return std::array{state[0][0].get(0), state[0][1].get(0), state[0][2].get(0), state[0][3].get(0)};
  };
  CHECK(encrypt(0) == std::array<std::uint32_t, 4>{0x9c6ca96a, 0xe17eae66, 0xfc10ecd4, 0x5256a7d8});
  CHECK(encrypt(0xffffffff) == std::array<std::uint32_t, 4>{0x2a881696, 0x57012287, 0xf6c7446e, 0xa16a6732});
}

TEST_CASE("Noise has the moments of independent unit normals") {
  const Index count = 1 << 20;
  const Eigen::ArrayXd z = Noise{1}.batch<double>(count, 1);
  const double error = 4 / std::sqrt(count);
  CHECK(std::abs(z.mean()) < error);
  CHECK(std::abs(z.square().mean() - 1) < error * std::sqrt(2));
  CHECK(std::abs(z.square().square().mean() - 3) < error * std::sqrt(96));
  for (const Index lag : {1, 16, 64, 128, 256}) {
    CHECK(std::abs((z.head(count - lag) * z.tail(count - lag)).mean()) < error);
    CHECK(std::abs((z.head(count - lag) * z.tail(count - lag)).square().mean() - 1) < error * std::sqrt(8));
  }
  for (const Noise other : {Noise{2}, Noise{1}.at(1), Noise{1, Purpose::frames}, Noise{1 + (1ULL << 32)}}) {
    CHECK(std::abs((z * Eigen::ArrayXd(other.batch<double>(count, 1))).mean()) < error);
  }
}

TEST_CASE("A sample's noise depends on its index alone") {
  const Batch<float> all = Noise{3}.batch<float>(5000, 7);
  CHECK(Noise{3}.batch<float>(11, 7, 4321) == all.middleRows(4321, 11));
  CHECK(Noise{3}.batch<double>(5000, 7).cast<float>() == all);
}

TEMPLATE_TEST_CASE("The vector sine and cosine are accurate", "", float, double) {
  double worst = 0;
  for (int i = -30000; i < 30000; ++i) {
    const auto turns = static_cast<TestType>(i * 1.0007e-4);
    const auto wave = detail::wave<TestType>(detail::Pack<TestType>(turns));
    const long double angle = 2 * 3.14159265358979323846264338L * turns;
    worst = std::max<double>({worst, static_cast<double>(std::abs(wave.cos.get(0) - std::cos(angle))),
                              static_cast<double>(std::abs(wave.sin.get(0) - std::sin(angle)))});
  }
  CHECK(worst < 10 * std::numeric_limits<TestType>::epsilon());
}

TEMPLATE_TEST_CASE("The packed product agrees with Eigen at ragged sizes", "", float, double) {
  for (const auto& [rows, inner, columns] :
       {std::array<Index, 3>{1, 1, 1}, {7, 3, 17}, {100, 1100, 70}, {13, 64, 128}}) {
    const Batch<TestType> x = Noise{1}.batch<TestType>(rows, inner);
    const Batch<TestType> matrix = Noise{2}.batch<TestType>(inner, columns);
    const Batch<TestType> expected = x.lazyProduct(matrix);
    CHECK(testing::relative_error(detail::product(x, detail::PackedMatrix<TestType>(matrix)), expected) <
          20 * std::numeric_limits<TestType>::epsilon());
  }
}

}  // namespace noise_tests
