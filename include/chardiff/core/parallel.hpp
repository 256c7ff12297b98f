#pragma once

#include <algorithm>
#include <exception>
#include <vector>

#include "chardiff/core/batch.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif
#if __has_include(<pthread.h>)
#include <pthread.h>
#endif

namespace chardiff {

namespace detail {

/// Ours alone: OpenMP's own setting is shared with PyTorch and any other user of it. 0 follows that setting.
inline thread_local int chosen_threads = 0;

/// GCC's OpenMP waits for ever in a forked child for the threads that stayed with the parent.
inline bool forked = false;
#if defined(_OPENMP) && __has_include(<pthread.h>)
inline const int watching_forks = pthread_atfork(nullptr, nullptr, [] { forked = true; });
#endif

}  // namespace detail

/// How many threads the kernels use: by default OpenMP's setting. It is 1 without OpenMP, and in a forked
/// child.
inline int thread_count() {
#ifdef _OPENMP
  if (!detail::forked) return detail::chosen_threads > 0 ? detail::chosen_threads : omp_get_max_threads();
#endif
  return 1;
}

/// Sets it for work that the calling thread starts, and for no other library. Results never depend on it.
inline void set_thread_count(int threads) {
  require(threads >= 1 && threads <= 4096, "threads must be between 1 and 4096, got ", threads);
  detail::chosen_threads = threads;
}

namespace detail {

constexpr Index divide_up(Index count, Index size) { return (count + size - 1) / size; }
constexpr Index round_up(Index count, Index size) { return divide_up(count, size) * size; }

/// A reference to a `void(Index)` callable. Unlike std::function it never allocates.
class Task {
 public:
  template <class Work>
  explicit Task(const Work& work)
      : work_(&work), run_([](const void* stored, Index i) { (*static_cast<const Work*>(stored))(i); }) {}
  void operator()(Index i) const { run_(work_, i); }

 private:
  const void* work_;
  void (*run_)(const void*, Index);
};

inline void run_tasks(Index count, Task task) {
#ifdef _OPENMP
  if (const int threads = thread_count(); count > 1 && threads > 1 && omp_in_parallel() == 0) {
    std::exception_ptr failure;
    // A thread gets the same stretch of a batch each time, which it then finds in its own cache.
#pragma omp parallel for schedule(static) num_threads(threads)
    for (Index i = 0; i < count; ++i) {
      try {
        task(i);
      } catch (...) {
#pragma omp critical(chardiff_failure)
        failure = std::current_exception();
      }
    }
    if (failure) std::rethrow_exception(failure);
    return;
  }
#endif
  for (Index i = 0; i < count; ++i) task(i);
}

/// Calls `work(first, size)` on consecutive parts of [0, count), each at most `part` long, in parallel.
template <class Work>
void for_parts(Index count, Index part, const Work& work) {
  const auto one = [&](Index i) { work(i * part, std::min(part, count - i * part)); };
  run_tasks(divide_up(count, part), Task(one));
}

/// The same, in order on this thread.
template <class Work>
void for_tiles(Index count, Index tile, const Work& work) {
  for (Index first = 0; first < count; first += tile) work(first, std::min(tile, count - first));
}

/// The length of a part when [0, count) is shared out in at most `most` parts, in multiples of `grain`.
constexpr Index part_length(Index count, Index grain, Index most = 64) {
  return round_up(std::max<Index>(1, divide_up(count, most)), grain);
}

/// The fewest samples of this dimension that repay waking a thread, in whole tiles.
constexpr Index rows_worth_a_thread(Index dimension, Index tile) {
  return round_up(divide_up(1 << 13, dimension), tile);
}

/// Calls `work(j)` on [0, count) on this thread, in vector registers. No call may depend on another.
template <class Work>
void for_lanes(Index count, const Work& work) {
  // GCC needs to be told at -O2. Clang does not, and would warn wherever it cannot comply.
#if defined(_OPENMP) && !defined(__clang__)
#pragma omp simd
#endif
  for (Index j = 0; j < count; ++j) work(j);
}

/// Calls `work(i, j)` on each entry of a batch, in parallel and in vector registers.
template <class Work>
void for_entries(Index rows, Index columns, const Work& work) {
  for_parts(rows, divide_up(1 << 16, columns + 4), [&](Index first, Index size) {
    for (Index i = first; i < first + size; ++i) for_lanes(columns, [&](Index j) { work(i, j); });
  });
}

/// Calls `work(first, size, totals)` on parts of [0, count) in parallel, and returns the `width` totals.
/// The parts and the order in which they are added depend on the sizes alone, never on the thread count.
template <class Work>
std::vector<double> sum_parts(Index count, Index grain, Index width, const Work& work) {
  const Index part = part_length(count, grain, std::clamp<Index>((Index{1} << 19) / (width + 1), 8, 64));
  std::vector<std::vector<double>> totals(std::max<Index>(1, divide_up(count, part)));
  totals[0].resize(width);
  for_parts(count, part, [&](Index first, Index size) {
    totals[first / part].resize(width);
    work(first, size, totals[first / part].data());
  });
  for (std::size_t i = 1; i < totals.size(); ++i) {
    for (Index k = 0; k < width; ++k) totals[0][k] += totals[i][k];
  }
  return std::move(totals[0]);
}

}  // namespace detail
}  // namespace chardiff
