#pragma once

#include "core/selection/select.h"
#include "core/selection/topk.h"

// Each strategy serves selection by rank and top-k.
namespace thops::cpu::THOPS_ISA {

// One slice in each vector lane.
template <class Key>
void select_by_lanes(const SelectTask<Key>& task);
template <class Key>
void select_by_lanes(const TopKTask<Key>& task);

inline constexpr int kMaxLaneTopKLength = 64;

// Lanes make a pass over their slices for each result, or else rank all keys, at the cost of this
// many passes. Bytes have so many lanes that passes are always cheaper than placing their ranks.
template <class Key>
constexpr int64_t passes_worth_ranking(int64_t length) {
  return sizeof(Key) == 1 ? length : length / 4 + 3;
}

// Up to this length a row's keys and quickselect's spare array stay in L2.
inline constexpr int64_t kMaxCopiedRowLength = 1 << 15;

// How the key at a rank is found in one row.
enum class RowMethod : uint8_t {
  Counting,     // one counter per possible key, for 1- and 2-byte keys
  Quickselect,  // in a copy of the row
  Bracket,      // a sample brackets the ranks, and one pass keeps the keys between
};

// One slice at a time, with the lanes along it.
template <class Key>
void select_by_rows(const SelectTask<Key>& task, RowMethod method);
template <class Key>
void select_by_rows(const TopKTask<Key>& task, RowMethod method);

}  // namespace thops::cpu::THOPS_ISA
