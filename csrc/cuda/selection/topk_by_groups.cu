#include "cuda/primitives/bits.cuh"
#include "cuda/primitives/levels.h"
#include "cuda/primitives/slices/alignment.h"
#include "cuda/primitives/sort/by_merging.cuh"
#include "cuda/primitives/sort/placed_key.h"
#include "cuda/runtime/launch.cuh"
#include "cuda/selection/strategies.h"

// A row is cut into groups of aligned packs. Its k best elements lie in the k groups whose best
// elements are best, the earlier first among equals. So one plain read finds each group's best, and
// a block then selects twice: among those, and among the elements of the chosen groups.
namespace thops::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kCandidatesPerThread = 8;
constexpr int kLogPacksInFlight = 2;
constexpr int kPacksInFlight = 1 << kLogPacksInFlight;

// Stores the top bits of the lowest of each group's levels, which `inversion` may have reversed.
template <class Key>
__global__ void __launch_bounds__(kThreads)
    find_best_of_groups(const __grid_constant__ KeyedSlices<Key> rows, Levels<Key> levels,
                        Groups groups, uint32_t total, Key* bests) {
  using Level = typename Levels<Key>::Level;
  const int log_team = lesser(groups.log_packs - kLogPacksInFlight, ceil_log2(kWarpSize));
  __builtin_assume(log_team <= 5);
  const Team team(log_team);
  const uint32_t number = blockIdx.x * (kThreads >> log_team) + team.number;
  uint32_t slice = lesser(number, total - 1);
  const uint32_t group = groups.per_row.split(slice);
  const Key* row = rows.data + rows.plan.locate(slice).input;
  const Key* row_end = row + rows.plan.length;
  const uint4* first =
      reinterpret_cast<const uint4*>(row - lead_of(row)) + (int64_t{group} << groups.log_packs);
  const uint4* end = first + (1 << groups.log_packs);

  const Level inversion = rows.codec.is_reversed() ? ~Level{0} : 0;
  Level best = ~Level{0};
  const auto consider = [&](Key bits) {
    best = lesser(best, levels.rough(static_cast<Level>(bits) << levels.kShift) ^ inversion);
  };
  if (reinterpret_cast<const Key*>(first) >= row && reinterpret_cast<const Key*>(end) <= row_end) {
#pragma unroll 1
    for (first += team.rank; first < end; first += kPacksInFlight * team.size) {
      uint4 packs[kPacksInFlight];
#pragma unroll
      for (int i = 0; i < kPacksInFlight; ++i) packs[i] = __ldg(first + i * team.size);
#pragma unroll
      for (int i = 0; i < kPacksInFlight * kPerPack<Key>; ++i)
        consider(element_of<Key>(packs[i / kPerPack<Key>], i % kPerPack<Key>));
    }
  } else {
    const Key* stop = lesser(reinterpret_cast<const Key*>(end), row_end);
#pragma unroll 8
    for (const Key* element = greater(reinterpret_cast<const Key*>(first), row) + team.rank;
         element < stop; element += team.size) {
      consider(__ldg(element));
    }
  }
  best = levels.merged(team.min(best) ^ inversion) ^ inversion;
  if (team.rank == 0 && number < total) bests[number] = key_at_ordinal<Key>(best >> levels.kShift);
}

// The elements of some groups of a row.
template <class Key>
struct Candidates {
  const Key* row;
  uint32_t length;
  KeyCodec<Key> codec;
  int lead;  // of the first group, before the row
  const uint32_t* groups;
  int log_group_length;
  uint32_t count;

  // Threads take the elements in turn, so that many have some of the best of a sorted row. In place
  // of one that does not exist comes an item after all that do.
  __device__ __forceinline__ void load(FarPlacedKey<Key> (&items)[kCandidatesPerThread]) const {
#pragma unroll
    for (int i = 0; i < kCandidatesPerThread; ++i) {
      const uint32_t number = threadIdx.x + i * blockDim.x;
      const uint32_t position =
          (groups[lesser(number, count - 1) >> log_group_length] << log_group_length) +
          (number & lowest_bits(log_group_length)) - lead;
      const bool exists = (number < count) & (position < length);
      const WideKey<Key> key = codec.encode(__ldg(row + (exists ? position : 0)));
      items[i] = {exists ? key : kMaxKey<WideKey<Key>>, exists ? position : ~number};
    }
  }
};

// Sorts the k smallest, with a few more. The k-th among the smallest of each team is a bound that
// only the items of k teams can pass.
template <class Item>
__device__ __forceinline__ const Item* sort_smallest(const Item (&own)[kCandidatesPerThread],
                                                     uint32_t k, const Groups& groups,
                                                     Item* items) {
  __shared__ uint32_t count;
  Item least = own[0];
#pragma unroll
  for (const Item item : own) least = lesser(least, item);
  const Team team(groups.log_team);
#pragma unroll 1
  for (int distance = 1; distance < team.size; distance *= 2)
    least = lesser(least, shuffle_xor(least, distance));
  if (team.rank == 0) items[team.number] = least;
  if (threadIdx.x == 0) count = 0;
  const Item bound =
      sort_in_block(items, items + groups.room, blockDim.x >> groups.log_team)[k - 1];
  __syncthreads();
  uint32_t passing = 0;
#pragma unroll
  for (const Item item : own) passing += !(bound < item);
  uint32_t slot = passing == 0 ? 0 : atomicAdd(&count, passing);
#pragma unroll
  for (const Item item : own) {
    if (!(bound < item)) items[slot++] = item;
  }
  __syncthreads();
  return sort_in_block(items, items + groups.room, count);
}

