// Gives the results of a filter with a footprint the bits that their keys lost. A first pass looks
// at the input, because most images have one kind of NaN and of zero, and then need no search.
#include "core/filters/footprint_pixels.h"
#include "cpu/filters/key_rows.h"
#include "cpu/filters/pixels.h"
#include "cpu/filters/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

constexpr int64_t kPiece = 4096;

template <class Key>
class LossyBits {
 public:
  explicit LossyBits(const KeyedProblem<Key>& problem) : codec_(problem.codec) {
    const auto constant = static_cast<Key>(problem.value_bits);
    if (codec_.constant_is_lossy()) watch(&constant, 1);
    const Stencil& stencil = problem.stencil;
    const Axis& along = stencil.axes[kX];
    const PixelSet all(stencil);
    const int64_t pieces = ceil_div(along.size, kPiece);
    parallel_for(all.rows(stencil) * pieces, grain_for(lesser(along.size, kPiece), 64 << 10),
                 [&](int64_t begin, int64_t end) {
                   Key gathered[kPiece];
                   for (int64_t i = begin; i < end; ++i) {
                     const Pixel first = all.in_row(all.row_start(stencil, i / pieces), stencil,
                                                    i % pieces * kPiece);
                     const auto count = static_cast<int>(lesser(along.size - first.at[kX], kPiece));
                     const Key* elements =
                         static_cast<const Key*>(problem.input) + input_offset(stencil, first);
                     if (along.stride != 1) gather_run(elements, along.stride, count, gathered);
                     watch(along.stride == 1 ? elements : gathered, count);
                   }
                 });
  }

  Key nan() const { return set_in_a_nan_; }
  bool has_one_nan() const { return (set_in_a_nan_ & clear_in_a_nan_) == 0; }
  bool has_minus_zero() const { return has_minus_zero_ != 0; }

 private:
  void watch(const Key* elements, int count) {
    const WindowCodec<Key> codec = codec_;
    Key set = 0;
    Key clear = 0;
    Key minus_zero = 0;
#pragma omp simd reduction(| : set, clear, minus_zero)
    for (int i = 0; i < count; ++i) {
      const Key if_nan = codec.is_lossy(static_cast<Key>(elements[i] & kMaxKey<Key>)) ? -1 : 0;
      set |= elements[i] & if_nan;
      clear |= ~elements[i] & if_nan;
      minus_zero |= elements[i] == kMinKey<Key>;
    }
    // Most calls add nothing, and then leave the cache line shared.
    if ((set & ~set_in_a_nan_) != 0) set_in_a_nan_ |= set;
    if ((clear & ~clear_in_a_nan_) != 0) clear_in_a_nan_ |= clear;
    if ((minus_zero & ~has_minus_zero_) != 0) has_minus_zero_ = 1;
  }

  WindowCodec<Key> codec_;
  std::atomic<Key> set_in_a_nan_ = 0;
  std::atomic<Key> clear_in_a_nan_ = 0;
  std::atomic<Key> has_minus_zero_ = 0;
};

template <class Key>
struct SearchForBits : FootprintKeys<Key> {
  bool searches_nans;
  bool searches_zeros;

  void operator()(const Pixel& pixel) const {
    const Key key = this->codec.encode(this->result_of(pixel));
    if (key == 0 ? searches_zeros : searches_nans && key == kMaxKey<Key>)
      this->restore_result(pixel, this->footprint);
  }
};

template <class Key>
void restore(const FootprintKeys<Key>& problem) {
  const LossyBits<Key> seen(problem);
  if (seen.has_one_nan() && seen.nan() != 0) {
    parallel_for(problem.stencil.pixels(), 64 << 10, [&](int64_t begin, int64_t end) {
      Key* const results = static_cast<Key*>(problem.output) + begin;
      map_run(results, end - begin, results,
              [codec = problem.codec, nan = broadcast(seen.nan())](Vector<Key> bits)
                  THOPS_INLINE_LAMBDA { return codec.is_lossy(bits & kMaxKey<Key>) ? nan : bits; });
    });
  }
  if (!seen.has_one_nan() || seen.has_minus_zero())
    for_each_pixel(SearchForBits<Key>{problem, !seen.has_one_nan(), seen.has_minus_zero()});
}

}  // namespace

void restore_in_footprint(const RankProblem& problem) {
  with_key_type(problem.dtype, [&]<class Key>(Key) {
    if constexpr (sizeof(Key) > 1) restore(FootprintKeys<Key>(problem));
  });
}

}  // namespace thops::cpu::THOPS_ISA
