#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

// What a kernel sees of tuning: a plain struct of parameters, read from a table. No parameter may
// change a bit of any result.
namespace thops {

enum class Tunable : uint8_t {
  CpuTranspose,
  CpuUnalignedTranspose,
  CpuPermute,
  CudaTranspose,
  CudaUnalignedTranspose,
  CudaPermute,
  CudaSeparable,
  CudaWideSeparable,
};
inline constexpr int kTunables = 8;

// Transposes whose rows do not start with a cache line (CPU) or a 16-byte word (CUDA) want longer
// writes, and so have entries of their own, of the same shape.
struct CpuTransposeTuning {
  static constexpr Tunable kKernel = Tunable::CpuTranspose;
  int read_bytes;     // of a block, along the input's rows
  int write_bytes;    // and along the output's
  int staged_reads;   // copy each block to a buffer, where its rows do not compete for cache sets
  int staged_writes;  // finish rows in a buffer, and write each in one go
  int streaming;      // write those past the caches
};

struct CpuPermuteTuning {
  static constexpr Tunable kKernel = Tunable::CpuPermute;
  int box_kib;
  int write_bias;  // how many times longer a box is in the output than in the input
  int prefetch;    // the next box: 1 its input, 2 its output too
  int streaming;   // write whole cache lines past the caches
};

struct CudaTransposeTuning {
  static constexpr Tunable kKernel = Tunable::CudaTranspose;
  int tile_x;    // elements along the input's rows
  int tile_y;    // and along the output's
  int work;      // 16-byte accesses per thread
  int padding;   // accesses added to each row in shared memory
  int y_first;   // consecutive blocks are neighbours in the output instead of the input
  int diagonal;  // and are shifted along the other side too
};

struct CudaPermuteTuning {
  static constexpr Tunable kKernel = Tunable::CudaPermute;
  int threads;
  int write_bias;
};

// Windows of up to kMaxNarrowWindow and wider ones have entries of their own.
struct CudaSeparableTuning {
  static constexpr Tunable kKernel = Tunable::CudaSeparable;
  static constexpr int kMaxNarrowWindow = 8;
  // Tuning files may hold kTexture, which runs as kReadOnly: creating a texture would break a graph
  // capture on another thread.
  enum ReadPath { kPlain, kReadOnly, kTexture };

  int block_x;
  int block_y;
  int pixels;     // per thread, in a column
  int tile;       // load the input into shared memory first
  int read_path;  // a ReadPath
  int padding;    // of the tile's rows to an odd number of 16-byte words
};

// The members of one of those structs, in order.
using Configuration = std::array<int, 8>;

template <class Tuning>
Tuning unpack_configuration(const Configuration& configuration) {
  static_assert(sizeof(Tuning) <= sizeof(Configuration));
  Tuning tuning;
  std::memcpy(&tuning, configuration.data(), sizeof tuning);
  return tuning;
}

enum class SizeClass : uint8_t { Small, Medium, Large };
inline constexpr int kSizeClasses = 3;

// By the input's bytes: too few to fill a device, few enough for its cache, or more.
constexpr SizeClass size_class_of(int64_t bytes) {
  if (bytes < 1 << 20) return SizeClass::Small;
  return bytes < 32 << 20 ? SizeClass::Medium : SizeClass::Large;
}

struct TuningKey {
  Tunable kernel;
  int element_bytes;  // 1, 2, 4, 8 or 16
  SizeClass size;

  bool operator==(const TuningKey&) const = default;
};

// The configurations of one device.
class TuningTable {
 public:
  Configuration& operator[](TuningKey key) { return configurations_[slot(key)]; }
  const Configuration& operator[](TuningKey key) const { return configurations_[slot(key)]; }

  template <class Tuning>
  Tuning get(int element_bytes, int64_t input_bytes, Tunable kernel = Tuning::kKernel) const {
    return unpack_configuration<Tuning>(
        (*this)[{kernel, element_bytes, size_class_of(input_bytes)}]);
  }

 private:
  static constexpr int kWidths = 5;

  static int slot(TuningKey key) {
    const int width = std::countr_zero(static_cast<unsigned>(key.element_bytes));
    return (static_cast<int>(key.kernel) * kWidths + width) * kSizeClasses +
           static_cast<int>(key.size);
  }

  Configuration configurations_[kTunables * kWidths * kSizeClasses] = {};
};

}  // namespace thops
