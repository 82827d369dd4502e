// The distance transform. A block holds the costs of a few whole columns. In each round it solves
// the pixels that lie halfway between solved ones.
#include "core/regions/distances.h"
#include "cuda/primitives/team.cuh"
#include "cuda/regions/chunks.cuh"
#include "cuda/runtime/kernels.h"

namespace thops::cuda {
namespace {

struct Latest {
  __device__ int operator()(int a, int b) const { return max(a, b); }
};

struct Earliest {
  __device__ int operator()(int a, int b) const { return min(a, b); }
};

// A word first learns of the zeros in its own chunk, and then of those beyond.
struct RowZeros {
  ZeroWord<uint32_t>* words;
  int* before_chunks;
  int* after_chunks;
  int word_count;

  // The nearest to column `x` in the row that starts at position `row`.
  __device__ __forceinline__ int find(int row, int x, int width) const {
    const uint32_t position = row + x;
    const int4 loaded = __ldg(reinterpret_cast<const int4*>(words + position / kWarpSize));
    const int bit = position % kWarpSize;
    const uint32_t earlier = static_cast<uint32_t>(loaded.x) << (kWarpSize - 1 - bit);
    const uint32_t later = static_cast<uint32_t>(loaded.x) >> bit;
    return nearer_in_row(x, earlier != 0 ? x - __clz(earlier) : loaded.y - row,
                         later != 0 ? x + lowest_bit(later) : loaded.z - row, width);
  }
};

template <class Key>
__global__ void __launch_bounds__(kChunkWords)
    find_zeros(RegionImages images, KeyCodec<Key> codec, RowZeros rows) {
  __shared__ int firsts[kChunkWords];
  const uint32_t zeros = pack_pixels<Key, false>(images, codec, true).zeros;
  const int start = own_word() * kWarpSize;
  int last = 0;
  int first = 0;
  const int before = scan_block(zeros != 0 ? start + highest_bit(zeros) : -1, -1, Latest{}, last);
  int& mirrored = firsts[kChunkWords - 1 - threadIdx.x];
  firsts[threadIdx.x] = zeros != 0 ? start + lowest_bit(zeros) : INT32_MAX;
  __syncthreads();
  mirrored = scan_block(mirrored, INT32_MAX, Earliest{}, first);
  __syncthreads();
  if (own_word() < rows.word_count) rows.words[own_word()] = {zeros, before, firsts[threadIdx.x]};
  if (threadIdx.x == 0)
    rows.before_chunks[blockIdx.x] = last, rows.after_chunks[blockIdx.x] = first;
}

__global__ void __launch_bounds__(kChunkWords) pass_zeros_on(RowZeros rows, int chunks) {
  if (blockIdx.x == 0) return scan_chunks(rows.before_chunks, 1, chunks, -1, Latest{});
  scan_chunks(rows.after_chunks + chunks - 1, -1, chunks, INT32_MAX, Earliest{});
}

__global__ void __launch_bounds__(kChunkWords) look_beyond_chunks(RowZeros rows) {
  if (own_word() >= rows.word_count) return;
  ZeroWord<uint32_t>& word = rows.words[own_word()];
  if (word.before < 0) word.before = rows.before_chunks[blockIdx.x];
  if (word.after == INT32_MAX) word.after = rows.after_chunks[blockIdx.x];
}

constexpr int kRowThreads = 256;
constexpr int kPixelsInFlight = 4;

__global__ void __launch_bounds__(kRowThreads)
    solve_rows(const __grid_constant__ DistancePlan plan, RowZeros rows, Divisor width) {
#pragma unroll
  for (int i = 0; i < kPixelsInFlight; ++i) {
    const int position = (blockIdx.x * kPixelsInFlight + i) * kRowThreads + threadIdx.x;
    if (position >= plan.pixels()) return;
    const int row = width.divide(position) * plan.width;
    plan.write_in_row(position, position - row, rows.find(row, position - row, plan.width));
  }
}

// Columns are counted through all of a pass, so a tile may reach into several planes or images.
struct ColumnTiles {
  ColumnPass pass;
  RowZeros rows;
  Divisor inner;
  Divisor width;
  int log_columns;   // of a tile
  int pitch;         // between its columns
  std::byte* spill;  // for tiles that shared memory cannot hold
  int64_t tile_bytes;
};

// Neighbouring columns have their long searches at the same pixels, and so in one warp. They are
// left to the whole block.
struct LongSearches {
  static constexpr int kCapacity = 64;
  static constexpr int kShortest = 256;

  int counts[kWarpSize];    // by round
  int2 entries[kCapacity];  // a column and a pixel

