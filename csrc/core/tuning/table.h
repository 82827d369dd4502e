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

// The members of a family's struct of parameters, which are all ints.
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
