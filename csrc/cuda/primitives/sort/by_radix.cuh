#pragma once

#include "cuda/primitives/lookback.cuh"
#include "cuda/primitives/sort/count_in_order.cuh"
#include "cuda/runtime/launch.cuh"

// One read counts every digit of the keys. Each pass then moves the items once, by a digit of up to
// 8 bits from the lowest up, and keeps the order of those that agree in it.
//
// `Ends` says where the items come from and go. It has the `Item` type, can `read(row, index_at,
// items)` a few and `write(row, rank, item)` one, where `row` is the offset of a row, and says
// whether the sort `is_wanted()` after all. If it `kSkipsPasses`, a digit that all keys share gets
// none. Keys of a signed type are whole bytes, and the others may have any number of bits.
namespace thops::cuda::radix {

constexpr int kDigits = kRadixDigits;
constexpr int kThreads = kDigits;
constexpr int kWarps = kThreads / kWarpSize;
template <class Item>
constexpr int kItemsPerThread = sizeof(Item) == 8 ? 16 : 12;

constexpr int bits_per_pass(int key_bits) {
  return static_cast<int>(even_part(key_bits, 8));
}

struct RadixSort {
  uint32_t length;
  uint32_t tiles_per_row;
  int passes;
  int digit_bits;
  uint32_t* tickets;      // by pass
  uint32_t* varying;      // a bit for each pass whose digit is not the same in all keys of a row
  uint32_t* row_counts;   // by row, pass and digit
  uint64_t* tile_counts;  // by tile and digit

  template <class Item>
  __device__ __forceinline__ uint32_t digit_of(Item item, int pass) const {
    if constexpr (std::is_unsigned_v<decltype(item.key())>) {
      return item.key() >> digit_bits * pass & ((1U << digit_bits) - 1);
    } else {
      const uint32_t sign = pass == passes - 1 ? kDigits / 2 : 0;
      return (static_cast<uint32_t>(item.key() >> 8 * pass) ^ sign) % kDigits;
    }
  }
};

template <class Ends>
__global__ void __launch_bounds__(kThreads)
    count_digits(const __grid_constant__ Ends ends, RadixSort sort, uint32_t blocks_per_row) {
  using Item = typename Ends::Item;
  constexpr int kMostPasses = sizeof(Item().key());
  if (!ends.is_wanted()) return;
  constexpr int kInFlight = sizeof(Item) == 8 ? 16 : 8;
  uint32_t* counts = SharedArena().take<uint32_t>(0);
  for (int pass = 0; pass < sort.passes; ++pass) counts[pass * kDigits + threadIdx.x] = 0;
  __syncthreads();
  const int64_t row = blockIdx.x / blocks_per_row;
  for (int64_t first = (blockIdx.x - row * blocks_per_row) * kInFlight * kThreads + threadIdx.x;
       first < sort.length; first += blocks_per_row * kInFlight * kThreads) {
    Item own[kInFlight];
    const uint32_t last = sort.length - 1 - first;
    ends.read(
        row * sort.length,
        [&](uint32_t i) { return static_cast<uint32_t>(first) + lesser(i * kThreads, last); }, own);
#pragma unroll
    for (int pass = 0; pass < kMostPasses; ++pass) {
      if (pass == sort.passes) break;
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (i * kThreads <= last)
          atomicAdd(counts + pass * kDigits + sort.digit_of(own[i], pass), 1);
      }
    }
  }
  __syncthreads();
  Item leader[1];
  ends.read(
      row * sort.length, [](int) { return 0; }, leader);
  uint32_t varying = 0;
  for (int pass = 0; pass < sort.passes; ++pass) {
    const uint32_t count = counts[pass * kDigits + threadIdx.x];
    if (count != 0)
      atomicAdd(sort.row_counts + (row * sort.passes + pass) * kDigits + threadIdx.x, count);
    if (Ends::kSkipsPasses &&
        __syncthreads_or(count != 0 && threadIdx.x != sort.digit_of(leader[0], pass)))
      varying |= 1U << pass;
  }
  if (threadIdx.x == 0 && varying != 0) atomicOr(sort.varying, varying);
}

