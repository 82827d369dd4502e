#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/base/arithmetic.h"
#include "core/base/unroll.h"

// BLAKE3 cuts a message into chunks and hashes each to a node. Neighbouring nodes merge in pairs,
// an odd last one moving up unchanged, until the root is left. So any aligned run of 2^k chunks or
// nodes can be reduced by itself, and so can the shorter run that ends a message.
namespace thops::blake3_tree {

static_assert(std::endian::native == std::endian::little, "words are read as they lie in memory");

inline constexpr int kBlockBytes = 64;
inline constexpr int kChunkBytes = 1024;
inline constexpr int kNodeBytes = 32;

enum Flags : uint32_t {
  kChunkStart = 1,
  kChunkEnd = 2,
  kParent = 4,
  kRoot = 8,
  kKeyed = 16,
  kContext = 32,
  kKeyMaterial = 64,
};

// The default is the plain hash, whose key is the specification's IV.
struct Mode {
  uint32_t key[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                     0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
  uint32_t flags = 0;
};

// What one compression takes. A Word is a uint32_t, or a vector with one message in each lane.
template <class Word>
struct Block {
  Word chain[8];
  Word message[16];
  Word counter_low;
  Word counter_high;
  uint32_t bytes;
  uint32_t flags;
};

// Each round permutes the message of the one before.
THOPS_INLINE constexpr int scheduled_word(int round, int position) {
  constexpr int kPermutation[16] = {2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8};
  for (; round > 0; --round) position = kPermutation[position];
  return position;
}

// Half of a round: mixes the state's four columns, or its four diagonals. They advance together,
// which spares the processor from finding the independent work far ahead. `unit` has the device's
// best `add(a, b)` and `rotate<bits>(a)`, to the right.
template <int Round, int Diagonal, class Word, class Unit>
THOPS_INLINE void mix(Word (&state)[16], const Word (&message)[16], Unit unit) {
  unroll<8>([&](auto step) THOPS_INLINE_LAMBDA {
    constexpr int kHalf = decltype(step)::value / 4;
    constexpr int kStage = decltype(step)::value % 4;
    unroll<4>([&](auto column) THOPS_INLINE_LAMBDA {
      constexpr int kColumn = decltype(column)::value;
      constexpr int kWord = scheduled_word(Round, 8 * Diagonal + 2 * kColumn + kHalf);
      [[maybe_unused]] Word& a = state[kColumn];
      [[maybe_unused]] Word& b = state[4 + (kColumn + Diagonal) % 4];
      [[maybe_unused]] Word& c = state[8 + (kColumn + 2 * Diagonal) % 4];
      [[maybe_unused]] Word& d = state[12 + (kColumn + 3 * Diagonal) % 4];
      if constexpr (kStage == 0) a = unit.add(unit.add(a, message[kWord]), b);
      if constexpr (kStage == 1) d = unit.template rotate < kHalf == 0 ? 16 : 8 > (d ^ a);
      if constexpr (kStage == 2) c = unit.add(c, d);
      if constexpr (kStage == 3) b = unit.template rotate < kHalf == 0 ? 12 : 7 > (b ^ c);
    });
  });
}

// The first 8 words of `result` are the next chain, or a node. Only a root uses the rest.
template <class Word, class Unit>
THOPS_INLINE void compress(const Block<Word>& block, Word (&result)[16], Unit unit) {
  constexpr Mode kPlain{};
  Word state[16];
  unroll<8>([&](auto i) THOPS_INLINE_LAMBDA { state[i] = block.chain[i]; });
  state[8] = Word{} + kPlain.key[0];
  state[9] = Word{} + kPlain.key[1];
  state[10] = Word{} + kPlain.key[2];
  state[11] = Word{} + kPlain.key[3];
  state[12] = block.counter_low;
  state[13] = block.counter_high;
  state[14] = Word{} + block.bytes;
  state[15] = Word{} + block.flags;
  unroll<14>([&](auto half) THOPS_INLINE_LAMBDA {
    mix<decltype(half)::value / 2, decltype(half)::value % 2>(state, block.message, unit);
  });
  unroll<8>([&](auto i) THOPS_INLINE_LAMBDA {
    result[i] = state[i] ^ state[i + 8];
    result[i + 8] = state[i + 8] ^ block.chain[i];
  });
}

// The bits of word `index` that belong to a block of `bytes`. The others must be zero.
THOPS_INLINE uint32_t word_mask(int index, int bytes) {
  const int inside = greater(bytes - 4 * index, 0);
  return inside >= 4 ? UINT32_MAX : (1U << 8 * inside) - 1;
}

// Rows of equal length, each a message or an aligned run of one.
struct Rows {
  const std::byte* input = nullptr;
  int64_t count = 1;
  int64_t stride = 0;
  int64_t bytes = 0;
  std::byte* output = nullptr;  // `length` bytes a row
  int64_t length = kNodeBytes;  // any other only if `is_root`
  bool is_root = true;          // else each row gives a node
  bool holds_nodes = false;     // rather than the bytes of the message; a root needs two
  int64_t first_chunk = 0;      // the position of such a run in its message

  THOPS_INLINE int leaf_bytes() const { return holds_nodes ? kNodeBytes : kChunkBytes; }
  THOPS_INLINE int64_t leaves() const {
    return holds_nodes ? bytes / kNodeBytes : greater<int64_t>(ceil_div(bytes, kChunkBytes), 1);
  }
  // Kernels may read any byte from `input` up to here.
  THOPS_INLINE const std::byte* end() const { return input + (count - 1) * stride + bytes; }

  THOPS_INLINE Rows some(int64_t first, int64_t most) const {
    Rows part = *this;
    part.input += first * stride;
    part.output += first * length;
    part.count = lesser(most, count - first);
    return part;
  }

  // Run `index` of a row, where runs have `run_leaves`, a power of two. Its node goes to `node`.
  THOPS_INLINE Rows run(int64_t row, int64_t index, int64_t run_leaves, std::byte* node) const {
    const int64_t start = index * run_leaves * leaf_bytes();
    return {input + row * stride + start,
            1,
            0,
            lesser(bytes - start, run_leaves * leaf_bytes()),
            node,
            kNodeBytes,
            false,
            holds_nodes,
            first_chunk + index * run_leaves};
  }

  // What is left to do once the nodes of each row's `runs` runs lie in `nodes`.
  THOPS_INLINE Rows above(const std::byte* nodes, int64_t runs) const {
    return {nodes, count, runs * kNodeBytes, runs * kNodeBytes, output, length, is_root, true};
  }
};

}  // namespace thops::blake3_tree

namespace thops {

struct Blake3Problem {
  static constexpr int kMaxChunksPerThread = 16;

  blake3_tree::Mode mode;
  blake3_tree::Rows rows;
  int chunks_per_thread = 0;  // on CUDA: a power of two, or 0 to choose by size
};

// Plain 32-byte digests of messages of any lengths. The list is in the host's memory.
struct Blake3ListProblem {
  struct Message {
    const std::byte* input;
    int64_t bytes;
    std::byte* output;

    THOPS_INLINE blake3_tree::Rows as_row() const {
      return {input, 1, 0, bytes, output, blake3_tree::kNodeBytes};
    }
  };

  std::span<const Message> messages;
};

}  // namespace thops
