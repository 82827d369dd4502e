// A team within a warp folds a leaf for a tile of columns. Its members take the rows in turn, which
// leaves each a subtree of the fold in halves. One kernel runs twice: with teams that suit the mean
// size on all groups, and with whole warps on the leaves of those that were too large.
#include <bit>

#include "core/strides/index_map.h"
#include "cuda/groups/lists.cuh"
#include "cuda/groups/strategies.h"
#include "cuda/groups/strip.cuh"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kLogThreads = ceil_log2(kThreads);
constexpr int kLogWarp = ceil_log2(kWarpSize);
// A member adds a *chunk* of rows at once, and merges up to 16 of those.
constexpr int kStackDepth = 4;
constexpr int kLeavesMerged = 8;

struct Teams {
  int log_lanes;    // across the columns
  int log_members;  // down the rows
  int width;        // of an element
  bool is_packed;
  int64_t tiles;

  // For all groups, where a block has 2^log_tiles neighbouring tiles of each of its groups
  bool takes_lists;
  uint32_t largest;  // of the groups that are not listed
  int log_tiles;
  Divisor tile_blocks;
  Divisor group_blocks;
};

template <class State>
struct Leftovers {
  PartList leaves;     // of groups that have several
  PartList groups;     // of one leaf
  State* states;       // by listed leaf, outer and inner
  uint32_t* arrivals;  // by listed leaf, outer and tile
};

template <class Rule, class Columns>
class TeamFold {
  using Word = typename Rule::Word;
  using Anchor = typename Rule::Anchor;
  using Partial = typename Rule::Partial;
  using State = typename Rule::State;
  static constexpr int kColumns = Columns::kColumns;
  using Row = typename Columns::Row;
  static constexpr int kLogChunk = sizeof(Row) == 4 && sizeof(Partial) == 4 ? 4 : 3;
  static constexpr int kChunk = 1 << kLogChunk;

