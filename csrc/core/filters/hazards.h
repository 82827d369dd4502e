#pragma once

#include <cstdint>
#include <type_traits>

#include "core/base/float_formats.h"

namespace thops {

// Kernels report the inputs that could spoil a sum whose true value is finite, and RepairColumn
// then runs. Watching the results instead would make NaN-holding images pay for that too.
struct Hazards {
  enum class Kind : uint8_t {
    None,
    Huge,  // finite, and at least the square root of the largest number
    HugeOrNotFinite
  };

  Kind kind = Kind::None;

  // A kernel reports by writing the call's own `ticket` there, so that it need not be cleared
  // first. Old contents that happen to equal it cost a needless look at the results, and change
  // none.
  int* met = nullptr;
  int ticket = 1;

  // How far a number's leading word, without its sign, is above that of the first huge number. The
  // least of several tells whether any is a hazard. `Words` may be a vector.
  template <class Work, class Words>
  static THOPS_INLINE Words excess_of_word(Words word) {
    return (word << 1) - kFirstHuge<Work>;
  }

  template <class Work>
  static THOPS_INLINE uint32_t excess_of(Work number) {
    using Bits = std::conditional_t<sizeof(Work) == 4, uint32_t, uint64_t>;
    return excess_of_word<Work>(
        static_cast<uint32_t>(bits_as<Bits>(number) >> (8 * sizeof(Work) - 32)));
  }

  template <class Work, class Words>
  THOPS_INLINE auto include_excess(Words excess) const {
    return excess <
           (kind == Kind::None ? 0 : (kind == Kind::Huge ? 1U << 30 : 0 - kFirstHuge<Work>));
  }

  template <class Work>
  THOPS_INLINE bool include(Work number) const {
    return include_excess<Work>(excess_of(number));
  }

  THOPS_INLINE void report() const {
#ifdef __CUDA_ARCH__
    *met = ticket;
#else
    if (__atomic_load_n(met, __ATOMIC_RELAXED) != ticket)
      __atomic_store_n(met, ticket, __ATOMIC_RELAXED);
#endif
  }

 private:
  template <class Work>
  static constexpr uint32_t kFirstHuge = (sizeof(Work) == 4 ? 0x5f800000U : 0x5ff00000U) << 1;
};

}  // namespace thops
