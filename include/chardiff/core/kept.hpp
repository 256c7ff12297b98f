#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <memory>
#include <string>
#include <system_error>
#include <utility>

#include "chardiff/core/batch.hpp"

namespace chardiff::detail {

/// A file with no name, which the system removes however the program ends. It lies in $TMPDIR, or else in
/// /var/tmp, since /tmp is often memory.
class SpillFile {
 public:
  SpillFile() {
    const char* given = std::getenv("TMPDIR");
    folder_ = given != nullptr && *given != '\0' ? given : "/var/tmp";
    std::string name = folder_ + "/chardiff-XXXXXX";
    descriptor_ = mkostemp(name.data(), O_CLOEXEC);
    check(descriptor_ >= 0);
    unlink(name.c_str());
  }
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;
  ~SpillFile() { close(descriptor_); }

  /// Returns where the bytes begin.
  Index append(const void* bytes, Index size) {
    whole(&pwrite, static_cast<const char*>(bytes), size, size_);
    return std::exchange(size_, size_ + size);
  }

  void read(void* bytes, Index size, Index at) const { whole(&pread, static_cast<char*>(bytes), size, at); }

 private:
  void whole(auto transfer, auto* bytes, Index size, Index at) const {
    for (Index done = 0; done < size;) {
      const auto moved = transfer(descriptor_, bytes + done, size - done, at + done);
      if (moved < 0 && errno == EINTR) continue;
      check(moved > 0);
      done += moved;
    }
  }

  void check(bool done) const {
    if (!done)
      fail("long runs this large are kept on disk, but in ", folder_, ": ",
           std::generic_category().message(errno),
           "; set TMPDIR to a folder with room, or give a smaller count");
  }

  std::string folder_;
  int descriptor_ = -1;
  Index size_ = 0;
};

/// A batch that is written once and read often, from memory or from a file.
template <class Scalar>
class Kept {
 public:
  explicit Kept(Batch<Scalar> values, std::shared_ptr<SpillFile> file = {})
      : rows_(values.rows()), columns_(values.cols()), file_(std::move(file)) {
    if (file_) {
      at_ = file_->append(values.data(), values.size() * sizeof(Scalar));
    } else {
      values_ = std::move(values);
    }
  }

  [[nodiscard]] Index rows() const { return rows_; }
  [[nodiscard]] Index cols() const { return columns_; }
  [[nodiscard]] bool spilled() const { return file_ != nullptr; }

  /// `size` values from the `first` on. `room` is for as many, and may be what is returned.
  const Scalar* read(Index first, Index size, Scalar* room) const {
    if (!file_) return values_.data() + first;
    file_->read(room, size * sizeof(Scalar), at_ + first * sizeof(Scalar));
    return room;
  }

  [[nodiscard]] Batch<Scalar> all() const {
    if (!file_) return values_;
    Batch<Scalar> values(rows_, columns_);
    read(0, values.size(), values.data());
    return values;
  }

 private:
  Index rows_, columns_;
  Batch<Scalar> values_;
  std::shared_ptr<SpillFile> file_;
  Index at_ = 0;
};

}  // namespace chardiff::detail