 public:
  __device__ TeamFold(const Rule& rule, const Teams& teams, int64_t outer, int64_t group,
                      int64_t tile, Extent extent)
      : rule_(rule),
        rows_(rule.problem.rows),
        teams_(teams),
        strip_(rows_.inners, teams.is_packed, tile, teams.log_lanes,
               threadIdx.x & ((1 << teams.log_lanes) - 1)),
        member_(threadIdx.x >> teams.log_lanes & ((1 << teams.log_members) - 1)),
        at_(rows_.locate(outer, group, strip_.first)),
        size_(extent.size) {
    // It is read last, and would add a trip to memory to the wait.
    if (Rule::kTakesInitial && rule.problem.initial != nullptr && strip_.count > 0)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(address_of_initial()));
    if constexpr (!std::is_empty_v<Anchor>) {
      Row first[1];
      const bool has_first = size_ > 0 && strip_.count > 0;
      const uint32_t row = has_first ? rows_.row_at(extent.begin) : 0;
      strip_.read(
          rows_.dtype, [&](int) { return has_first; }, [&](int) { return addresses()[row]; },
          first);
#pragma unroll
      for (int i = 0; i < kColumns; ++i)
        anchors_[i] = has_first && i < strip_.count
                          ? rule.anchor(column(i), [&] { return strip_.word_of(first[0], i); })
                          : Anchor{};
    }
  }

  // All lanes of a warp call this together.
  __device__ __forceinline__ void fold_leaf(Extent leaf, State (&states)[kColumns]) const {
    Partial sums[kColumns];
    [[maybe_unused]] Partial* const plain = stack() + kStackDepth * kColumns * kThreads;
    bool shrinks = false;
#pragma unroll 1
    for (;; shrinks = true) {
      add_own_rows(leaf, shrinks, sums);
#pragma unroll 1
      for (int gap = 1 << teams_.log_members >> 1; gap > 0; gap /= 2) {
#pragma unroll
        for (Partial& sum : sums) sum = rule_.add(sum, shuffle_xor(sum, gap << teams_.log_lanes));
      }
      if constexpr (Rule::kMayOverflow) {
        bool overflows = false;
#pragma unroll
        for (const Partial sum : sums) overflows |= !isfinite(sum);
        if (shrinks || !__any_sync(kAllLanes, overflows)) break;
#pragma unroll
        for (int i = 0; i < kColumns; ++i) plain[i * kThreads] = sums[i];
      } else {
        break;
      }
    }
#pragma unroll
    for (int i = 0; i < kColumns; ++i) states[i] = rule_.state(sums[i]);
    if constexpr (Rule::kMayOverflow) {
      if (!shrinks) return;
#pragma unroll
      for (int i = 0; i < kColumns; ++i) {
        const Partial first = plain[i * kThreads];
        states[i] = isfinite(first) ? rule_.state(first) : rule_.state_after_overflow(sums[i]);
      }
    }
  }

  // The team is a warp. The last of some neighbours to arrive merges them, and goes on with their
  // parent. Returns whether this one got the group's own states. `place` is its leaf's in the list,
  // and `tile` counts through the outers too.
  __device__ __forceinline__ bool merge_leaves(const Leftovers<State>& leftovers, uint32_t place,
                                               uint32_t leaf, int64_t outer, int64_t tile,
                                               State (&states)[kColumns]) const {
    const uint32_t leaves = Extent{0, size_}.parts(kLeafLength);
    const int64_t pitch = rows_.outers * rows_.inners;
    place -= leaf;
    State* const of_group = leftovers.states + place * pitch + outer * rows_.inners + strip_.first;
#pragma unroll
    for (int i = 0; i < kColumns; ++i) {
      if (member_ == 0 && i < strip_.count) of_group[leaf * pitch + i * strip_.step] = states[i];
    }
#pragma unroll 1
    for (uint32_t gap = 1; gap < leaves; gap *= kLeavesMerged) {
      leaf &= ~(gap * kLeavesMerged - 1);
      const uint32_t count = lesser<uint32_t>((leaves - leaf - 1) / gap + 1, kLeavesMerged);
      if (count == 1) continue;
      // No other parent has its second child at this leaf.
      uint32_t* const arrivals =
          leftovers.arrivals + (place + leaf + gap) * (rows_.outers * teams_.tiles) + tile;
      __threadfence();
      __syncwarp();
      const bool is_last = threadIdx.x % kWarpSize == 0 && atomicAdd(arrivals, 1U) == count - 1;
      if (!__any_sync(kAllLanes, is_last)) return false;
      __threadfence();
      for (int i = member_; i < strip_.count; i += 1 << teams_.log_members) {
        State* const first = of_group + leaf * pitch + i * strip_.step;
        *first = merged<kLeavesMerged>(first, gap * pitch, count);
      }
    }
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kColumns; ++i) {
      if (i < strip_.count) states[i] = of_group[i * strip_.step];
    }
    return true;
  }

  __device__ __forceinline__ void finish(const State (&states)[kColumns]) const {
    const GroupFoldProblem& problem = rule_.problem;
    if (member_ != 0 || strip_.count == 0) return;
    Row initial[1] = {};
    if (Rule::kTakesInitial && problem.initial != nullptr) {
      if (size_ == 0) {
        if (problem.initial != problem.values)
          strip_.copy(teams_.width, problem.initial, problem.values, at_.output);
        return;
      }
      strip_.read(
          rows_.dtype, [&](int) { return problem.includes_initial; },
          [&](int) { return address_of_initial(); }, initial);
    }
    typename Rule::Result results[kColumns] = {};
#pragma unroll
    for (int i = 0; i < kColumns; ++i) {
      if (i < strip_.count)
        results[i] =
            rule_.finish(states[i], anchors_[i], size_, column(i), strip_.word_of(initial[0], i));
    }
    if (Rule::kHasValues) strip_.write(problem.result_dtype, problem.values, at_.output, results);
  }

 private:
  // By level and column. A sum has one more level, for its first attempt.
  __device__ __forceinline__ static Partial* stack() {
    return SharedArena().take<Partial>(0) + threadIdx.x;
  }

  __device__ __forceinline__ ColumnAddresses addresses() const {
    return {rows_, teams_.width, at_.input};
  }

  __device__ __forceinline__ uint64_t address_of_initial() const {
    return reinterpret_cast<uint64_t>(rule_.problem.initial) + at_.output * teams_.width;
  }

  __device__ __forceinline__ SliceOffsets column(int i) const {
    return {at_.input + i * strip_.step, at_.output + i * strip_.step};
  }

  // Past the cache of the multiprocessor, since other blocks wrote them.
  template <int Count>
  __device__ __forceinline__ State merged(const State* states, int64_t pitch, int count) const {
    if constexpr (Count == 1) {
      constexpr int kWords = sizeof(State) / sizeof(uint32_t);
      uint32_t words[kWords];
#pragma unroll
      for (int i = 0; i < kWords; ++i)
        words[i] = count > 0 ? __ldcg(reinterpret_cast<const uint32_t*>(states) + i) : 0;
      State state;
      memcpy(&state, words, sizeof state);
      return state;
    } else {
      const State earlier = merged<Count / 2>(states, pitch, count);
      const State later = merged<Count / 2>(states + Count / 2 * pitch, pitch, count - Count / 2);
      return count > Count / 2 ? rule_.merge(earlier, later) : earlier;
    }
  }

  // Chunk c of 2^k has the member's rows c, c + 2^k and so on. Those that are added to each other
  // next are neighbours once their numbers' bits are reversed.
  __device__ __forceinline__ void add_own_rows(Extent leaf, bool shrinks,
                                               Partial (&sums)[kColumns]) const {
    if (strip_.count == 0 || leaf.size == 0) {
#pragma unroll
      for (Partial& sum : sums) sum = rule_.padding();
      return;
    }
    const int log_chunks = bit_width((leaf.size - 1) >> teams_.log_members >> kLogChunk);
    const int log_step = log_chunks + teams_.log_members;
    const ColumnAddresses column = addresses();
#pragma unroll 1
    for (uint32_t turn = 0; turn < 1U << log_chunks; ++turn) {
      const uint32_t first =
          (__funnelshift_l(__brev(turn), 0, log_chunks) << teams_.log_members) + member_;
      const int count = (static_cast<int>(leaf.size - first - 1) >> log_step) + 1;
      uint32_t rows[kChunk];
      read_order(
          rows_, [&](int i) { return leaf.begin + lesser(first + (i << log_step), leaf.size - 1); },
          rows);
      Row held[kChunk];
      strip_.read(
          rows_.dtype, [&](int i) { return i < count; }, [&](int i) { return column[rows[i]]; },
          held);
      const auto add_chunk = [&](auto scaled) {
#pragma unroll
        for (int i = 0; i < kColumns; ++i) {
          sums[i] = in_halves<0, 1>([&](int row) {
            const Partial partial =
                rule_.lift(scaled(strip_.word_of(held[row], i)), anchors_[i], rows[row]);
            // The zeros of missing rows are a sum's own padding.
            return Rule::kMayOverflow || row < count ? partial : rule_.padding();
          });
        }
      };
      if constexpr (Rule::kMayOverflow) {
        if (shrinks) add_chunk([](Word word) { return word * Rule::kShrink; });
      }
      if (!shrinks) add_chunk([](Word word) { return word; });
      Partial* level = stack();
#pragma unroll 1
      for (uint32_t earlier = turn; earlier % 2 == 1; earlier /= 2, level += kColumns * kThreads) {
#pragma unroll
        for (int i = 0; i < kColumns; ++i) sums[i] = rule_.add(level[i * kThreads], sums[i]);
      }
      if (turn + 1 == 1U << log_chunks) return;
#pragma unroll
      for (int i = 0; i < kColumns; ++i) level[i * kThreads] = sums[i];
    }
  }

  template <int First, int Step, class PartialAt>
  __device__ __forceinline__ Partial in_halves(PartialAt partial_at) const {
    if constexpr (Step == kChunk) {
      return partial_at(First);
    } else {
      return rule_.add(in_halves<First, 2 * Step>(partial_at),
                       in_halves<First + Step, 2 * Step>(partial_at));
    }
  }

  const Rule& rule_;
  const GroupedRows& rows_;
  const Teams& teams_;
  Columns strip_;
  int member_;
  SliceOffsets at_;
  uint32_t size_;
  Anchor anchors_[kColumns];
};

