#pragma once

#include "core/primitives/select.h"
#include "core/selection/topk.h"
#include "cuda/primitives/sort/placed_key.h"
#include "cuda/runtime/context.h"
#include "cuda/selection/search_plan.h"

// A slice too long for one block is searched in three steps, each a kernel:
//
// 1. bracket.cu takes a sample, and from it two keys that very likely lie around the wanted rank.
// 2. narrow.cu reads the slice once, and keeps what lies between those in shared memory. It counts
//    them in bins until few are left around the rank, and gathers those survivors. Where a bracket
//    missed or held too much, it reads the slice again.
// 3. by_bracket.cu picks the results from the survivors.
namespace thops::cuda {

// What is known about the elements around one rank.
template <class Key>
struct Finding {
  uint32_t before;    // how many of the slice come before them
  uint32_t through;   // and how many come before or among them
  uint32_t gathered;  // 0 if they all have `key`, so that only the first matters
  uint32_t first_position;
  WideKey<Key> key;       // no greater than any of theirs, and greater than those before
  WideKey<Key> last_key;  // the same from above
};

// One target in one slice.
template <class Key>
struct Search {
  WideKey<Key> low;
  WideKey<Key> high;
  uint32_t nans;
  // The second is for the next rank, if the target needs that and it is not in the first.
  Finding<Key> findings[2];
};

// More would cost the last step more than another round of bins costs the one before.
inline constexpr int kSpareSurvivors = 224;

// The searches of one call, by target and then by slice.
template <class Key>
struct Searches {
  int64_t targets;
  // For topk, whose survivors are all the elements up to the rank and a few more.
  bool keeps_smaller;
  uint32_t room;  // for the survivors of a finding
  Search<Key>* all;
  FarPlacedKey<Key>* survivors;

  static Searches allocate(Context& context, int64_t slices, int64_t targets, bool keeps_smaller,
                           int64_t room) {
    Searches searches{targets, keeps_smaller, static_cast<uint32_t>(room), nullptr, nullptr};
    searches.all = context.scratch<Search<Key>>(slices * targets);
    searches.survivors = context.scratch<FarPlacedKey<Key>>(slices * targets *
                                                            searches.findings_per_search() * room);
    return searches;
  }

  THOPS_INLINE int findings_per_search() const { return keeps_smaller ? 1 : 2; }

  THOPS_INLINE FarPlacedKey<Key>* survivors_of(int64_t search, int finding) const {
    return survivors + (search * findings_per_search() + finding) * room;
  }
};

template <class Key>
SelectTask<Key> search_for_last(const TopKTask<Key>& task) {
  SelectProblem problem{};
  problem.rule = RankRule::Kth;
  problem.rank = task.k - 1;
  SelectTask<Key> search(problem);
  search.input = task.input;
  return search;
}

// A sample needs whole packs.
inline constexpr int64_t kMinBracketedLength = 1024;

// Starts the searches, and also zeroes `count` words for the next step.
template <class Key>
void find_brackets(Context& context, const SelectTask<Key>& task, const Searches<Key>& searches,
                   Sampling sampling, uint32_t* zeroed, int64_t count);

// Runs the first two steps.
template <class Key>
void narrow_down(Context& context, const SelectTask<Key>& task, const Searches<Key>& searches);

}  // namespace thops::cuda
