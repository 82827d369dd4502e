#include "cuda/primitives/group_tally.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/selection/interval.cuh"
#include "cuda/selection/search.h"

namespace thops::cuda {
namespace {

// Selection by rank needs more registers than four blocks would have. The lists then take what
// shared memory can spare, while L1 keeps room for the loads in flight.
template <bool KeepsSmaller>
constexpr int kBlocksPerMultiprocessor = KeepsSmaller ? 4 : 3;
template <bool KeepsSmaller>
constexpr int kListBytes = KeepsSmaller ? 4608 : 6656;
constexpr int kWarps = kPanelThreads / kWarpSize;
constexpr int kBinsPerThread = 8;
constexpr int kBinBytes = kPanelThreads * kBinsPerThread * sizeof(uint32_t);

// A group of blocks shares each panel, and goes on to further panels in turn.
struct Sharing {
  uint32_t blocks_per_group;
  uint32_t groups;
  int log_team_size;  // of the threads that have a column's bins
  int list_bytes;     // for each warp, after the bins
  int list_capacity;
  uint32_t* tallies;

  THOPS_INLINE uint32_t bins() const { return kBinsPerThread << log_team_size; }
};

// A block's record of one search.
template <class Key>
struct Column {
  Interval<Key> interval;
  BinHit hits[2];  // of the target's rank and its next
  uint32_t nans;
  uint32_t next_survivor;
  uint32_t first_position;
};

// What a block is working on. This is in shared memory, and so is read anew after each barrier.
// Otherwise the compiler would hold all that follows from it in registers that the sieve needs, and
// spills are slow while loads stream through L1.
struct Job {
  int64_t first_search;
  int columns;
  uint32_t target;
  int finding;
  uint32_t rounds;  // that the group has tallied, in all its jobs
  uint32_t group;
  uint32_t block;  // within the group
};

// The same for what follows from a thread's number.
__device__ uint32_t fresh_thread_number() {
  uint32_t number = threadIdx.x;
  make_opaque(number);
  return number;
}

// The searches of one panel, for one target.
template <class Key, bool KeepsSmaller>
class PanelSearch {
  using Stage = typename Interval<Key>::Stage;
  using Wide = WideKey<Key>;

 public:
  __device__ PanelSearch(const SelectTask<Key>& task, const Searches<Key>& searches,
                         const PanelShape& shape, const Sharing& sharing, Job& job)
      : task_(task), searches_(searches), shape_(shape), sharing_(sharing), job_(job) {}

  __device__ __forceinline__ void run(Sieve<Key, KeepsSmaller>& sieve) {
    if (const int column = fresh_thread_number(); column < kMaxPanelColumns) {
      columns()[column].nans = 0;
      restart(column, column < job_.columns);
    }
    // The loop has the only call of the sieve, whose code is long.
    for (bool is_first = true, is_counting = true;; is_first = false) {
      auto* own_bins = reinterpret_cast<uint4*>(bins()) + 2 * fresh_thread_number();
      own_bins[0] = own_bins[1] = {};
      __syncthreads();
      const bool counts_nans = !KeepsSmaller && is_first && task_.counts_nans();
      pass_through(sieve, is_counting, counts_nans);
      __syncthreads();
      if (is_counting) {
        is_counting = __syncthreads_or(conclude_round(counts_nans));
        continue;
      }
      const int column = fresh_thread_number();
      is_counting = __syncthreads_or(column < job_.columns && conclude_finding(column));
      if (!is_counting) return;
      if (threadIdx.x == 0) job_.finding = 1;
    }
  }

 private:
  __device__ static Column<Key>* columns() {
    __shared__ Column<Key> all[kMaxPanelColumns];
    return all;
  }

  __device__ static uint32_t* bins() { return SharedArena().take<uint32_t>(0); }

  __device__ bool is_first_block() const { return job_.block == 0; }

  __device__ int64_t search_number(int column) const { return job_.first_search + column; }

  __device__ Search<Key>& search(int column) const { return searches_.all[search_number(column)]; }