// Waits for memory are most of its time, so it needs many threads more than it needs registers.
template <class Rule, class Columns>
constexpr int kBlocksWanted = Columns::kColumns == 1 ? (sizeof(typename Rule::Word) == 4 ? 8 : 6)
                                                     : (Rule::kMayOverflow ? 6 : 4);

template <class Rule, class Columns>
__global__ void __launch_bounds__(kThreads, kBlocksWanted<Rule, Columns>)
    fold_by_teams(const __grid_constant__ Rule rule, const __grid_constant__ Teams teams,
                  const __grid_constant__ Leftovers<typename Rule::State> leftovers) {
  const GroupedRows& rows = rule.problem.rows;
  const int log_team = teams.log_lanes + teams.log_members;
  const uint32_t leaves = teams.takes_lists ? *leftovers.leaves.size : 0;
  const int64_t all_tiles = rows.outers * teams.tiles;
  const int64_t items =
      teams.takes_lists ? (leaves + int64_t{*leftovers.groups.size}) * all_tiles : 1;
#pragma unroll 1
  for (int64_t item = teams.takes_lists ? (blockIdx.x * kThreads + threadIdx.x) / kWarpSize : 0;
       item < items; item += gridDim.x * (kThreads / kWarpSize)) {
    int64_t outer, group, tile;
    uint32_t place = 0, leaf = 0;
    Extent extent;
    if (teams.takes_lists) {
      place = static_cast<uint32_t>(quotient(item, all_tiles));
      const GroupPart part =
          place < leaves ? leftovers.leaves.parts[place] : leftovers.groups.parts[place - leaves];
      outer = quotient(item - place * all_tiles, teams.tiles);
      tile = item - place * all_tiles - outer * teams.tiles;
      group = part.group;
      leaf = part.number;
      extent = rows.extent_of(group);
    } else {
      uint32_t block = blockIdx.x;
      const uint32_t team = threadIdx.x >> log_team;
      tile = (int64_t{teams.tile_blocks.split(block)} << teams.log_tiles) +
             (team & ((1 << teams.log_tiles) - 1));
      group =
          (int64_t{teams.group_blocks.split(block)} << (kLogThreads - log_team - teams.log_tiles)) +
          (team >> teams.log_tiles);
      outer = block;
      const bool is_real = group < rows.count;
      extent = is_real ? rows.extent_of(group) : Extent{};
      const bool leads = is_real && outer == 0 && tile == 0 && threadIdx.x == team << log_team;
      if (leads) check_offsets(rows, group);
      const uint32_t parts = leads && extent.size > teams.largest ? extent.parts(kLeafLength) : 0;
      if (__any_sync(kAllLanes, parts != 0)) {
        leftovers.groups.add(group, parts == 1);
        leftovers.leaves.add(group, parts == 1 ? 0 : parts);
      }
      // A team with no columns only keeps its warp company.
      if (!is_real || extent.size > teams.largest) tile = teams.tiles;
    }
    const TeamFold<Rule, Columns> fold(rule, teams, outer, group, tile, extent);
    typename Rule::State states[Columns::kColumns];
    fold.fold_leaf(extent.part(leaf, kLeafLength), states);
    if (place >= leaves ||
        fold.merge_leaves(leftovers, place, leaf, outer, outer * teams.tiles + tile, states))
      fold.finish(states);
  }
}

