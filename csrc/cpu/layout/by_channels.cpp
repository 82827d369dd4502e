// HWC to CHW and back, by byte shuffles within 16-byte cells. The shuffle patterns are data, so one
// loop serves every element size.
#include "cpu/layout/strategies.h"
#include "cpu/primitives/register_transpose.h"
#include "cpu/runtime/host.h"

#ifdef THOPS_HAS_BYTE_SHUFFLE

namespace thops::cpu::THOPS_ISA {
namespace {

using Bytes = Vector<uint8_t>;

constexpr int64_t kPieceBytes = 4096;  // of each plane

template <int Channels>
struct Patterns {
  // What cell `to` of the result takes from cell `from` of the source.
  uint8_t cells[Channels][Channels][16];

  Patterns(int width, bool to_planes) {
    std::memset(cells, kNoByte, sizeof cells);
    for (int interleaved = 0; interleaved < 16 * Channels; ++interleaved) {
      const int element = interleaved / width;
      const int planar = element % Channels * 16 + element / Channels * width + interleaved % width;
      const int from = to_planes ? interleaved : planar;
      const int to = to_planes ? planar : interleaved;
      cells[to / 16][from / 16][to % 16] = from % 16;
    }
  }
};

// Moves the bytes from `begin` to `end` of every plane. The last vector ends at `end`, even if it
// then starts before `begin`.
template <int Channels, bool ToPlanes>
void move_piece(const uint8_t* input, uint8_t* output, int64_t plane_stride, int64_t begin,
                int64_t end, const Patterns<Channels>& patterns) {
  Bytes pattern[Channels][Channels];
  unroll<Channels * Channels>([&](auto i) THOPS_INLINE_LAMBDA {
    pattern[i / Channels][i % Channels] = load_cells<uint8_t>(
        [&](int) THOPS_INLINE_LAMBDA { return patterns.cells[i / Channels][i % Channels]; });
  });
  for (int64_t next = begin; next < end; next += kVectorBytes) {
    const int64_t at = lesser(next, end - kVectorBytes);
    const auto interleaved = [&](int cell, int part) THOPS_INLINE_LAMBDA {
      return (at + cell * 16) * Channels + part * 16;
    };
    Bytes sources[Channels];
    unroll<Channels>([&](auto c) THOPS_INLINE_LAMBDA {
      const auto cell = [&](int i) THOPS_INLINE_LAMBDA { return input + interleaved(i, c); };
      sources[c] = ToPlanes ? load_cells<uint8_t>(cell) : load(input + c * plane_stride + at);
    });
    Bytes results[Channels] = {};
    unroll<Channels * Channels>([&](auto i) THOPS_INLINE_LAMBDA {
      results[i / Channels] |=
          shuffle_cells(sources[i % Channels], pattern[i / Channels][i % Channels]);
    });
    if constexpr (ToPlanes) {
      unroll<Channels>(
          [&](auto c) THOPS_INLINE_LAMBDA { store(output + c * plane_stride + at, results[c]); });
    } else {
      unroll<kVectorBytes / 16 * Channels>([&](auto i) THOPS_INLINE_LAMBDA {
        store(output + interleaved(i / Channels, i % Channels),
              cell_of<i / Channels>(results[i % Channels]));
      });
    }
  }
}

template <int Channels>
void move_channels(const PermuteProblem& problem, const ChannelView& view) {
  const Patterns<Channels> patterns(problem.plan.run_bytes, view.to_planes);
  const auto move = view.to_planes ? move_piece<Channels, true> : move_piece<Channels, false>;
  const int64_t pieces = ceil_div(view.plane_bytes, kPieceBytes);
  const int64_t grain =
      grain_for(lesser(view.plane_bytes, kPieceBytes) * Channels, kCopyBytesPerThread);
  parallel_for(pieces * view.batch.count(), grain, [&](int64_t begin, int64_t end) {
    for (int64_t piece = begin; piece < end; ++piece) {
      const Offsets at = view.batch.locate(piece / pieces);
      const int64_t start = piece % pieces * kPieceBytes;
      move(reinterpret_cast<const uint8_t*>(problem.input + at.input),
           reinterpret_cast<uint8_t*>(problem.output + at.output), view.plane_stride, start,
           lesser(start + kPieceBytes, view.plane_bytes), patterns);
    }
  });
}

}  // namespace

void permute_by_channels(const PermuteProblem& problem, const ChannelView& view) {
  if (view.channels == 2) return move_channels<2>(problem, view);
  if (view.channels == 3) return move_channels<3>(problem, view);
  move_channels<4>(problem, view);
}

}  // namespace thops::cpu::THOPS_ISA

#endif
