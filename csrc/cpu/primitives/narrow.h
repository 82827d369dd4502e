#pragma once

#include "core/base/float_formats.h"
#include "cpu/primitives/simd.h"

namespace thops::cpu::THOPS_ISA {

// A vector of floats as Float16 or BFloat16, rounded to nearest even.
template <class Half>
THOPS_INLINE void store_rounded(Half* target, Vector<float> values) {
  using Words = Vector<uint32_t>;
  if constexpr (std::is_same_v<Half, BFloat16>) {
    const auto bits = Words(values);
    const Words rounded = (bits & 0x7fffffffU) > 0x7f800000U
                              ? Words{} + 0x7fc0U
                              : (bits + 0x7fffU + (bits >> 16 & 1)) >> 16;
    store(target, __builtin_convertvector(rounded, Vector<uint16_t, kVectorBytes / 2>));
  } else {
#if defined(__AVX512F__)
    store(target, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__AVX2__)
    store(target, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__aarch64__)
    store(target, vcvt_f16_f32(values));
#else
    for (int lane = 0; lane < kLanes<float>; ++lane) target[lane] = to_float16(values[lane]);
#endif
  }
}

// Any number of floats, also as they are.
template <class Float>
THOPS_INLINE void store_rounded(Float* target, const float* values, int count) {
  int done = 0;
  if constexpr (kIsHalfWidthFloat<Float>) {
    for (; done + kLanes<float> <= count; done += kLanes<float>)
      store_rounded(target + done, load(values + done));
  }
  for (; done < count; ++done) target[done] = convert<Float>(values[done]);
}

}  // namespace thops::cpu::THOPS_ISA
