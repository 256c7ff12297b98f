#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "chardiff/core/kept.hpp"

namespace chardiff {

/// Holds a model's long runs until a calibration has succeeded, so that another try need not make them again.
/// A set of runs has a name, and a batch for each step. Copies of a Model share one memory, and so do the
/// models that wrap it.
template <class Scalar>
class Memory {
 public:
  using Array = std::shared_ptr<const detail::Kept<Scalar>>;

  Memory() = default;
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  virtual ~Memory() = default;

  /// Null if it was not kept.
  virtual Array find(const std::string& name, int step) {
    const std::scoped_lock lock(mutex_);
    const auto found = runs_.find({name, step});
    return found == runs_.end() ? nullptr : found->second;
  }

  virtual void keep(const std::string& name, int step, const Array& values) {
    const std::scoped_lock lock(mutex_);
    runs_[{name, step}] = values;
  }

  /// Told that the model did not make the runs of this name. Returns whether the name is now free.
  virtual bool give_up(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(runs_, [&](const auto& entry) { return entry.first.first == name; });
    return true;
  }

  /// Told that the calibration which used these runs has succeeded.
  virtual void finish(const std::string& /*name*/) {
    const std::scoped_lock lock(mutex_);
    runs_.clear();
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<std::string, int>, Array> runs_;
};

}  // namespace chardiff