  __device__ Target target(uint32_t nans) const {
    return KeepsSmaller ? Target{task_.rank} : task_.target(job_.target, nans);
  }

  __device__ void restart(int number, bool is_needed) const {
    Column<Key>& column = columns()[number];
    column.first_position = UINT32_MAX;
    column.interval.stage = Stage::Done;
    if (is_needed) {
      column.interval.start(search(number).low, search(number).high, task_.input.length(),
                            sharing_.bins());
      if (KeepsSmaller) column.interval.extend_down(sharing_.bins());
    }
  }

  __device__ __forceinline__ void pass_through(Sieve<Key, KeepsSmaller>& sieve, bool is_counting,
                                               bool counts_nans) const {
    Column<Key>& own = columns()[sieve.column()];
    const Interval<Key>& wanted = own.interval;
    const uint32_t bin_count = sharing_.bins();
    Errand errand = counts_nans ? Errand::CountNans : Errand::None;
    if (!KeepsSmaller && !is_counting && __all_sync(kAllLanes, wanted.stage >= Stage::FindFirst))
      errand = Errand::FindFirst;
    const auto visit = [&](int number, Wide key, auto position) {
      Column<Key>& column = columns()[number];
      const Interval<Key>& interval = column.interval;
      if (is_counting) {
        const uint32_t bin = KeepsSmaller ? interval.bin_of(key, position, bin_count)
                                          : interval.bin_of(key, nullptr, bin_count);
        if (bin < bin_count) atomicAdd(bins() + number * bin_count + bin, 1);
      } else if (key <= interval.high && (KeepsSmaller || key >= interval.low)) {
        if (interval.stage == Stage::FindFirst) {
          atomicMin(&column.first_position, position());
        } else if (interval.stage == Stage::Gather &&
                   (key < interval.high || position() <= interval.last_position)) {
          const uint32_t slot = atomicAdd(&column.next_survivor, 1);
          searches_.survivors_of(search_number(number), job_.finding)[slot] = {key, position()};
        }
      }
    };
    // A column that is closed still asks, so that its elements are at hand when the others are.
    sieve.for_each({KeepsSmaller ? kMinKey<Key> : wanted.low, wanted.high, wanted.last_position},
                   wanted.stage != Stage::Done, errand, &own.first_position, visit);
    if (!KeepsSmaller && sieve.below != 0)
      atomicAdd(bins() + sieve.column() * bin_count, sieve.below);
    if (counts_nans && sieve.nans != 0) atomicAdd(&own.nans, sieve.nans);
  }

