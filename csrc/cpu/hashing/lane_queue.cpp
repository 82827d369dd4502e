#include "cpu/hashing/lane_queue.h"

#include <algorithm>

#include "cpu/primitives/register_transpose.h"
#include "cpu/runtime/host.h"

namespace thops::cpu::THOPS_ISA {
namespace {

using namespace blake3_tree;
using Word = Vector<uint32_t>;

constexpr int kWidth = LaneQueue::kWidth;
constexpr int64_t kOutputBlocksPerThread = 1024;

struct VectorUnit {
  // The empty asm keeps GCC from reordering a sum so that its last operand waits longest.
  THOPS_INLINE Word add(Word a, Word b) const {
    Word sum = a + b;
#ifdef __SSE2__
    asm("" : "+v"(sum));
#elif defined(__aarch64__)
    asm("" : "+w"(sum));
#endif
    return sum;
  }

  template <int Bits>
  THOPS_INLINE Word rotate(Word word) const {
#if defined(THOPS_HAS_BYTE_SHUFFLE) && !defined(__AVX512F__)
    if constexpr (Bits % 8 == 0)
      return rotate_bytes<Bits / 8>(word, std::make_integer_sequence<int, kVectorBytes>{});
#endif
    return word >> Bits | word << (32 - Bits);
  }

