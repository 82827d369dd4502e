// A thread reduces a group of short rows, or a run of a long one, level by level. Lanes are filled
// across chunks and rows alike.
#include <vector>

#include "cpu/hashing/lane_queue.h"
#include "cpu/runtime/host.h"
#include "cpu/runtime/kernels.h"

namespace thops::cpu::THOPS_ISA {
namespace {

using namespace blake3_tree;

// The nodes of a group stay in L1, and its last levels, which leave lanes empty, are under 1% of
// the work.
constexpr int64_t kGroupLeaves = 512;
constexpr int64_t kMinRunLeaves = 32;
constexpr int64_t kBytesPerThread = 32 << 10;

int64_t root_length(const Rows& rows, bool is_top) {
  return is_top && rows.is_root ? rows.length : 0;
}

// Writes `stride` bytes a row.
void hash_chunks(const Mode& mode, const Rows& rows, const std::byte* end, std::byte* nodes,
                 int64_t stride) {
  const int64_t whole = rows.bytes / kChunkBytes;
  const int64_t length = root_length(rows, rows.leaves() == 1);
  const auto hash = [&](int64_t first, int64_t last, int bytes) {
    if (first == last) return;
    LaneQueue({mode, bytes, false, length, end})
        .hash({rows.input + first * kChunkBytes, nodes + first * kNodeBytes,
               rows.first_chunk + first},
              {rows.count, rows.stride, stride, 0}, {last - first, kChunkBytes, kNodeBytes, 1});
  };
  hash(0, whole, kChunkBytes);
  hash(whole, rows.leaves(), static_cast<int>(rows.bytes % kChunkBytes));
}

void merge_pairs(const Mode& mode, const Rows& rows, std::byte* nodes, int64_t stride) {
  const int64_t count = rows.leaves();
  LaneQueue({mode, kBlockBytes, true, root_length(rows, count == 2), rows.end()})
      .hash({rows.input, nodes, 0}, {rows.count, rows.stride, stride, 0},
            {count / 2, kBlockBytes, kNodeBytes, 0});
  for (int64_t row = 0; count % 2 == 1 && row < rows.count; ++row) {
    std::memcpy(nodes + row * stride + count / 2 * kNodeBytes,
                rows.input + row * rows.stride + (count - 1) * kNodeBytes, kNodeBytes);
  }
}

// At most kGroupLeaves in all, unless each row has one.
void reduce_group(const Mode& mode, Rows rows, const std::byte* end) {
  alignas(64) std::byte levels[2][kGroupLeaves * kNodeBytes];
  for (int level = 0;; level ^= 1) {
    const int64_t count = rows.holds_nodes ? ceil_div(rows.leaves(), 2) : rows.leaves();
    std::byte* nodes = count == 1 ? rows.output : levels[level];
    const int64_t stride = count == 1 ? rows.length : count * kNodeBytes;
    if (rows.holds_nodes) {
      merge_pairs(mode, rows, nodes, stride);
    } else {
      hash_chunks(mode, rows, end, nodes, stride);
    }
    if (count == 1) return;
    rows = rows.above(nodes, count);
  }
}

void reduce(const Mode& mode, const Rows& rows) {
  const int64_t leaves = rows.leaves();
  // Several tasks a thread, so that a remainder costs little.
  const int64_t share =
      rows.holds_nodes ? kGroupLeaves : rows.count * leaves / (4 * available_threads());
  const int64_t run_leaves = lesser(ceil_pow2(greater(share, kMinRunLeaves)), kGroupLeaves);
  if (leaves <= run_leaves) {
    const int64_t group = leaves == 1 ? INT32_MAX : kGroupLeaves / leaves;
    const int64_t work = greater<int64_t>(rows.bytes + rows.length, kBlockBytes);
    parallel_for(rows.count, grain_for(work, kBytesPerThread), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; row += group)
        reduce_group(mode, rows.some(row, lesser(group, end - row)), rows.end());
    });
    return;
  }
  const int64_t runs = ceil_div(leaves, run_leaves);
  const Buffer<std::byte> nodes(rows.count * runs * kNodeBytes);
  parallel_for(rows.count * runs, grain_for(run_leaves * rows.leaf_bytes(), kBytesPerThread),
               [&](int64_t begin, int64_t end) {
                 for (int64_t run = begin; run < end; ++run) {
                   reduce_group(
                       mode, rows.run(run / runs, run % runs, run_leaves, &nodes[run * kNodeBytes]),
                       rows.end());
                 }
               });
  reduce(mode, rows.above(nodes.data(), runs));
}

}  // namespace

void blake3(const Blake3Problem& problem) {
  reduce(problem.mode, problem.rows);
}

void blake3_list(const Blake3ListProblem& problem) {
  const Mode plain;
  std::vector<Rows> small;
  int64_t small_bytes = 0;
  for (const Blake3ListProblem::Message& message : problem.messages) {
    if (message.bytes >= 2 * kBytesPerThread * available_threads()) {
      reduce(plain, message.as_row());
    } else {
      small.push_back(message.as_row());
      small_bytes += message.bytes + kChunkBytes;
    }
  }
  if (small.empty()) return;
  parallel_for(std::ssize(small), grain_for(small_bytes / std::ssize(small), kBytesPerThread),
               [&](int64_t begin, int64_t end) {
                 for (int64_t i = begin; i < end; ++i) reduce(plain, small[i]);
               });
}

}  // namespace thops::cpu::THOPS_ISA
