// The box filter of uint8, whose sums are exact in 16 bits: twice the lanes of floats, and a
// running sum down the columns. It rounds as the general kernel does, since both round the exact
// mean.
#include "cpu/filters/bands.h"
#include "cpu/filters/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

constexpr int kMaxCount = 256;

void widen_run(const uint8_t* __restrict source, int64_t count, uint16_t* __restrict target) {
  for (int64_t i = 0; i < count; ++i) target[i] = source[i];
}

// Divides by keeping the high half of a 16-bit product, and shifting that.
struct Reciprocal {
  uint16_t divisor;  // 2 or more
  int shift = ceil_log2(divisor) - 1;
  uint16_t factor = ceil_div(1 << (16 + shift), divisor);

  // True of every divisor up to 185.
  bool is_exact_for_means() const {
    const int unit = 1 << (16 + shift);
    return (factor * divisor - unit) * (255 * divisor + divisor / 2) < unit;
  }
};

template <bool HasTies>
void divide_run(const uint16_t* __restrict sums, int count, Reciprocal by,
                uint8_t* __restrict target) {
  for (int i = 0; i < count; ++i) {
    const uint16_t raised = sums[i] + by.divisor / 2;
    const uint16_t high = uint32_t{raised} * by.factor >> 16;
    const uint16_t mean = high >> (by.shift & 7);  // the mask lets the compiler stay in 16 bits
    target[i] = HasTies && static_cast<uint16_t>(mean * by.divisor) == raised ? mean & ~1U : mean;
  }
}

class MeanWorker {
 public:
  MeanWorker(const LinearProblem& problem, int width)
      : problem_(problem),
        loaded_(1, width + problem.stencil.axes[kX].window - 1, problem.stencil.axes[kX].before),
        swept_(problem.stencil.axes[kY].window + 1, width) {}

  void operator()(const Band& band) {
    const Stencil& stencil = problem_.stencil;
    const int height = stencil.axes[kY].window;
    const Reciprocal by{static_cast<uint16_t>(stencil.window_count())};
    uint16_t* const sums = swept_[height];
    std::fill_n(swept_[0], (height + 1) * swept_.pitch(), 0);
    for (int64_t i = 0; i < band.rows.end - band.rows.begin + height - 1; ++i) {
      const int64_t y = band.rows.begin - stencil.axes[kY].before + i;
      load_row(loaded_[0], stencil, static_cast<const uint8_t*>(problem_.input) + band.image.input,
               band, band.z, y,
               static_cast<uint16_t>(stencil.border == Border::Constant ? problem_.value : 0),
               widen_run);
      replace_row(sums, swept_[i % height], band.width,
                  {stencil, problem_.input, 1, band, band.z, y + 1});
      if (i < height - 1) continue;
      auto* target = static_cast<uint8_t*>(problem_.output) +
                     band.output_row(stencil, band.rows.begin + i - (height - 1));
      (by.divisor % 2 == 0 ? divide_run<true> : divide_run<false>)(sums, band.width, by, target);
    }
  }

 private:
  // The loaded row's sums along x take the place of `oldest`, there and in `sums`.
  void replace_row(uint16_t* sums, uint16_t* oldest, int width, Upcoming next) const {
    const uint16_t* const row = loaded_[0];
    const int taps = problem_.stencil.axes[kX].window;
    for (int x = 0; x < width; x += kGroupLanes<uint16_t>) {
      next.fetch_group<uint16_t>(x);
      const auto at = [x](int v) THOPS_INLINE_LAMBDA { return x + v * kLanes<uint16_t>; };
      Vector<uint16_t> newest[kGroupVectors] = {};
      for (int tap = 0; tap < taps; ++tap) {
        unroll<kGroupVectors>([&](auto v)
                                  THOPS_INLINE_LAMBDA { newest[v] += load(row + at(v) + tap); });
      }
      unroll<kGroupVectors>([&](auto v) THOPS_INLINE_LAMBDA {
        store(sums + at(v), load(sums + at(v)) + newest[v] - load(oldest + at(v)));
        store(oldest + at(v), newest[v]);
      });
    }
  }

  const LinearProblem& problem_;
  Rows<uint16_t> loaded_;
  Rows<uint16_t> swept_;  // and one for the sums
};

bool is_mean_of_bytes(const LinearProblem& problem) {
  const Stencil& stencil = problem.stencil;
  const int64_t count = stencil.window_count();
  const double value = stencil.border == Border::Constant ? problem.value : 0;
  if (problem.dtype != DType::UInt8 || problem.output_dtype != DType::UInt8 || problem.is_dense ||
      problem.sums_along(kZ) || count < 2 || count > kMaxCount ||
      !Reciprocal{static_cast<uint16_t>(count)}.is_exact_for_means() ||
      problem.divisor != static_cast<double>(count) ||
      value != std::floor(std::clamp(value, 0.0, 255.0))) {
    return false;
  }
  for (const int axis : {kY, kX}) {
    for (int tap = 0; tap < stencil.axes[axis].window; ++tap) {
      if (problem.weight<float>(axis, tap) != 1) return false;
    }
  }
  return true;
}

}  // namespace

bool mean_of_bytes(const LinearProblem& problem) {
  if (!is_mean_of_bytes(problem)) return false;
  const int width = band_width<uint16_t>(problem.stencil, problem.stencil.axes[kY].window + 1);
  for_each_band(problem.stencil, width, 2, [&] { return MeanWorker(problem, width); });
  return true;
}

}  // namespace thops::cpu::THOPS_ISA