  __device__ __forceinline__ bool offer(int gap, int column, int pixel) {
    const int slot = atomicAdd(&counts[highest_bit<uint32_t>(gap)], 1);
    if (slot < kCapacity) entries[slot] = {column, pixel};
    return slot < kCapacity;
  }
};

template <class Cost, class Place>
class ColumnTile {
 public:
  __device__ __forceinline__ ColumnTile(const DistancePlan& plan, const ColumnTiles& tiles,
                                        void* memory)
      : plan_(plan), tiles_(tiles), pass_(tiles.pass), weight_(static_cast<Cost>(pass_.weight)) {
    const int columns = 1 << tiles.log_columns;
    const int own = threadIdx.x & (columns - 1);
    costs_ = static_cast<Cost*>(memory);
    places_ = reinterpret_cast<Place*>(costs_ + columns * tiles.pitch);
    column_ = own * tiles.pitch;
    // Spare columns repeat the last.
    const uint32_t last = pass_.outer * pass_.inner - 1;
    uint32_t outer = min(blockIdx.x * columns + own, last);
    is_spare_ = blockIdx.x * columns + own > last;
    uint32_t y = tiles.inner.split(outer);
    first_ = outer * pass_.length * pass_.inner + y;
    x_ = tiles.width.split(y);
    y_ = y;
  }

  __device__ __forceinline__ void load() const {
    for (int first = own_place(); first < pass_.length; first += kPixelsInFlight * stride()) {
      int found[kPixelsInFlight];
#pragma unroll
      for (int i = 0; i < kPixelsInFlight; ++i)
        found[i] = found_at(min(first + i * stride(), pass_.length - 1));
#pragma unroll
      for (int i = 0; i < kPixelsInFlight; ++i) {
        if (first + i * stride() < pass_.length)
          costs_[column_ + first + i * stride()] = cost_of(found[i]);
      }
    }
  }

  // Pixel p is solved in the round whose `gap` is the lowest bit of p + 1.
  __device__ __forceinline__ void solve(int gap, LongSearches& queue) const {
    const int count = (pass_.length / gap + 1) / 2;
    if (count << tiles_.log_columns <= 2 * blockDim.x / kWarpSize && pass_.length > kOwnSteps)
      return solve_by_warps(gap, count);
    const int lane = threadIdx.x % kWarpSize;
    for (int first = 0; first < count; first += stride()) {
      const int number = first + own_place();
      const int pixel = (2 * number + 1) * gap - 1;
      Search search{};
      if (number < count) search = search_alone(pixel, gap);
      if (search.is_open && search.high - search.low >= LongSearches::kShortest &&
          queue.offer(gap, column_, pixel))
        search.is_open = false;
      for (uint32_t open = __ballot_sync(kAllLanes, search.is_open); open != 0; open &= open - 1) {
        const auto of_owner = [&](auto value) {
          return __shfl_sync(kAllLanes, value, lowest_bit(open));
        };
        const int place = search_together(of_owner(column_), of_owner(pixel), of_owner(search.low),
                                          of_owner(search.high));
        if (lane == lowest_bit(open)) search.place = place;
      }
      if (number < count) places_[column_ + pixel] = search.place;
    }
  }

  // After a barrier. Returns whether there were any.
  __device__ __forceinline__ bool solve_queued(int gap, const LongSearches& queue) const {
    const int count = min(queue.counts[highest_bit<uint32_t>(gap)], LongSearches::kCapacity);
    for (int i = threadIdx.x / kWarpSize; i < count; i += blockDim.x / kWarpSize)
      solve_in_warp(queue.entries[i].x, queue.entries[i].y, gap);
    return count > 0;
  }

  __device__ __forceinline__ void store() const {
    if (is_spare_) return;
#pragma unroll 2
    for (int pixel = own_place(); pixel < pass_.length; pixel += stride()) {
      const int place = places_[column_ + pixel];
      const int position = first_ + pixel * pass_.inner;
      if (!plan_.follows_zeros()) {
        const Cost cost = costs_[column_ + place] + step(pixel, place);
        if (pass_.results != nullptr) {
          pass_.results[position] = static_cast<int>(lesser(cost, kNoCost<Cost>));
        } else {
          plan_.write_distance(position, plan_.distance_at(cost));
        }
      } else if (pass_.is_along_z) {
        plan_.write(position, pixel, y_, x_, place, found_at(place));
      } else {
        const int zero = found_at(place) | place << plan_.x_bits;  // kNoZero stays as it is
        if (pass_.results != nullptr) {
          pass_.results[position] = zero;
        } else {
          plan_.write(position, 0, pixel, x_, 0, zero);
        }
      }
    }
  }