bool can_pack(const GroupFoldProblem& problem, int columns) {
  const GroupedRows& rows = problem.rows;
  const auto addresses = reinterpret_cast<uintptr_t>(rows.data) |
                         reinterpret_cast<uintptr_t>(problem.initial) |
                         reinterpret_cast<uintptr_t>(problem.values);
  return (rows.inners | rows.row_stride | rows.outer_stride) % columns == 0 &&
         addresses % (columns * width_of(rows.dtype)) == 0;
}

// The most lanes, up to 2^`most`, that leave few of them without columns.
int log_lanes_for(int64_t strips, int most) {
  int log_lanes = lesser(ceil_log2(strips), most);
  while (log_lanes > 3 && round_up(strips, 1 << log_lanes) * 4 > strips * 5) --log_lanes;
  return log_lanes;
}

Teams teams_for_all(const GroupFoldProblem& problem, int columns) {
  const GroupedRows& rows = problem.rows;
  const int64_t strips = ceil_div(rows.inners, columns);
  const int wanted = std::bit_width(static_cast<uint64_t>(rows.length / rows.count / 32));
  Teams teams{};
  teams.log_lanes = log_lanes_for(strips, greater(kLogWarp - wanted, 3));
  teams.log_members = lesser(wanted, kLogWarp - teams.log_lanes);
  teams.width = width_of(rows.dtype);
  teams.is_packed = can_pack(problem, columns);
  teams.tiles = ceil_div(strips, 1 << teams.log_lanes);
  teams.largest = lesser(128 << teams.log_members, kLeafLength);
  const int log_teams = kLogThreads - teams.log_lanes - teams.log_members;
  teams.log_tiles = lesser(std::countr_zero(static_cast<uint64_t>(teams.tiles)), log_teams);
  teams.tile_blocks = Divisor(teams.tiles >> teams.log_tiles);
  teams.group_blocks = Divisor(ceil_div(rows.count, 1 << (log_teams - teams.log_tiles)));
  return teams;
}

