// A block reduces a group of short rows, or a run of a long one: a thread per chunk, then level by
// level in shared memory, with the pairs packed into as few warps as they need.
#include <vector>

#include "core/strides/index_map.h"
#include "cuda/hashing/thread_hash.cuh"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/launch.cuh"
#include "cuda/runtime/upload.h"

namespace thops::cuda {
namespace {

using namespace blake3_tree;
using Message = Blake3ListProblem::Message;

constexpr int kThreads = 128;  // a warp for each scheduler, which is the least latency
constexpr int kNodesPerThread = 4;
// Past this, a root's output gets a thread per block of it.
constexpr int64_t kMaxOutputPerThread = 4096;

struct Node {
  uint4 halves[2];
};

// One message of a list, in one pass
struct Listed {
  Rows row;
  std::byte* nodes;  // of its runs, if it has several
  int64_t first_block;
};

struct Pass {
  Mode mode;
  ScalarUnit unit;
  int block_leaves;

  Rows rows;
  int group_rows;
  Divisor runs;
  std::byte* nodes;
  bool keeps_roots;  // the output is an array of HashBlock

  const Listed* list;  // replaces the five above
  int list_size;
};

struct Group {
  Rows rows;
  Readable readable;
};

__device__ Group locate_group(const Pass& pass) {
  if (pass.list == nullptr) {
    const Readable readable = {pass.rows.input, pass.rows.end()};
    if (pass.nodes == nullptr)
      return {pass.rows.some(int64_t{blockIdx.x} * pass.group_rows, pass.group_rows), readable};
    uint32_t row = blockIdx.x;
    const uint32_t run = pass.runs.split(row);
    return {
        pass.rows.run(row, run, pass.block_leaves, pass.nodes + int64_t{blockIdx.x} * kNodeBytes),
        readable};
  }
  int low = 0;
  for (int high = pass.list_size; high - low > 1;) {
    const int middle = low + (high - low) / 2;
    (pass.list[middle].first_block <= blockIdx.x ? low : high) = middle;
  }
  const auto [row, nodes, first_block] = pass.list[low];
  const int64_t run = blockIdx.x - first_block;
  return {nodes == nullptr ? row : row.run(0, run, pass.block_leaves, nodes + run * kNodeBytes),
          {row.input, row.end()}};
}

__global__ void __launch_bounds__(kThreads) reduce_groups(const __grid_constant__ Pass pass) {
  __shared__ __align__(16) std::byte group_bytes[sizeof(Group)];
  if (threadIdx.x == 0) new (group_bytes) Group(locate_group(pass));
  __syncthreads();
  const auto& [rows, readable] = *reinterpret_cast<const Group*>(group_bytes);
  Node* nodes = SharedArena().take<Node>(0);

  // Chunks and pairs share one copy of the last compression, for the instruction cache's sake.
  uint32_t below = 0;  // nodes a row in the level below; 0 while the leaves are being read
  for (uint32_t count = rows.leaves();; below = count, count = (count + 1) / 2) {
    const uint32_t items = rows.count * count;
    for (uint32_t item = threadIdx.x; item - threadIdx.x < items; item += kThreads) {
      const uint32_t row = item / count;
      const uint32_t index = item % count;
      HashBlock block = first_block(pass.mode, 0, kParent);
      bool is_node = false;  // already, in the first half of the message
      if (item < items && below != 0) {
        is_node = 2 * index + 1 == below;
        const Node pair[2] = {nodes[row * below + 2 * index],
                              nodes[row * below + 2 * index + !is_node]};
        memcpy(block.message, pair, sizeof pair);
      } else if (item < items) {
        const std::byte* source = rows.input + row * rows.stride + index * rows.leaf_bytes();
        is_node = rows.holds_nodes;
        if (is_node) {
          load_quad(source, block.message);
          load_quad(source + 16, block.message + 4);
        } else {
          block = absorb_chunk(pass.mode, pass.unit, source,
                               lesser<int64_t>(rows.bytes - index * kChunkBytes, kChunkBytes),
                               rows.first_chunk + index, readable);
        }
      }
      // A level overwrites the one below, but only nodes that have been read by now.
      if (below != 0) __syncthreads();
      if (item >= items) continue;

      const bool is_top = count == 1;
      std::byte* target =
          is_top ? rows.output + row * rows.length : reinterpret_cast<std::byte*>(nodes + item);
      if (is_top && rows.is_root) block.flags |= kRoot;
      if (is_node) {
        Node node;
        memcpy(&node, block.message, sizeof node);
        *reinterpret_cast<Node*>(target) = node;
      } else if (is_top && rows.is_root && pass.keeps_roots) {
        *reinterpret_cast<HashBlock*>(target) = block;
      } else {
        write_output(block, pass.unit, target, is_top ? rows.length : kNodeBytes);
      }
    }
    if (count == 1) return;
    __syncthreads();
  }
}

__global__ void __launch_bounds__(kThreads)
    write_streams(const HashBlock* roots, Divisor blocks_per_row, std::byte* output, int64_t length,
                  ScalarUnit unit) {
  uint32_t row = blockIdx.x;
  const int64_t counter = int64_t{blocks_per_row.split(row)} * kThreads + threadIdx.x;
  const int64_t start = counter * kBlockBytes;
  if (start >= length) return;
  HashBlock root = roots[row];
  root.counter_low = counter;
  root.counter_high = counter >> 32;
  write_output(root, unit, output + row * length + start,
               lesser<int64_t>(length - start, kBlockBytes));
}

// More chunks a thread make the last levels of a block, which leave lanes idle, a smaller part of
// its work. But the blocks must stay many enough to share out evenly.
int leaves_per_block(const Context& context, int64_t chunks, int chunks_per_thread) {
  if (chunks_per_thread != 0) {
    int leaves = chunks_per_thread * kThreads;
    while (shared_bytes_for<Node>(leaves) > dynamic_shared_limit(context)) leaves /= 2;
    return leaves;
  }
  return chunks >= int64_t{context.device.multiprocessors} * 32 * kThreads ? 2 * kThreads
                                                                           : kThreads;
}

void launch_pass(const Context& context, const Pass& pass, int64_t blocks) {
  launch(context, reduce_groups, {blocks, kThreads, shared_bytes_for<Node>(pass.block_leaves)},
         pass);
}

}  // namespace

void blake3(Context& context, const Blake3Problem& problem) {
  Pass pass{problem.mode};
  Rows& rows = pass.rows = problem.rows;
  pass.keeps_roots = rows.length > kMaxOutputPerThread;
  HashBlock* roots = pass.keeps_roots ? context.scratch<HashBlock>(rows.count) : nullptr;
  if (pass.keeps_roots) {
    rows.output = reinterpret_cast<std::byte*>(roots);
    rows.length = sizeof(HashBlock);
  }
  for (;; rows = rows.above(pass.nodes, pass.runs.value())) {
    pass.block_leaves = rows.holds_nodes ? kNodesPerThread * kThreads
                                         : leaves_per_block(context, rows.count * rows.leaves(),
                                                            problem.chunks_per_thread);
    if (rows.leaves() <= pass.block_leaves) break;
    pass.runs = Divisor(ceil_div(rows.leaves(), pass.block_leaves));
    pass.nodes = context.scratch<std::byte>(rows.count * pass.runs.value() * kNodeBytes);
    launch_pass(context, pass, rows.count * pass.runs.value());
  }
  pass.nodes = nullptr;
  pass.group_rows = pass.block_leaves / rows.leaves();
  launch_pass(context, pass, ceil_div(rows.count, pass.group_rows));
  if (!pass.keeps_roots) return;
  const int64_t blocks_per_row = ceil_div(problem.rows.length, kThreads * kBlockBytes);
  launch(context, write_streams, {rows.count * blocks_per_row, kThreads}, roots,
         Divisor(blocks_per_row), problem.rows.output, problem.rows.length, pass.unit);
}

void blake3_list(Context& context, const Blake3ListProblem& problem) {
  std::vector<Listed> list;
  int64_t chunks = 0;
  for (const Message& message : problem.messages) {
    list.push_back({message.as_row()});
    chunks += list.back().row.leaves();
  }
  Pass pass{};
  pass.block_leaves = leaves_per_block(context, chunks, 0);
  for (; !list.empty(); pass.block_leaves = kNodesPerThread * kThreads) {
    int64_t blocks = 0;
    for (Listed& each : list) {
      each.first_block = blocks;
      blocks += ceil_div(each.row.leaves(), pass.block_leaves);
    }
    std::byte* nodes = context.scratch<std::byte>(blocks * kNodeBytes);
    std::vector<Listed> above;
    for (Listed& each : list) {
      const int64_t runs = ceil_div(each.row.leaves(), pass.block_leaves);
      if (runs == 1) continue;
      each.nodes = nodes + each.first_block * kNodeBytes;
      above.push_back({each.row.above(each.nodes, runs)});
    }
    check_countable(list.size() <= INT32_MAX);
    pass.list_size = list.size();
    pass.list = upload<Listed>(context, list);
    launch_pass(context, pass, blocks);
    list = std::move(above);
  }
}

}  // namespace thops::cuda
