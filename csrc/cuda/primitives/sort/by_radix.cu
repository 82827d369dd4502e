#include "cuda/primitives/lookback.cuh"
#include "cuda/primitives/sort/on_device.h"
#include "cuda/primitives/team.cuh"
#include "cuda/runtime/launch.cuh"

// One read counts every byte of the keys. Each pass then moves the items once, by a byte from the
// lowest up, and keeps the order of those that agree in it.
namespace thops::cuda {
namespace {

constexpr int kDigits = 256;
constexpr int kThreads = kDigits;
constexpr int kWarps = kThreads / kWarpSize;
template <class Item>
constexpr int kItemsPerThread = sizeof(Item) == 8 ? 16 : 12;

struct RadixSort {
  uint32_t length;
  uint32_t tiles_per_row;
  int passes;
  uint32_t* tickets;      // by pass
  uint32_t* row_counts;   // by row, pass and digit
  uint64_t* tile_counts;  // by tile and digit

  template <class Item>
  __device__ __forceinline__ uint32_t digit_of(Item item, int pass) const {
    const uint32_t sign = pass == passes - 1 ? kDigits / 2 : 0;
    return (static_cast<uint32_t>(item.key() >> 8 * pass) ^ sign) % kDigits;
  }
};

template <class Item>
__global__ void __launch_bounds__(kThreads)
    count_digits(const Item* items, RadixSort sort, uint32_t blocks_per_row) {
  constexpr int kMostPasses = sizeof(items->key());
  constexpr int kInFlight = 8;
  uint32_t* counts = SharedArena().take<uint32_t>(0);
  for (int pass = 0; pass < sort.passes; ++pass) counts[pass * kDigits + threadIdx.x] = 0;
  __syncthreads();
  const int64_t row = blockIdx.x / blocks_per_row;
  items += row * sort.length;
  for (int64_t first = (blockIdx.x - row * blocks_per_row) * kInFlight * kThreads + threadIdx.x;
       first < sort.length; first += blocks_per_row * kInFlight * kThreads) {
    Item own[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i)
      own[i] = items[lesser<int64_t>(first + i * kThreads, sort.length - 1)];
#pragma unroll
    for (int pass = 0; pass < kMostPasses; ++pass) {
      if (pass == sort.passes) break;
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i * kThreads < sort.length)
          atomicAdd(counts + pass * kDigits + sort.digit_of(own[i], pass), 1);
      }
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < sort.passes * kDigits; i += kThreads) {
    if (counts[i] != 0) atomicAdd(sort.row_counts + row * sort.passes * kDigits + i, counts[i]);
  }
}

// Counts a digit from each lane, and returns how many like it the warp has had before. The match
// instruction would take a turn for each distinct digit.
__device__ __forceinline__ uint32_t count_in_order(uint32_t* counts, uint32_t digit) {
  uint32_t peers = kAllLanes;
#pragma unroll
  for (uint32_t bit = 1; bit < kDigits; bit *= 2) {
    const bool is_set = (digit & bit) != 0;
    const uint32_t lanes = __ballot_sync(kAllLanes, is_set);
    peers &= is_set ? lanes : ~lanes;
  }
  const int lane = threadIdx.x % kWarpSize;
  const int last = bit_width(peers) - 1;
  const uint32_t earlier = __popc(peers & ((1U << lane) - 1));
  const uint32_t before = lane == last ? atomicAdd(counts + digit, earlier + 1) : 0;
  return __shfl_sync(kAllLanes, before, last) + earlier;
}

// A block orders its tile in shared memory first, so that it writes runs and not single items.
template <class Item>
__global__ void __launch_bounds__(kThreads, 3)
    move_by_digit(const Item* items, Item* moved, RadixSort sort, int pass) {
  constexpr int kOwn = kItemsPerThread<Item>;
  SharedArena arena;
  uint32_t* by_warp = arena.take<uint32_t>(kWarps * kDigits);
  uint32_t* shifts = arena.take<uint32_t>(kDigits);  // from a place in `staged` to one in the row
  Item* staged = arena.take<Item>(0);
#pragma unroll
  for (int warp = 0; warp < kWarps; ++warp) by_warp[warp * kDigits + threadIdx.x] = 0;
  const int64_t ticket = take_ticket(sort.tickets + pass);
  const int64_t row = quotient(ticket, sort.tiles_per_row);
  const auto tile = static_cast<uint32_t>(ticket - row * sort.tiles_per_row);
  const uint32_t begin = tile * kOwn * kThreads;
  const auto count = static_cast<int>(lesser<uint32_t>(sort.length - begin, kOwn * kThreads));
  items += row * sort.length + begin;
  const uint32_t in_row = sort.row_counts[(row * sort.passes + pass) * kDigits + threadIdx.x];

  const int first = threadIdx.x / kWarpSize * kWarpSize * kOwn + threadIdx.x % kWarpSize;
  Item own[kOwn];
#pragma unroll
  for (int i = 0; i < kOwn; ++i) own[i] = items[lesser(first + i * kWarpSize, count - 1)];
  // Those past the end stay last.
  const auto digit_at = [&](int i) {
    return first + i * kWarpSize < count ? sort.digit_of(own[i], pass) : kDigits - 1;
  };
  uint32_t* of_warp = by_warp + threadIdx.x / kWarpSize * kDigits;
  uint32_t turns[kOwn];  // above the digit
#pragma unroll
  for (int i = 0; i < kOwn; ++i)
    turns[i] = count_in_order(of_warp, digit_at(i)) * kDigits + digit_at(i);
  __syncthreads();

  uint32_t in_tile = 0;
#pragma unroll
  for (int warp = 0; warp < kWarps; ++warp) in_tile += by_warp[warp * kDigits + threadIdx.x];
  const Lookback lookback(sort.tile_counts + ticket * kDigits + threadIdx.x, kDigits, pass,
                          in_tile);
  const Team block(ceil_log2(kThreads));
  const uint32_t start = block.sum_before(in_tile);
  const uint32_t start_in_row = block.sum_before(in_row);
  uint32_t next = start;
#pragma unroll
  for (int warp = 0; warp < kWarps; ++warp) {
    uint32_t& word = by_warp[warp * kDigits + threadIdx.x];
    next += word;
    word = next - word;
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kOwn; ++i) staged[of_warp[turns[i] % kDigits] + turns[i] / kDigits] = own[i];
  shifts[threadIdx.x] = start_in_row + lookback.sum_before(tile) - start;
  __syncthreads();

  moved += row * sort.length;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const uint32_t place = threadIdx.x + i * kThreads;
    const Item item = staged[place];
    if (place < count) moved[shifts[sort.digit_of(item, pass)] + place] = item;
  }
}

}  // namespace

