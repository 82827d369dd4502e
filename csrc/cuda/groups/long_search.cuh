#pragma once

#include <cooperative_groups.h>

#include "cuda/groups/piles.cuh"

// All blocks together search the largest groups, a part at a time.
namespace thops::cuda {

inline constexpr int kDigitBits = 8;

// The groups that are larger than those of the class before. The last class takes all that are
// left, and cuts them into parts of its `largest`.
struct SizeClass {
  PartList list;
  uint32_t above;
  uint32_t largest;
  int threads;
  int log_columns;  // of a tile
  int64_t tiles;    // through all outers
  int digit_bits;
  uint32_t slots;  // of a block's tables, in all columns together
  uint32_t salt;
};

// What the parts of the largest groups share. Searches and counts are those of a group's first
// part.
template <class Key>
struct Shared {
  Search<Key>* searches;  // by part, tile and column
  uint32_t* counts;       // by tile, stretch, digit and column; zeroed
  Leader<Key>* leaders;   // by part, tile and column; zeroed
  PileMemory<Key> piles;
};

template <class Key, bool FindsModes>
class LongSearch {
  using Block = GroupSearch<Key, sizeof(Key) == 8 ? 8 : 16>;
  static constexpr int kKeyBits = 8 * sizeof(Key);
  static constexpr uint32_t kCandidatesPerStretch =
      (sizeof(uint32_t) << kDigitBits) / sizeof(Ordinal<Key>);

 public:
  __device__ LongSearch(const GroupSelectTask<Key>& task, const SizeClass& sizes,
                        const Shared<Key>& shared)
      : task_(task), sizes_(sizes), shared_(shared) {}

  __device__ void run() const {
    if (*sizes_.list.size == 0) return;
#pragma unroll 1
    for (int64_t target = 0; target < task_.select.targets(); ++target) {
      for_each_part([&](const Part& part) {
        if (part.number == 0 && part.block.member() == 0)
          part.search = Search<Key>::fresh(FindsModes);
      });
      FindsModes ? find_modes() : find_ranks(target);
      for_each_part([&](const Part& part) {
        Ordinal<Key> key = 0;
        if (task_.select.rule == RankRule::Quantiles ||
            task_.needs_row(key_at_ordinal<Key>(part.search.key)))
          part.block.locate(part.extent, part.search, kKeyBits, key);
      });
      if (!FindsModes && task_.select.quantiles.next_indices != nullptr)
        for_each_part([&](const Part& part) { part.block.locate_next(part.extent, part.search); });
      for_each_part([&](const Part& part) {
        if (part.number == 0) part.block.write(target, part.search);
      });
    }
  }

 private:
  struct Part {
    Block block;
    Extent extent;
    uint32_t number;
    int64_t tile;
    int64_t item;
    Search<Key>& search;
  };

  // For all tiles, or for some. Ends with a barrier of the whole grid.
  template <class Body>
  __device__ __forceinline__ void for_each_part(Body body, int64_t first_tile = 0,
                                                int64_t tiles = 0) const {
    if (tiles == 0) tiles = sizes_.tiles;
#pragma unroll 1
    for (int64_t item = blockIdx.x; item < *sizes_.list.size * tiles; item += gridDim.x) {
      const int64_t place = quotient(item, tiles);
      const int64_t tile = first_tile + item - place * tiles;
      const GroupPart part = sizes_.list.parts[place];
      const Block block(task_, sizes_.log_columns, tile, part.group);
      const int64_t first_item = (place - part.number) * sizes_.tiles + tile;
      body(Part{block, block.group().part(part.number, sizes_.largest), part.number, tile,
                place * sizes_.tiles + tile,
                shared_.searches[(first_item << sizes_.log_columns) + block.column()]});
      __syncthreads();
    }
    cooperative_groups::this_grid().sync();
  }

