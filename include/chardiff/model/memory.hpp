#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "chardiff/core/batch.hpp"

namespace chardiff {

/// What has been learnt from a model at some cost, so that it is not asked again. Copies of a Model share
/// one.
template <class Scalar>
class Memory {
 public:
  using Array = std::shared_ptr<const Batch<Scalar>>;

  Memory() = default;
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  virtual ~Memory() = default;

  /// A part of the long runs of a calibration that did not finish, or null.
  virtual Array find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = runs_.find(key);
    return found == runs_.end() ? nullptr : found->second;
  }

  virtual void keep(const std::string& key, const Array& values) {
    const std::scoped_lock lock(mutex_);
    runs_[key] = values;
  }

  virtual void forget_runs() {
    const std::scoped_lock lock(mutex_);
    runs_.clear();
  }

  /// Told that a calibration has succeeded.
  virtual void finish() { forget_runs(); }

  /// Whether the model has been seen to match a calibration's signature.
  [[nodiscard]] bool matched(const std::string& signature) const {
    const std::scoped_lock lock(mutex_);
    return signatures_.contains(signature);
  }

  void note_match(const std::string& signature) {
    const std::scoped_lock lock(mutex_);
    signatures_.insert(signature);
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::string, Array> runs_;
  std::set<std::string> signatures_;
};

}  // namespace chardiff