template <class Item>
const Item* sort_by_radix(Context& context, Item* items, Item* spare, int64_t rows, int64_t length,
                          int key_bytes) {
  constexpr int kTileLength = kThreads * kItemsPerThread<Item>;
  constexpr int kTickets = 8;
  const int64_t tiles = ceil_div(length, kTileLength);
  const int64_t tile_words = rows * tiles * kDigits;
  const int64_t row_words = rows * key_bytes * kDigits;
  auto* zeros = zeroed_scratch<uint32_t>(context, kTickets + row_words + 2 * tile_words);
  const RadixSort sort{static_cast<uint32_t>(length),
                       static_cast<uint32_t>(tiles),
                       key_bytes,
                       zeros,
                       zeros + kTickets,
                       reinterpret_cast<uint64_t*>(zeros + kTickets + row_words)};
  const int64_t counters = lesser(ceil_div(resident_threads(context) / kThreads, 2 * rows), tiles);
  launch(context, count_digits<Item>,
         {rows * counters, kThreads, shared_bytes_for<uint32_t>(key_bytes * kDigits)}, items, sort,
         static_cast<uint32_t>(counters));
  const int64_t shared_bytes =
      shared_bytes_for<uint32_t>((kWarps + 1) * kDigits) + shared_bytes_for<Item>(kTileLength);
  for (int pass = 0; pass < key_bytes; ++pass) {
    launch(context, move_by_digit<Item>, {rows * tiles, kThreads, shared_bytes}, items, spare, sort,
           pass);
    std::swap(items, spare);
  }
  return items;
}

template const PlacedKey<int32_t>* sort_by_radix(Context&, PlacedKey<int32_t>*, PlacedKey<int32_t>*,
                                                 int64_t, int64_t, int);
template const PlacedKey<int64_t>* sort_by_radix(Context&, PlacedKey<int64_t>*, PlacedKey<int64_t>*,
                                                 int64_t, int64_t, int);

}  // namespace thops::cuda
