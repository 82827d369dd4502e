#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

namespace thops {

// Remembers values by name, for any number of threads. When full it forgets them all; callers that
// still hold one keep it alive.
template <class Value>
class Memo {
 public:
  explicit Memo(size_t capacity = 256) : capacity_(capacity) {}

  // `make` runs without the lock, so that a slow one holds up no other key. Threads that race for
  // one key may each run it, but get the same value.
  template <class Make>
  std::shared_ptr<const Value> get(std::string_view key, Make make) const {
    {
      const std::lock_guard lock(mutex_);
      if (const auto found = values_.find(key); found != values_.end()) return found->second;
    }
    std::shared_ptr<const Value> value(new Value(make()));  // make_shared would have to move it
    const std::lock_guard lock(mutex_);
    if (values_.size() >= capacity_) values_.clear();
    return values_.emplace(key, std::move(value)).first->second;
  }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  size_t capacity_;
  mutable std::mutex mutex_;
  mutable std::unordered_map<std::string, std::shared_ptr<const Value>, Hash, std::equal_to<>>
      values_;
};

// The bytes of a value that has no padding, as a key.
template <class T>
std::string_view bytes_as_key(const T* values, size_t count = 1) {
  static_assert(std::has_unique_object_representations_v<T>);
  return {reinterpret_cast<const char*>(values), count * sizeof(T)};
}

}  // namespace thops