  template <int Bytes, int... Byte>
  static THOPS_INLINE Word rotate_bytes(Word word, std::integer_sequence<int, Byte...>) {
    const auto bytes = Vector<uint8_t>(word);
    return Word(shuffle<(Byte / 4 * 4 + (Byte + Bytes) % 4)...>(bytes, bytes));
  }
};

template <class Source>
THOPS_INLINE void load_block(Source source, Word (&message)[16]) {
  unroll<4>([&](auto cell) THOPS_INLINE_LAMBDA {
    Word words[4];
    load_transposed<uint32_t>(
        [&](int lane) THOPS_INLINE_LAMBDA {
          return reinterpret_cast<const uint32_t*>(source(lane) + 16 * cell);
        },
        words);
    unroll<4>([&](auto i) THOPS_INLINE_LAMBDA { message[4 * cell + i] = words[i]; });
  });
}

// The first `Cells` × 16 bytes of each lane's result.
template <int Cells, class Target>
THOPS_INLINE void store_results(const Word (&result)[16], Target target) {
  unroll<Cells>([&](auto cell) THOPS_INLINE_LAMBDA {
    Word words[4] = {result[4 * cell], result[4 * cell + 1], result[4 * cell + 2],
                     result[4 * cell + 3]};
    transpose_cells<uint32_t>(words);
    unroll<kWidth>([&](auto lane) THOPS_INLINE_LAMBDA {
      store(target(lane) + 16 * cell, cell_of<decltype(lane)::value / 4>(words[lane % 4]));
    });
  });
}

void write_output_blocks(const Block<Word>& roots, std::byte (&blocks)[kWidth][kBlockBytes]) {
  Word result[16];
  compress(roots, result, VectorUnit{});
  store_results<4>(result, [&](int lane) THOPS_INLINE_LAMBDA { return blocks[lane]; });
}

// One root's output, with consecutive blocks in the lanes.
void write_stream(const Block<Word>& roots, int lane, std::byte* target, int64_t length) {
  constexpr int64_t kStep = kWidth * kBlockBytes;
  parallel_for(ceil_div(length, kStep), kOutputBlocksPerThread / kWidth,
               [&](int64_t begin, int64_t end) {
                 Block<Word> root = roots;
                 for (Word& word : root.chain) word = broadcast<uint32_t>(word[lane]);
                 for (Word& word : root.message) word = broadcast<uint32_t>(word[lane]);
                 std::byte blocks[kWidth][kBlockBytes];
                 for (int64_t step = begin; step < end; ++step) {
                   for (int i = 0; i < kWidth; ++i) root.counter_low[i] = step * kWidth + i;
                   root.counter_high = broadcast<uint32_t>(step * kWidth >> 32);
                   write_output_blocks(root, blocks);
                   std::memcpy(target + step * kStep, blocks, lesser(length - step * kStep, kStep));
                 }
               });
}

}  // namespace

void LaneQueue::load_short_block(int offset, int bytes, Word (&message)[16]) const {
  std::byte copies[kWidth][kBlockBytes];
  const std::byte* blocks[kWidth];
  for (int lane = 0; lane < kWidth; ++lane) {
    blocks[lane] = sources_[lane] + offset;
    if (job_.end - blocks[lane] >= kBlockBytes) continue;
    std::fill(std::copy_n(blocks[lane], bytes, copies[lane]), std::end(copies[lane]), std::byte{});
    blocks[lane] = copies[lane];
  }
  load_block([&](int lane) THOPS_INLINE_LAMBDA { return blocks[lane]; }, message);
  for (int i = bytes / 4; i < 16; ++i) message[i] &= word_mask(i, bytes);
}

// Any length but a node's.
void LaneQueue::write_long_roots(const Block<Word>& given) const {
  const int64_t length = job_.root_length;
  if (count_ * ceil_div(length, kWidth * kBlockBytes) <= ceil_div(length, kBlockBytes)) {
    for (int lane = 0; lane < count_; ++lane) write_stream(given, lane, targets_[lane], length);
    return;
  }
  Block<Word> roots = given;
  std::byte blocks[kWidth][kBlockBytes];
  for (int64_t done = 0; done < length; done += kBlockBytes) {
    roots.counter_low = broadcast<uint32_t>(done / kBlockBytes);
    roots.counter_high = broadcast<uint32_t>(done / kBlockBytes >> 32);
    write_output_blocks(roots, blocks);
    for (int lane = 0; lane < count_; ++lane)
      std::memcpy(targets_[lane] + done, blocks[lane], lesser<int64_t>(length - done, kBlockBytes));
  }
}

void LaneQueue::hash(Item first, Steps rows, Steps columns) {
  if (columns.count == 1) std::swap(rows, columns);
  for (int64_t row = 0; row < rows.count; ++row)
    push({first.source + row * rows.source, first.target + row * rows.target, first.counter},
         columns);
  flush();
}

void LaneQueue::push(Item first, Steps steps) {
  const auto fill = [&](ptrdiff_t lane, int64_t item) THOPS_INLINE_LAMBDA {
    sources_[lane] = first.source + item * steps.source;
    targets_[lane] = first.target + item * steps.target;
    const uint64_t counter = first.counter + item * steps.counter;
    counters_low_[lane] = static_cast<uint32_t>(counter);
    counters_high_[lane] = static_cast<uint32_t>(counter >> 32);
  };
  for (int64_t done = 0; done < steps.count;) {
    const int64_t taken = lesser(kWidth - count_, steps.count - done);
    if (taken == kWidth) {
      for (int lane = 0; lane < kWidth; ++lane)
        fill(lane, done + lane);  // a fixed count vectorises
    } else {
      for (ptrdiff_t i = 0, lane = count_; i < taken; ++i) fill(lane + i, done + i);
    }
    done += taken;
    count_ += taken;
    if (count_ == kWidth) flush();
  }
}

void LaneQueue::flush() {
  if (count_ == 0) return;
  std::byte unused[kNodeBytes];
  for (ptrdiff_t lane = count_; lane < kWidth; ++lane) {
    sources_[lane] = sources_[0];
    targets_[lane] = unused;
  }
  // The lanes jump between sources in a way that the processor's own prefetcher loses. The next
  // vector of them most likely follows this one.
  const auto* ahead = reinterpret_cast<const char*>(sources_[count_ - 1]) + job_.bytes;

  Word chain[8];
  unroll<8>([&](auto i) THOPS_INLINE_LAMBDA { chain[i] = broadcast(job_.mode.key[i]); });
  for (int offset = 0;; offset += kBlockBytes) {
    const bool is_last = offset + kBlockBytes >= job_.bytes;
    const bool is_root = is_last && job_.root_length != 0;
    Block<Word> block;
    unroll<8>([&](auto i) THOPS_INLINE_LAMBDA { block.chain[i] = chain[i]; });
    block.counter_low = load(counters_low_);
    block.counter_high = load(counters_high_);
    block.bytes = lesser(job_.bytes - offset, kBlockBytes);
    block.flags =
        job_.mode.flags | is_root * kRoot |
        (job_.is_parent ? uint32_t{kParent} : (offset == 0) * kChunkStart | is_last * kChunkEnd);
    if (block.bytes == kBlockBytes) {
      load_block([&](int lane) THOPS_INLINE_LAMBDA { return sources_[lane] + offset; },
                 block.message);
    } else {
      Word message[16];
      load_short_block(offset, block.bytes, message);
      unroll<16>([&](auto i) THOPS_INLINE_LAMBDA { block.message[i] = message[i]; });
    }
    unroll<kWidth>([&](auto line) THOPS_INLINE_LAMBDA {
      __builtin_prefetch(ahead + offset * kWidth + line * kBlockBytes, 0, 2);
    });
    if (is_root && job_.root_length != kNodeBytes) {
      write_long_roots(Block<Word>(block));
      break;
    }
    Word result[16];
    compress(block, result, VectorUnit{});
    if (is_last) {
      store_results<2>(result, [&](int lane) THOPS_INLINE_LAMBDA { return targets_[lane]; });
      break;
    }
    unroll<8>([&](auto i) THOPS_INLINE_LAMBDA { chain[i] = result[i]; });
  }
  count_ = 0;
}

}  // namespace thops::cpu::THOPS_ISA
