#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

namespace thops {

// One lock serves every Memo. A fork waits for it, so that the child finds none of them locked.
std::mutex& memo_mutex();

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
    const HashedKey hashed{key, std::hash<std::string_view>()(key)};
    {
      const std::lock_guard lock(memo_mutex());
      if (const auto found = values_.find(hashed); found != values_.end()) return found->second;
    }
    std::shared_ptr<const Value> value(new Value(make()));  // make_shared would have to move it
    Values forgotten;                                       // freed after the lock is
    const std::lock_guard lock(memo_mutex());
    if (values_.size() >= capacity_) forgotten.swap(values_);
    return values_.emplace(key, std::move(value)).first->second;
  }

  bool holds(std::string_view key) const {
    const HashedKey hashed{key, std::hash<std::string_view>()(key)};
    const std::lock_guard lock(memo_mutex());
    return values_.contains(hashed);
  }

  void clear() const {
    Values forgotten;
    const std::lock_guard lock(memo_mutex());
    forgotten.swap(values_);
  }

 private:
  // A long key is hashed before the lock is taken.
  struct HashedKey {
    std::string_view text;
    size_t hash;

    bool operator==(const std::string& other) const { return text == other; }
  };

  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
    using std::hash<std::string_view>::operator();
    size_t operator()(const HashedKey& key) const { return key.hash; }
  };

  using Values =
      std::unordered_map<std::string, std::shared_ptr<const Value>, Hash, std::equal_to<>>;

  size_t capacity_;
  mutable Values values_;
};

// The bytes of a value that has no padding, as a key.
template <class T>
std::string_view bytes_as_key(const T* values, size_t count = 1) {
  static_assert(std::has_unique_object_representations_v<T>);
  return {reinterpret_cast<const char*>(values), count * sizeof(T)};
}

}  // namespace thops
