#pragma once

#include <algorithm>
#include <functional>
#include <string_view>
#include <utility>

#include "chardiff/core/finite.hpp"
#include "chardiff/core/select.hpp"
#include "chardiff/core/team.hpp"

namespace chardiff {

/// Told the stage of a long job and the share of it that is done. It may throw to stop the job.
using Reporter = std::function<void(std::string_view stage, double share)>;

/// Samples that are read a few rows at a time, so that they need not fit in memory.
template <class Scalar>
struct Source {
  Index count = 0;
  Shape shape{};
  std::function<Batch<Scalar>(Index first, Index rows)> read{};

  /// Of rows in memory, which must outlive the source. By default they are vectors.
  static Source of(ConstView<Scalar> x, Shape shape = {}) {
    return {x.rows(), shape.empty() ? Shape{x.cols()} : std::move(shape),
            [x](Index first, Index rows) { return x.slice(first, rows); }};
  }
};

namespace detail {

/// A source split in two: a few evenly spread rows that are held out, and the rest.
template <class Scalar>
class SplitSource {
 public:
  SplitSource(const Source<Scalar>& source, Index held_out, Reporter reporter)
      : source_(source), held_out_(held_out), reporter_(std::move(reporter)) {}

  [[nodiscard]] Index kept() const { return source_.count - held_out_; }

  [[nodiscard]] Batch<Scalar> held_out() const {
    Batch<Scalar> all(held_out_, source_.shape.dimension());
    Index filled = 0;
    chunks("frames", {}, [&](Index first, Batch<Scalar>& x) {
      for (; filled < held_out_ && position(filled) < first + x.rows(); ++filled)
        all.row(filled) = x.row(position(filled) - first);
    });
    return all;
  }

  /// Calls `visit(rows, index of the first among the kept rows)` on this rank's share of the kept rows.
  template <class Visit>
  void pass(const char* stage, const Team& team, const Visit& visit) const {
    Index skipped = 0;
    chunks(stage, team, [&](Index first, Batch<Scalar>& x) {
      while (skipped < held_out_ && position(skipped) < first) ++skipped;
      const Index index = first - skipped;
      Index rows = 0;
      for (Index i = 0; i < x.rows(); ++i) {
        if (skipped < held_out_ && position(skipped) == first + i) {
          ++skipped;
        } else {
          x.row(rows++) = x.row(i);
        }
      }
      if (rows > 0) visit(ConstView<Scalar>(x).slice(0, rows), index);
    });
  }

 private:
  [[nodiscard]] Index position(Index k) const { return spread_pick(k, held_out_, source_.count); }

  template <class Visit>
  void chunks(const char* stage, const Team& team, const Visit& visit) const {
    const Index dimension = source_.shape.dimension();
    const Index share = team.share(source_.count);
    for_tiles(share, std::clamp<Index>((Index{1} << 22) / dimension, 384, 1 << 17),
              [&](Index done, Index size) {
                if (reporter_) reporter_(stage, static_cast<double>(done) / static_cast<double>(share));
                const Index first = team.first(source_.count) + done;
                Batch<Scalar> x = source_.read(first, size);
                require_size(x, size, dimension, "the data");
                require_finite(x, "the data", first);
                visit(first, x);
              });
  }

  const Source<Scalar>& source_;
  Index held_out_;
  Reporter reporter_;
};

}  // namespace detail
}  // namespace chardiff