Teams teams_for_lists(Teams teams, int64_t strips) {
  teams.takes_lists = true;
  teams.log_lanes = lesser(ceil_log2(strips), 3);
  teams.log_members = kLogWarp - teams.log_lanes;
  teams.tiles = ceil_div(strips, 1 << teams.log_lanes);
  return teams;
}

template <class Columns, class Rule>
void fold_with(Context& context, const Rule& rule) {
  using State = typename Rule::State;
  constexpr int kColumns = Columns::kColumns;
  constexpr auto kKernel = fold_by_teams<Rule, Columns>;
  constexpr int64_t kSharedBytes =
      (kStackDepth + Rule::kMayOverflow) * kColumns * kThreads * sizeof(typename Rule::Partial);
  const GroupedRows& rows = rule.problem.rows;
  const Teams all = teams_for_all(rule.problem, kColumns);
  const Teams listed = teams_for_lists(all, ceil_div(rows.inners, kColumns));
  const int64_t leaves = PartList::capacity_for(rows.length, kLeafLength, kLeafLength);
  const int64_t groups = lesser(rows.length / (all.largest + 1), rows.count);
  Leftovers<State> leftovers{};
  if (groups > 0) {
    auto* const zeros = zeroed_scratch<uint32_t>(context, 2 + leaves * rows.outers * listed.tiles);
    auto* const parts = context.scratch<GroupPart>(leaves + groups);
    leftovers = {{parts, zeros, static_cast<uint32_t>(leaves)},
                 {parts + leaves, zeros + 1, static_cast<uint32_t>(groups)},
                 context.scratch<State>(leaves * rows.outers * rows.inners),
                 zeros + 2};
  }
  launch(context, kKernel,
         {rows.outers * all.group_blocks.value() * all.tile_blocks.value(), kThreads, kSharedBytes},
         rule, all, leftovers);
  if (groups == 0) return;
  const Grid most{ceil_div((leaves + groups) * rows.outers * listed.tiles * kWarpSize, kThreads),
                  kThreads, kSharedBytes};
  launch(context, kKernel,
         {lesser(most.blocks, 4 * blocks_that_fit(context, kKernel, most)), kThreads, kSharedBytes},
         rule, listed, leftovers);
}

template <class Rule>
void fold_in_strips(Context& context, const Rule& rule) {
  using Word = typename Rule::Word;
  const GroupedRows& rows = rule.problem.rows;
  if (rows.inners <= 2) return fold_with<Strip<Word, 1>>(context, rule);
  if constexpr (std::is_same_v<Rule, GroupSum<float>>) {
    const bool is_packed = can_pack(rule.problem, 8);
    if (is_packed && rows.dtype == DType::Float16)
      return fold_with<Strip<Word, 8, Float16>>(context, rule);
    if (is_packed && rows.dtype == DType::BFloat16)
      return fold_with<Strip<Word, 8, BFloat16>>(context, rule);
  }
  fold_with<Strip<Word, kPerPack<Word>>>(context, rule);
}

}  // namespace

void fold_groups_by_teams(Context& context, const GroupFoldProblem& problem) {
  with_group_rule(problem, [&](const auto& rule) { fold_in_strips(context, rule); });
}

}  // namespace thops::cuda