  // Once few keys have the known digits, one read collects them and the rest are not read again.
  __device__ __forceinline__ void find_ranks(int64_t target) const {
    uint32_t* const counts = SharedArena().take<uint32_t>(0);
    const int size = 1 << (kDigitBits + sizes_.log_columns);
#pragma unroll 1
    for (int known = 0; known < kKeyBits; known += kDigitBits) {
      const auto collects = [&](const Part& part) {
        if (sizeof(Key) < 4 || known == 0 || known + kDigitBits == kKeyBits) return false;
        const uint32_t room = part.block.group().size / sizes_.above * kCandidatesPerStretch;
        return __syncthreads_and(part.search.ties <= lesser(room, sizes_.largest)) != 0;
      };
      const auto candidates_of = [&](const Part& part) {
        return reinterpret_cast<Ordinal<Key>*>(totals_of(part));
      };
      for_each_part([&](const Part& part) {
        if (__syncthreads_and(part.search.is_found)) return;
        if (collects(part))
          return part.block.collect(part.extent, part.search, known, candidates_of(part));
        part.block.count_digits(part.extent, part.search, known, kDigitBits, counts);
        uint32_t* const totals = totals_of(part);
        for (int i = threadIdx.x; i < size; i += blockDim.x) {
          if (counts[i] != 0) atomicAdd(totals + i, counts[i]);
        }
      });
      for_each_part([&](const Part& part) {
        if (part.number != 0 || __syncthreads_and(part.search.is_found)) return;
        uint32_t* const totals = totals_of(part);
        if (collects(part)) {
          const Candidates<Key> candidates{candidates_of(part), part.search.collected};
#pragma unroll 1
          for (int bits = known; bits < kKeyBits; bits += kDigitBits) {
            part.block.count_digits(candidates, part.search, bits, kDigitBits, counts);
            part.block.choose_digit(target, part.search, bits, kDigitBits, counts);
          }
          if (part.block.member() == 0) part.search.is_found = true;
        } else {
#pragma unroll 8
          for (int i = threadIdx.x; i < size; i += blockDim.x) counts[i] = __ldcg(totals + i);
          __syncthreads();
          part.block.choose_digit(target, part.search, known, kDigitBits, counts);
        }
        for (int i = threadIdx.x; i < size; i += blockDim.x) totals[i] = 0;
      });
    }
  }

  // A tile has a stretch of counts for every `above` rows, and a group has at least one of its own.
  // The first holds its totals, and all together its candidates.
  __device__ __forceinline__ uint32_t* totals_of(const Part& part) const {
    const int64_t stretch = part.tile * (static_cast<uint32_t>(task_.rows.length) / sizes_.above) +
                            part.block.group().begin / sizes_.above;
    return shared_.counts + (stretch << (kDigitBits + sizes_.log_columns));
  }

  __device__ __forceinline__ void find_modes() const {
    __shared__ Search<Key> election;
    const int log_columns = sizes_.log_columns;
#pragma unroll 1
    for (int64_t first = 0; first < sizes_.tiles; first += shared_.piles.tiles) {
      const int64_t count = lesser(sizes_.tiles - first, shared_.piles.tiles);
      const auto piles_of = [&](const Part& part) {
        return Piles<Key>(shared_.piles, part.tile - first, task_.rows.length, part.block.group(),
                          log_columns, sizes_.salt);
      };
      for_each_part([&](const Part& part) { piles_of(part).deal(part.block, part.number); }, first,
                    count);
      for_each_part(
          [&](const Part& part) {
            const Piles<Key> piles = piles_of(part);
#pragma unroll 1
            for (uint32_t pile = part.number; pile < piles.count(); pile += piles.parts()) {
              if (threadIdx.x == 0) election = Search<Key>::fresh(true);
              piles.tally(pile, sizes_.slots).elect(0, election);
              if (threadIdx.x != 0) continue;
              const int column = piles.column_of(pile);
              shared_.leaders[(part.item << log_columns) + column].consider(
                  {election.key, election.ties});
              atomicMax(&(&part.search)[column].ties, election.ties);
            }
          },
          first, count);
    }
    for_each_part([&](const Part& part) {
      if (part.block.member() != 0) return;
      const Leader<Key> leader = shared_.leaders[(part.item << log_columns) + part.block.column()];
      if (leader.count == part.search.ties) atomicMin(&part.search.key, leader.key);
    });
  }

  const GroupSelectTask<Key>& task_;
  const SizeClass& sizes_;
  const Shared<Key>& shared_;
};

}  // namespace thops::cuda