  // Narrows each open interval to the bin of its rank. Returns whether one is still open.
  __device__ __forceinline__ bool conclude_round(bool counts_nans) const {
    const uint32_t thread = fresh_thread_number();
    const Team team(1 << sharing_.log_team_size, thread >> sharing_.log_team_size);
    Column<Key>& column = columns()[team.number];
    const bool is_open = column.interval.is_open();
    if (counts_nans && is_open && team.rank == 0 && column.nans != 0)
      atomicAdd(&search(team.number).nans, column.nans);

    uint32_t own[kBinsPerThread];
    uint32_t totals[kBinsPerThread];
#pragma unroll
    for (int i = 0; i < kBinsPerThread; ++i)
      totals[i] = own[i] = bins()[kBinsPerThread * thread + i];
    uint32_t nans = column.nans;
    if (sharing_.blocks_per_group > 1) {
      const int counters = shape_.columns.value() * sharing_.bins();
      const GroupTally tally(sharing_.tallies + job_.group * GroupTally::words_for(counters),
                             counters, sharing_.blocks_per_group);
      const auto* merged =
          reinterpret_cast<const uint4*>(tally.add(bins(), job_.rounds, is_first_block()));
      if (is_open) {
        const uint4 packs[] = {__ldcg(merged + 2 * thread), __ldcg(merged + 2 * thread + 1)};
        memcpy(totals, packs, sizeof totals);
        if (counts_nans) nans = __ldcg(&search(team.number).nans);
      }
    }
    const Target wanted = target(nans);
    const uint32_t rank = job_.finding == 0 ? wanted.rank : wanted.next_rank();
    find_hits(team, column, totals, {rank, wanted.next_rank()});
    __syncthreads();

    if (thread == 0) ++job_.rounds;
    const BinHit first = column.hits[0];
    const uint32_t left_out = KeepsSmaller ? 0 : first.before;
    const auto fits = [&](BinHit last) {
      return last.bin < sharing_.bins() && last.through - left_out <= searches_.room;
    };
    const BinHit last = fits(column.hits[1]) ? column.hits[1] : first;
    uint32_t own_survivors = 0;
#pragma unroll
    for (int i = 0; i < kBinsPerThread; ++i) {
      const uint32_t bin = kBinsPerThread * team.rank + i;
      if (bin <= last.bin && (KeepsSmaller || bin >= first.bin)) own_survivors += own[i];
    }
    own_survivors = team.sum(own_survivors);
    if (team.rank != 0 || !is_open) return false;

    column.nans = nans;
    const uint32_t length = task_.input.length();
    Interval<Key> interval = column.interval;
    interval.narrow(first, last, length, sharing_.bins());
    if (!KeepsSmaller && rank >= length - nans) {
      interval.low = interval.high = kMaxKey<Key>;
      interval.before = length - nans;
      interval.through = length;
    }
    const bool is_one_key = interval.low == interval.high && interval.stage == Stage::ByKey;
    if (!KeepsSmaller && is_one_key) {
      interval.stage = task_.indices ? Stage::FindFirst : Stage::Done;
    } else if (fits(last)) {
      interval.stage = Stage::Gather;
      if (own_survivors != 0)
        column.next_survivor =
            atomicAdd(&search(team.number).findings[job_.finding].gathered, own_survivors);
    } else {
      if (is_one_key) interval.turn_to_positions(rank, length);
      interval.fit(sharing_.bins());
    }
    column.interval = interval;
    if (!interval.is_open() && is_first_block()) {
      Finding<Key>& finding = search(team.number).findings[job_.finding];
      finding.before = interval.before;
      finding.through = interval.through;
      finding.key = interval.low;
      finding.last_key = interval.high;
    }
    return interval.is_open();
  }

  __device__ __forceinline__ void find_hits(const Team& team, Column<Key>& column,
                                            const uint32_t (&counts)[kBinsPerThread],
                                            const uint32_t (&ranks)[2]) const {
    uint32_t total = 0;
#pragma unroll
    for (const uint32_t count : counts) total += count;
    const uint32_t before_own = team.sum_before(total);
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      uint32_t before = before_own;
#pragma unroll
      for (uint32_t i = 0; i < kBinsPerThread; before += counts[i++]) {
        if (ranks[which] >= before && ranks[which] - before < counts[i])
          column.hits[which] = {kBinsPerThread * team.rank + i, before, before + counts[i]};
      }
      if (team.rank == team.size - 1 && ranks[which] >= before)
        column.hits[which] = {sharing_.bins(), before, column.interval.through};
    }
  }

  // Returns whether the column needs a second finding, and has started on it.
  __device__ bool conclude_finding(int number) const {
    if (KeepsSmaller) return false;
    const Column<Key>& column = columns()[number];
    if (column.first_position != UINT32_MAX)
      atomicMin(&search(number).findings[job_.finding].first_position, column.first_position);
    const bool needs_more =
        job_.finding == 0 && target(column.nans).next_rank() >= column.interval.through;
    restart(number, needs_more);
    return needs_more;
  }