 private:
  // A thread leaves a longer search to its whole warp.
  static constexpr int kOwnSteps = 48;

  struct Search {
    int place;
    int low;
    int high;
    bool is_open;
  };

  __device__ __forceinline__ int own_place() const {
    return threadIdx.x >> tiles_.log_columns;
  }
  __device__ __forceinline__ int stride() const {
    return blockDim.x >> tiles_.log_columns;
  }

  __device__ __forceinline__ int found_at(int place) const {
    const int position = first_ + place * pass_.inner;
    return pass_.is_along_z ? __ldg(pass_.earlier + position)
                            : tiles_.rows.find(position - x_, x_, plan_.width);
  }

  __device__ __forceinline__ Cost cost_of(int found) const {
    if (!pass_.is_along_z) return plan_.cost_in_row<Cost>(found, x_);
    return plan_.follows_zeros() ? plan_.cost_of<Cost>(found, y_, x_) : found;
  }

  __device__ __forceinline__ Cost step(int pixel, int place) const {
    return weight_ * (place - pixel) * (place - pixel);
  }

  // The places between those of the solved neighbours, less those whose step alone costs more than
  // some other place does in all.
  __device__ __forceinline__ Search candidates(int column, int pixel, int gap) const {
    const int low = pixel >= gap ? places_[column + pixel - gap] : 0;
    const int high = pixel + gap < pass_.length ? places_[column + pixel + gap] : pass_.length - 1;
    if (high - low < 4) return {low, low, high, false};
    const auto total = [&](int place) { return costs_[column + place] + step(pixel, place); };
    const Cost bound = lesser(lesser(total(low), total(high)), total(min(max(pixel, low), high)));
    // The factor covers the errors of these approximate instructions.
    const float steps = static_cast<float>(bound) * __frcp_rn(static_cast<float>(weight_)) + 0.5F;
    const int reach = __float2int_rz(fminf(steps * rsqrtf(steps) * 1.0001F, pass_.length));
    return {low, max(low, pixel - reach), min(high, pixel + reach), false};
  }

  __device__ __forceinline__ Search search_alone(int pixel, int gap) const {
    Search search = candidates(column_, pixel, gap);
    search.is_open = search.high - search.low >= kOwnSteps;
    if (search.is_open || search.low == search.high) return search.place = search.low, search;
    Cost best = std::numeric_limits<Cost>::max();
#pragma unroll 2
    for (int place = search.low; place <= search.high; ++place) {
      const Cost cost = costs_[column_ + place] + step(pixel, place);
      if (cost < best) best = cost, search.place = place;
    }
    return search;
  }

  __device__ __forceinline__ int search_together(int column, int pixel, int low, int high) const {
    Cost best = std::numeric_limits<Cost>::max();
    uint32_t best_place = UINT32_MAX;
#pragma unroll 4
    for (int place = low + threadIdx.x % kWarpSize; place <= high; place += kWarpSize) {
      const Cost cost = costs_[column + place] + step(pixel, place);
      if (cost < best) best = cost, best_place = place;
    }
    const Team warp(ceil_log2(kWarpSize));
    bool is_best = true;
#pragma unroll
    for (int shift = 8 * sizeof(Cost) - 32; shift >= 0; shift -= 32) {
      const uint32_t part = is_best ? static_cast<uint32_t>(best >> shift) : UINT32_MAX;
      is_best &= warp.min(part) == part;
    }
    return static_cast<int>(warp.min(is_best ? best_place : UINT32_MAX));
  }

  // The first rounds have few pixels, each with many candidates.
  __device__ __forceinline__ void solve_by_warps(int gap, int count) const {
    for (int task = threadIdx.x / kWarpSize; task < count << tiles_.log_columns;
         task += blockDim.x / kWarpSize) {
      const int column = (task & ((1 << tiles_.log_columns) - 1)) * tiles_.pitch;
      const int pixel = (2 * (task >> tiles_.log_columns) + 1) * gap - 1;
      solve_in_warp(column, pixel, gap);
    }
  }

  __device__ __forceinline__ void solve_in_warp(int column, int pixel, int gap) const {
    const Search search = candidates(column, pixel, gap);
    const int place = search_together(column, pixel, search.low, search.high);
    if (threadIdx.x % kWarpSize == 0) places_[column + pixel] = place;
  }

