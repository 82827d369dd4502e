#pragma once

#include <cstddef>
#include <cstdint>

// Threads and memory for the CPU kernels. They come from the program that hosts the kernels, so
// that its settings hold, and nothing here depends on it.
namespace thops::cpu {

struct Host {
  using RangeCall = void (*)(const void* body, int64_t begin, int64_t end);

  int (*available_threads)();
  void (*run_in_parallel)(int64_t count, int64_t grain, RangeCall call, const void* body);
  void* (*allocate)(size_t bytes);  // aligned to 64 bytes
  void (*release)(void* memory);
};

const Host& host();

// The threads that a parallel_for started here would use: 1 inside another.
inline int available_threads() {
  return host().available_threads();
}

// Calls body(begin, end) on ranges that cover [0, count), on the host's threads, with about `grain`
// items or more in each.
template <class Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  if (count <= grain) return body(0, count);
  host().run_in_parallel(
      count, grain,
      [](const void* erased, int64_t begin, int64_t end) {
        (*static_cast<const Body*>(erased))(begin, end);
      },
      &body);
}

// The grain for items of `elements_each` elements: waking a thread costs about as much as
// `elements_per_thread` of them.
constexpr int64_t grain_for(int64_t elements_each, int64_t elements_per_thread) {
  return (elements_per_thread + elements_each - 1) / elements_each;
}

// Uninitialised scratch memory, aligned to 64 bytes: on the stack if small, else from the host's
// allocator.
template <class T>
class Buffer {
 public:
  explicit Buffer(int64_t count = 0) { reserve(count); }
  ~Buffer() { release(); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  // Does not keep the contents.
  void reserve(int64_t count) {
    const size_t bytes = static_cast<size_t>(count) * sizeof(T);
    if (bytes <= capacity_) return;
    void* larger = host().allocate(bytes);
    release();
    memory_ = larger;
    capacity_ = bytes;
  }

  T* data() const { return static_cast<T*>(memory_); }
  T& operator[](int64_t index) const { return data()[index]; }

 private:
  void release() {
    if (memory_ != local_) host().release(memory_);
  }

  alignas(64) unsigned char local_[8192];
  void* memory_ = local_;
  size_t capacity_ = sizeof(local_);
};

// Calls body(part, begin, end) on `parts` equal parts of [0, count), in parallel.
template <class Body>
void parallel_parts(int64_t count, int64_t parts, const Body& body) {
  parallel_for(parts, 1, [&](int64_t first, int64_t last) {
    for (int64_t part = first; part < last; ++part)
      body(part, part * count / parts, (part + 1) * count / parts);
  });
}

}  // namespace thops::cpu
