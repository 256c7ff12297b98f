#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <string_view>
#include <utility>

#include "chardiff/core/finite.hpp"
#include "chardiff/core/parallel.hpp"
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

/// Calls `visit(index of the first, rows)` on this rank's share of a source, a few million values at a time.
template <class Scalar, class Visit>
void read_chunks(const Source<Scalar>& source, const char* stage, const Reporter& reporter, const Team& team,
                 const Visit& visit) {
  const Index dimension = source.shape.dimension();
  const Index share = team.share(source.count);
  const Index least = std::clamp<Index>((Index{1} << 24) / dimension, 1, 384);
  for_tiles(share, std::clamp<Index>((Index{1} << 22) / dimension, least, 1 << 17),
            [&](Index done, Index size) {
              if (reporter) reporter(stage, static_cast<double>(done) / static_cast<double>(share));
              const Index first = team.first(source.count) + done;
              Batch<Scalar> x = source.read(first, size);
              require_size(x, size, dimension, "the data");
              require_finite(x, "the data", first);
              visit(first, x);
            });
}

/// A few numbers for each of some evenly spread rows of a stream.
template <class Scalar>
class Excerpt {
 public:
  Excerpt(Index count, Index width)
      : count_(count),
        values_(Batch<Scalar>::Zero(std::min({count, Index{1} << 18, (Index{1} << 23) / width}), width)) {}

  /// `measure(rows, out)` writes the numbers of some of x's rows. `first` is x's place in the stream.
  template <class Measure>
  void add(ConstView<Scalar> x, Index first, const Measure& measure) {
    std::vector<Index> rows;
    Index next = std::max<Index>(0, first * values_.rows() / count_ - 1);
    const auto pick = [&](Index k) {
      return k < values_.rows() ? spread_pick(k, values_.rows(), count_) : count_;
    };
    while (pick(next) < first) ++next;
    for (Index k = next; pick(k) < first + x.rows(); ++k) rows.push_back(pick(k) - first);
    for_parts(std::ssize(rows), rows_worth_a_thread(x.cols(), 48), [&](Index from, Index size) {
      measure(gather(x, std::span(rows).subspan(from, size)), View<Scalar>(values_).slice(next + from, size));
    });
  }

  Batch<Scalar> finish(const Team& team) {
    share_rows<Scalar>(values_, team);
    return std::move(values_);
  }

 private:
  Index count_;
  Batch<Scalar> values_;
};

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
    read_chunks(source_, "frames", reporter_, {}, [&](Index first, Batch<Scalar>& x) {
      for (; filled < held_out_ && position(filled) < first + x.rows(); ++filled)
        all.row(filled) = x.row(position(filled) - first);
    });
    return all;
  }

  /// Calls `visit(rows, index of the first among the kept rows)` on this rank's share of the kept rows.
  template <class Visit>
  void pass(const char* stage, const Team& team, const Visit& visit) const {
    Index skipped = 0;
    read_chunks(source_, stage, reporter_, team, [&](Index first, Batch<Scalar>& x) {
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

  const Source<Scalar>& source_;
  Index held_out_;
  Reporter reporter_;
};

}  // namespace detail
}  // namespace chardiff
