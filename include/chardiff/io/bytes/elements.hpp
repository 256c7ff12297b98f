#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

#include "chardiff/core/batch.hpp"

namespace chardiff::detail {

static_assert(std::endian::native == std::endian::little, "files are written as they lie in memory");

/// How the numbers of an array are stored, in NumPy's terms.
struct ElementType {
  char kind = 'f';  ///< f: float, i: signed, u: unsigned, b: boolean, V: bfloat16, which NumPy does not know.
  Index bytes = 4;
  bool big_endian = false;

  /// Converts each element of `stored` and writes them `stride` apart.
  template <class Scalar>
  void decode(std::string_view stored, Scalar* out, Index stride = 1) const {
    const auto as = [&]<class Stored>(bool matches, Stored /*tag*/) {
      if (!matches || bytes != sizeof(Stored)) return false;
      for (std::size_t i = 0; i < stored.size() / sizeof(Stored); ++i) {
        std::array<char, sizeof(Stored)> raw;
        std::copy_n(stored.data() + i * sizeof(Stored), sizeof(Stored), raw.data());
        if (big_endian) std::ranges::reverse(raw);
        // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number here
        out[static_cast<Index>(i) * stride] = static_cast<Scalar>(std::bit_cast<Stored>(raw));
      }
      return true;
    };
    const bool known = as(kind == 'f', float{}) || as(kind == 'f', double{}) ||
                       as(kind == 'f', Half<Eigen::half>{}) || as(kind == 'V', Half<Eigen::bfloat16>{}) ||
                       as(kind == 'u' || kind == 'b', std::uint8_t{}) || as(kind == 'u', std::uint16_t{}) ||
                       as(kind == 'u', std::uint32_t{}) || as(kind == 'u', std::uint64_t{}) ||
                       as(kind == 'i', std::int8_t{}) || as(kind == 'i', std::int16_t{}) ||
                       as(kind == 'i', std::int32_t{}) || as(kind == 'i', std::int64_t{});
    require(known, "the element type ", kind, bytes, " is not supported; save real numbers, such as float32");
  }

 private:
  template <class Format>
  struct Half {
    std::uint16_t bits;
    template <class Scalar>
    explicit operator Scalar() const {
      return static_cast<float>(Eigen::numext::bit_cast<Format>(bits));
    }
  };
};

}  // namespace chardiff::detail
