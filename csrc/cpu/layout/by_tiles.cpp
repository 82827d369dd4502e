// The last dim moves: blocks that fit in cache are transposed in registers, a strip of 16 bytes of
// every input row at a time.
#include "cpu/layout/strategies.h"
#include "cpu/primitives/copy_bytes.h"
#include "cpu/primitives/register_transpose.h"
#include "cpu/runtime/host.h"

namespace thops::cpu::THOPS_ISA {
namespace {

constexpr int kRowsAhead = 8;

template <int Width>
class BlockTransposer {
 public:
  // A 16-byte element is a whole cell, which the loads alone put in place.
  using Lane = std::make_unsigned_t<BitsOf<std::byte[Width]>>;
  static constexpr int kStripWidth = 16 / Width;
  static constexpr int kRowsPerVector = kVectorBytes / Width;

  BlockTransposer(const MatrixView& view, const CpuTransposeTuning& tuning, int64_t block_x,
                  int64_t block_y)
      : view_(view),
        staged_reads_(tuning.staged_reads != 0),
        staged_writes_(tuning.staged_writes != 0),
        streaming_(tuning.streaming != 0 && block_y * Width >= 2 * kCacheLineBytes),
        stage_pitch_(padded(block_x * Width)),
        strip_pitch_(padded(round_up(block_y, kRowsPerVector) * Width)),
        rows_(round_up(block_y, kRowsPerVector)),
        stage_(staged_reads_ ? block_y * stage_pitch_ : 0),
        strip_(kStripWidth * strip_pitch_) {}

  ~BlockTransposer() {
    if (streaming_) finish_streaming();
  }

  // `input` and `output` are the matrix's. A last strip is moved back to end with the block.
  void transpose(const std::byte* input, std::byte* output, int64_t first_x, int64_t size_x,
                 int64_t first_y, int64_t size_y) {
    if (size_x < kStripWidth) {
      first_x -= kStripWidth - size_x;
      size_x = kStripWidth;
    }
    find_rows(input + first_x * Width, size_x, first_y, size_y);
    for (int64_t next = 0; next < size_x; next += kStripWidth) {
      const int64_t x = lesser(next, size_x - kStripWidth);
      std::byte* targets[kStripWidth];
      for (int i = 0; i < kStripWidth; ++i) {
        targets[i] = output + view_.x.locate(first_x + x + i).output + first_y * Width;
      }
      if (!staged_writes_ && size_y >= kRowsPerVector) {
        transpose_strip(x, size_y, [&](int i) THOPS_INLINE_LAMBDA { return targets[i]; });
        continue;
      }
      std::byte* const strip = strip_.data();
      const int64_t pitch = strip_pitch_;
      transpose_strip(x, round_up(size_y, kRowsPerVector),
                      [=](int i) THOPS_INLINE_LAMBDA { return strip + i * pitch; });
      for (int i = 0; i < kStripWidth; ++i) {
        if (streaming_) {
          stream_bytes(targets[i], strip + i * pitch, size_y * Width);
        } else {
          copy_bytes(targets[i], strip + i * pitch, size_y * Width);
        }
      }
    }
  }

 private:
  static int64_t padded(int64_t bytes) {
    return bytes < kCacheLineBytes ? round_up(bytes, 16) : in_odd_lines<std::byte>(bytes);
  }

  void find_rows(const std::byte* input, int64_t size_x, int64_t first_y, int64_t size_y) {
    const std::byte** const rows = rows_.data();
    if (view_.y.rank() == 1) {
      const int64_t stride = view_.y.locate(1).input;
      for (int64_t y = 0; y < size_y; ++y) rows[y] = input + (first_y + y) * stride;
    } else {
      for (int64_t y = 0; y < size_y; ++y) rows[y] = input + view_.y.locate(first_y + y).input;
    }
    if (staged_reads_) {
      std::byte* staged = stage_.data();
      const int64_t pitch = stage_pitch_;
      for (int64_t y = 0; y < size_y; ++y, staged += pitch) {
        if (y + kRowsAhead < size_y) prefetch_bytes(rows[y + kRowsAhead], size_x * Width);
        copy_bytes(staged, rows[y], size_x * Width);
        rows[y] = staged;
      }
    }
    for (int64_t y = size_y; y % kRowsPerVector != 0; ++y) rows[y] = rows[0];
  }

  // `size_y` is a vector or more; the last vector is moved back to end with it.
  template <class Target>
  THOPS_INLINE void transpose_strip(int64_t x, int64_t size_y, Target target) const {
    const std::byte* const* const rows = rows_.data();
    for (int64_t next = 0; next < size_y; next += kRowsPerVector) {
      const int64_t y = lesser(next, size_y - kRowsPerVector);
      const auto row = [&](int r) THOPS_INLINE_LAMBDA {
        return reinterpret_cast<const Lane*>(rows[y + r] + x * Width);
      };
      if constexpr (Width == 16) {
        store(target(0) + y * Width, load_cells<Lane>(row));
      } else {
        Vector<Lane> columns[kStripWidth];
        load_transposed<Lane>(row, columns);
        unroll<kStripWidth>([&](auto i)
                                THOPS_INLINE_LAMBDA { store(target(i) + y * Width, columns[i]); });
      }
    }
  }

  const MatrixView& view_;
  const bool staged_reads_;
  const bool staged_writes_;
  const bool streaming_;
  const int64_t stage_pitch_;
  const int64_t strip_pitch_;
  Buffer<const std::byte*> rows_;
  Buffer<std::byte> stage_;
  Buffer<std::byte> strip_;
};

template <int Width>
void transpose_matrices(const PermuteProblem& problem, const MatrixView& view) {
  const bool is_aligned = starts_on_cache_lines(problem, view.y.count() * Width);
  const auto tuning = problem.tuning->get<CpuTransposeTuning>(
      Width, problem.plan.bytes,
      is_aligned ? Tunable::CpuTranspose : Tunable::CpuUnalignedTranspose);
  const int64_t block_x = lesser<int64_t>(view.x.count(), tuning.read_bytes / Width);
  const int64_t block_y = lesser<int64_t>(view.y.count(), tuning.write_bytes / Width);
  const int64_t blocks_x = ceil_div(view.x.count(), block_x);
  const int64_t blocks_y = ceil_div(view.y.count(), block_y);
  const int64_t grain = grain_for(block_x * block_y * Width, kCopyBytesPerThread);
  parallel_for(blocks_x * blocks_y * view.batch.count(), grain, [&](int64_t begin, int64_t end) {
    BlockTransposer<Width> transposer(view, tuning, block_x, block_y);
    for (int64_t block = begin; block < end; ++block) {
      const int64_t y = block % blocks_y * block_y;
      const int64_t x = block / blocks_y % blocks_x * block_x;
      const Offsets at = view.batch.locate(block / blocks_y / blocks_x);
      transposer.transpose(problem.input + at.input, problem.output + at.output, x,
                           lesser(block_x, view.x.count() - x), y,
                           lesser(block_y, view.y.count() - y));
    }
  });
}

}  // namespace

void permute_by_tiles(const PermuteProblem& problem, const MatrixView& view) {
  with_width(problem.plan.run_bytes, [&](auto width) { transpose_matrices<width>(problem, view); });
}

}  // namespace thops::cpu::THOPS_ISA