// A block orders its tile in shared memory first, so that it writes runs and not single items.
template <int Digits, int kOwn, class Ends, class Item = typename Ends::Item>
__global__ void __launch_bounds__(kThreads, kOwn > 16 ? 2 : 3)
    move_by_digit(const __grid_constant__ Ends ends, Item* last_read, Item* other, RadixSort sort,
                  int pass) {
  // Even where all keys are equal, some pass has to deliver the items.
  const uint32_t moves = Ends::kSkipsPasses ? greater(*sort.varying, 1U) : (1U << sort.passes) - 1;
  if (!ends.is_wanted() || (moves >> pass & 1) == 0) return;
  const int moves_left = __popc(moves >> (pass + 1));
  const Item* items = moves_left % 2 == 0 ? last_read : other;
  Item* moved = moves_left % 2 == 0 ? other : last_read;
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
  const auto index_at = [&](int i) { return lesser(first + i * kWarpSize, count - 1); };
  if (__ffs(moves) == pass + 1) {
    ends.read(
        row * sort.length, [&](int i) { return begin + index_at(i); }, own);
  } else {
#pragma unroll
    for (int i = 0; i < kOwn; ++i) own[i] = items[index_at(i)];
  }
  uint32_t* of_warp = by_warp + threadIdx.x / kWarpSize * kDigits;
  uint32_t turns[kOwn];  // above the digit
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    // Those past the end stay last.
    const uint32_t digit = first + i * kWarpSize < count ? sort.digit_of(own[i], pass) : Digits - 1;
    turns[i] = count_in_order<Digits>(of_warp, digit) * kDigits + digit;
  }
  __syncthreads();

  uint32_t in_tile = 0;
#pragma unroll
  for (int warp = 0; warp < kWarps; ++warp) in_tile += by_warp[warp * kDigits + threadIdx.x];
  const bool has_digit = threadIdx.x < Digits;
  const Lookback lookback(sort.tile_counts + ticket * Digits + threadIdx.x, Digits, pass, in_tile);
  if (has_digit) lookback.publish();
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
  if (has_digit) shifts[threadIdx.x] = start_in_row + lookback.sum_before(tile) - start;
  __syncthreads();

  const auto store = [&](auto put) {
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const uint32_t place = threadIdx.x + i * kThreads;
      const Item item = staged[place];
      if (place < count) put(shifts[sort.digit_of(item, pass)] + place, item);
    }
  };
  if (moves_left == 0) {
    store([&](uint32_t rank, Item item) { ends.write(row * sort.length, rank, item); });
  } else {
    moved += row * sort.length;
    store([&](uint32_t rank, Item item) { moved[rank] = item; });
  }
}

template <class Item>
int64_t tile_bytes(int items_per_thread) {
  return shared_bytes_for<uint32_t>((kWarps + 1) * kDigits) +
         shared_bytes_for<Item>(kThreads * items_per_thread);
}

// The last pass reads `last_read`, so the results may take the place of `other`. So may the source,
// if the number of passes is even.
template <int Digits, int kOwn, class Ends, class Item = typename Ends::Item>
void sort_rows_with(Context& context, const Ends& ends, Item* last_read, Item* other, int64_t rows,
                    int64_t length, int key_bits) {
  constexpr int kTileLength = kThreads * kOwn;
  constexpr int kTickets = 8;
  constexpr int kHeader = kTickets + 2;
  const int passes = (key_bits + 7) / 8;
  const int64_t tiles = ceil_div(length, kTileLength);
  const int64_t tile_words = rows * tiles * Digits;
  const int64_t row_words = rows * passes * kDigits;
  auto* zeros = zeroed_scratch<uint32_t>(context, kHeader + row_words + 2 * tile_words);
  const RadixSort sort{static_cast<uint32_t>(length),
                       static_cast<uint32_t>(tiles),
                       passes,
                       bits_per_pass(key_bits),
                       zeros,
                       zeros + kTickets,
                       zeros + kHeader,
                       reinterpret_cast<uint64_t*>(zeros + kHeader + row_words)};
  const int64_t counters =
      lesser(ceil_div(resident_threads(context) / kThreads * 3 / 4, rows), tiles);
  launch(context, count_digits<Ends>,
         {rows * counters, kThreads, shared_bytes_for<uint32_t>(passes * kDigits)}, ends, sort,
         static_cast<uint32_t>(counters));
  for (int pass = 0; pass < passes; ++pass) {
    launch(context, move_by_digit<Digits, kOwn, Ends>,
           {rows * tiles, kThreads, tile_bytes<Item>(kOwn)}, ends, last_read, other, sort, pass);
  }
}

template <int Digits = kDigits, class Ends, class Item = typename Ends::Item>
void sort_rows(Context& context, const Ends& ends, Item* last_read, Item* other, int64_t rows,
               int64_t length, int key_bits) {
  if constexpr (sizeof(Item) == 8) {
    // Memory is slow to write the ends of runs, which larger tiles make fewer.
    constexpr int kLargeShare = 28;
    const int64_t large = kLargeShare * kThreads;
    if (length >= 8 * large && rows * length >= 4 * large * context.device.multiprocessors &&
        tile_bytes<Item>(kLargeShare) <= dynamic_shared_limit(context))
      return sort_rows_with<Digits, kLargeShare>(context, ends, last_read, other, rows, length,
                                                 key_bits);
  }
  sort_rows_with<Digits, kItemsPerThread<Item>>(context, ends, last_read, other, rows, length,
                                                key_bits);
}

}  // namespace thops::cuda::radix