template <class Key>
__global__ void __launch_bounds__(kMaxBlockThreads)
    topk_in_groups(const __grid_constant__ TopKTask<Key> task, const Groups groups,
                   const Key* bests) {
  using Item = FarPlacedKey<Key>;
  SharedArena arena;
  Item* items = arena.take<Item>(2 * groups.room);
  uint32_t* chosen = arena.take<uint32_t>(0);
  chosen[threadIdx.x] = 0;
  __syncthreads();
  const SliceOffsets at = task.input.plan.locate(blockIdx.x);
  const Key* row = task.input.data + at.input;
  const uint32_t count = groups.per_row.value();
  const int log_length = groups.log_packs + ceil_log2(kPerPack<Key>);

  // At first there is one group, of the bests. A lone block waits for each line of its code, so
  // both rounds run the same.
  Candidates<Key> candidates{
      bests + blockIdx.x * count, count, KeyCodec<Key>(DType::Int64), 0, chosen, 31, count};
#pragma unroll 1
  for (int round = 0;; ++round) {
    Item loaded[kCandidatesPerThread];
    candidates.load(loaded);
    const Item* sorted = sort_smallest(loaded, task.k, groups, items);
    const Item own = sorted[lesser(threadIdx.x, task.k - 1)];
    if (round == 1) {
      if (threadIdx.x < task.k)
        task.write(at, threadIdx.x, static_cast<Key>(own.key()), own.position());
      return;
    }
    chosen[threadIdx.x] = own.position();
    __syncthreads();
    candidates = {row,    task.input.length(), task.input.codec,    lead_of(row),
                  chosen, log_length,          task.k << log_length};
  }
}

}  // namespace

template <class Key>
std::optional<Groups> shape_of_groups(const Context& context, const TopKTask<Key>& task) {
  // Their bests then take no more scratch memory than a bracket may.
  constexpr int64_t kMostGroups = (16 << 10) / sizeof(WideKey<Key>);
  const SlicePlan& plan = task.input.plan;
  if (plan.stride != 1 || !task.input.is_in_one_piece() || plan.length > 1 << 30)
    return std::nullopt;
  const int64_t places =
      plan.length + longest_lead(task.input.data, batch_strides(plan), sizeof(Key));
  const auto groups_of = [&](int log_packs) {
    return ceil_div(places, int64_t{kPerPack<Key>} << log_packs);
  };
  const auto candidates = [&](int log_packs) {
    return greater(groups_of(log_packs), int64_t{task.k} * kPerPack<Key> << log_packs);
  };
  int log_packs = kLogPacksInFlight;
  while (groups_of(log_packs) > kMostGroups || candidates(log_packs + 1) < candidates(log_packs))
    ++log_packs;
  const int64_t count = groups_of(log_packs);
  // A row with a short lead may have nothing in its last group, which must not be chosen.
  if (count <= task.k || plan.slices * count > INT32_MAX) return std::nullopt;

  const int64_t fewest_teams = task.k + ceil_div(task.k, 2);
  const int64_t threads = round_up(
      greater(ceil_div(candidates(log_packs), kCandidatesPerThread), fewest_teams), kWarpSize);
  if (threads > kMaxBlockThreads) return std::nullopt;
  const int log_team = lesser(ceil_log2(threads / fewest_teams + 1) - 1, ceil_log2(kWarpSize));
  const int64_t room =
      greater(threads >> log_team, int64_t{task.k} * kCandidatesPerThread << log_team);
  const int64_t shared_bytes =
      shared_bytes_for<FarPlacedKey<Key>>(2 * room) + shared_bytes_for<uint32_t>(threads);
  if (shared_bytes > dynamic_shared_limit(context)) return std::nullopt;
  return Groups{.log_packs = log_packs,
                .per_row = Divisor(count),
                .candidates = candidates(log_packs),
                .threads = static_cast<int>(threads),
                .log_team = log_team,
                .room = static_cast<int>(room),
                .shared_bytes = shared_bytes};
}

template <class Key>
void select_by_groups(Context& context, const TopKTask<Key>& task, const Groups& groups) {
  const SlicePlan& plan = task.input.plan;
  const int64_t total = plan.slices * groups.per_row.value();
  Key* bests = context.scratch<Key>(total);
  const int team_size = lesser(1 << (groups.log_packs - kLogPacksInFlight), kWarpSize);
  launch(context, find_best_of_groups<Key>, {ceil_div(total * team_size, kThreads), kThreads},
         task.input, Levels<Key>(task.input.codec, /*falls=*/false), groups,
         static_cast<uint32_t>(total), bests);
  launch(context, topk_in_groups<Key>, {plan.slices, groups.threads, groups.shared_bytes}, task,
         groups, bests);
}

#define THOPS_INSTANTIATE(Key)                                                          \
  template std::optional<Groups> shape_of_groups(const Context&, const TopKTask<Key>&); \
  template void select_by_groups(Context&, const TopKTask<Key>&, const Groups&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