  const DistancePlan& plan_;
  const ColumnTiles& tiles_;
  const ColumnPass& pass_;
  Cost weight_;
  Cost* costs_;
  Place* places_;
  int column_;  // where the thread's own starts in those two
  int first_;   // its position
  int y_;
  int x_;
  bool is_spare_;
};

template <class Cost, bool IsShared>
__global__ void __launch_bounds__(kMaxBlockThreads)
    solve_columns(const __grid_constant__ DistancePlan plan,
                  const __grid_constant__ ColumnTiles tiles) {
  const ColumnTile<Cost, std::conditional_t<IsShared, uint16_t, int>> tile(
      plan, tiles,
      IsShared ? SharedArena().take<std::byte>(0) : tiles.spill + blockIdx.x * tiles.tile_bytes);
  __shared__ LongSearches queue;
  if (threadIdx.x < kWarpSize) queue.counts[threadIdx.x] = 0;
  tile.load();
  __syncthreads();
  for (int gap = 1 << highest_bit<uint32_t>(tiles.pass.length); gap > 0; gap /= 2) {
    tile.solve(gap, queue);
    __syncthreads();
    if (tile.solve_queued(gap, queue)) __syncthreads();
  }
  tile.store();
}

void launch_pass(Context& context, const DistancePlan& plan, const ColumnPass& pass,
                 RowZeros rows) {
  constexpr int kSmallTile = 24 << 10;  // several of these share a multiprocessor
  constexpr int kSectorColumns = 8;
  const int64_t columns = int64_t{pass.outer} * pass.inner;
  // An odd pitch spreads neighbouring columns over the banks.
  const int pitch = pass.length | 1;
  const int64_t column_bytes = int64_t{pitch} * (plan.has_narrow_costs ? 6 : 10);
  const bool is_shared = column_bytes <= dynamic_shared_limit(context) && pass.length <= UINT16_MAX;
  int log_columns = 8;
  for (; log_columns > 0; --log_columns) {
    const int64_t room =
        1 << log_columns > kSectorColumns ? kSmallTile : dynamic_shared_limit(context);
    const bool is_busy = columns >> log_columns >= context.device.multiprocessors;
    if (column_bytes << log_columns <= room && is_busy) break;
  }
  const int64_t blocks = ceil_div(columns, 1 << log_columns);
  const int64_t cells = int64_t{pitch} << log_columns;
  const int threads =
      static_cast<int>(std::clamp<int64_t>(ceil_pow2(cells / 16), 256, kMaxBlockThreads));
  ColumnTiles tiles{pass,    rows, Divisor(pass.inner), Divisor(plan.width), log_columns, pitch,
                    nullptr, 0};
  if (is_shared) {
    return launch(
        context,
        plan.has_narrow_costs ? solve_columns<int32_t, true> : solve_columns<int64_t, true>,
        {blocks, threads, column_bytes << log_columns}, plan, tiles);
  }
  tiles.tile_bytes = round_up(12 * cells, 16);
  tiles.spill = context.scratch<std::byte>(blocks * tiles.tile_bytes);
  launch(context, solve_columns<int64_t, false>, {blocks, threads}, plan, tiles);
}

}  // namespace

void distance_transform(Context& context, const DistanceProblem& problem) {
  DistancePlan plan(problem);
  // Columns that are too long for shared memory have only the kernel for wide costs.
  if (int64_t{6} * (greater(plan.depth, plan.height) | 1) > dynamic_shared_limit(context))
    plan.has_narrow_costs = false;
  const auto words = static_cast<int>(ceil_div(plan.pixels(), kWarpSize));
  const Grid grid = chunk_grid(words);
  const auto chunks = static_cast<int>(grid.blocks);
  int* const beyond = context.scratch<int>(2 * chunks);
  const RowZeros rows{context.scratch<ZeroWord<uint32_t>>(words), beyond, beyond + chunks, words};
  with_key_type(problem.dtype, [&]<class Key>(Key) {
    launch(context, find_zeros<Key>, grid, plan, KeyCodec<Key>(problem.dtype), rows);
  });
  if (chunks > 1) {
    launch(context, pass_zeros_on, {2, kChunkWords}, rows, chunks);
    launch(context, look_beyond_chunks, grid, rows);
  }
  if (plan.height == 1) {
    return launch(context, solve_rows,
                  {ceil_div(plan.pixels(), kRowThreads * kPixelsInFlight), kRowThreads}, plan, rows,
                  Divisor(plan.width));
  }
  if (plan.depth == 1) return launch_pass(context, plan, ColumnPass::along_y(plan, nullptr), rows);
  int* const planes = context.scratch<int>(plan.pixels());
  launch_pass(context, plan, ColumnPass::along_y(plan, planes), rows);
  launch_pass(context, plan, ColumnPass::along_z(plan, planes), rows);
}

}  // namespace thops::cuda