  const SelectTask<Key>& task_;
  const Searches<Key>& searches_;
  const PanelShape& shape_;
  const Sharing& sharing_;
  Job& job_;
};

template <class Key, bool KeepsSmaller>
__global__ void __launch_bounds__(kPanelThreads, kBlocksPerMultiprocessor<KeepsSmaller>)
    narrow_panels(const __grid_constant__ SelectTask<Key> task,
                  const __grid_constant__ KeyTest<Key> test,
                  const __grid_constant__ Searches<Key> searches,
                  const __grid_constant__ PanelShape shape,
                  const __grid_constant__ Sharing sharing) {
  __shared__ Job job;
  const uint32_t group = blockIdx.x / sharing.blocks_per_group;
  if (threadIdx.x == 0) {
    job.rounds = 0;
    job.group = group;
    job.block = blockIdx.x - group * sharing.blocks_per_group;
  }
  const auto targets = static_cast<uint32_t>(searches.targets);
  for (uint32_t number = group; number < shape.panels * targets; number += sharing.groups) {
    // A panel's targets are neighbours, so that they share its tiles through L2.
    const Panel panel(task.input.plan, shape, number / targets);
    if (threadIdx.x == 0) {
      job.target = number % targets;
      job.first_search = job.target * task.input.plan.slices + panel.first_slice;
      job.columns = panel.columns;
      job.finding = 0;
    }
    __syncthreads();
    const KeptList<Key> list(
        SharedArena().take<char>(0) + kBinBytes + threadIdx.x / kWarpSize * sharing.list_bytes,
        sharing.list_capacity);
    Sieve<Key, KeepsSmaller> sieve(task.input, test, shape, panel, list, job.block,
                                   sharing.blocks_per_group);
    PanelSearch<Key, KeepsSmaller>(task, searches, shape, sharing, job).run(sieve);
  }
}

}  // namespace

template <class Key>
void narrow_down(Context& context, const SelectTask<Key>& task, const Searches<Key>& searches) {
  const auto kernel = searches.keeps_smaller ? narrow_panels<Key, true> : narrow_panels<Key, false>;
  const PanelShape shape(task.input);
  const int64_t jobs = shape.panels * searches.targets;
  check_countable(jobs <= INT32_MAX);
  const int list_bytes = lesser(searches.keeps_smaller ? kListBytes<true> : kListBytes<false>,
                                (dynamic_shared_limit(context) - kBinBytes) / kWarps / 16 * 16);
  Grid grid{INT32_MAX, kPanelThreads, kWarps * list_bytes + kBinBytes};
  const int64_t resident = blocks_that_fit(context, kernel, grid);
  const int capacity = KeptList<Key>::capacity_of(list_bytes);
  const SearchPlan planned = plan_search(
      context,
      SearchRequest{
          .plan = task.input.plan,
          .width = sizeof(Key),
          .share = task.rule == RankRule::Kth ? (task.rank + 0.5F) / task.input.length() : 0.5F,
          .keeps_smaller = searches.keeps_smaller,
          .jobs = jobs,
          .tiles = shape.tiles,
          .resident_blocks = resident,
          .batches_per_list = static_cast<float>(capacity) / (kWarpSize * Batch<Key>::kLength),
          .max_tiles_per_list = KeptList<Key>::kMaxBatches});
  const int64_t blocks = planned.blocks_per_group;

  // A single column takes only half of the bins, which halves its group's scratch memory.
  const int log_columns = greater(ceil_log2(shape.columns.value()), 1);
  Sharing sharing{static_cast<uint32_t>(blocks),
                  static_cast<uint32_t>(blocks == 1 ? jobs : lesser(resident / blocks, jobs)),
                  ceil_log2(kPanelThreads) - log_columns,
                  list_bytes,
                  capacity,
                  nullptr};
  const int64_t tally_words =
      blocks == 1 ? 0
                  : sharing.groups * GroupTally::words_for(shape.columns.value() * sharing.bins());
  if (blocks > 1) sharing.tallies = context.scratch<uint32_t>(tally_words);
  find_brackets(context, task, searches, planned.sampling, sharing.tallies, tally_words);
  grid.blocks = sharing.groups * blocks;
  grid.is_cooperative = blocks > 1;
  launch(context, kernel, grid, task, KeyTest<Key>(task.input.codec), searches, shape, sharing);
}

#define THOPS_INSTANTIATE(Key) \
  template void narrow_down(Context&, const SelectTask<Key>&, const Searches<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
