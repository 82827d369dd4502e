#pragma once

#include "core/primitives/select.h"
#include "core/selection/topk.h"

namespace thops::cpu::THOPS_ISA {

// A sorting network with one slice in each vector lane.
template <class Key>
void select_by_lanes(const SelectTask<Key>& task);

// A search in a copy of each slice, which should fit in cache.
template <class Key>
void select_by_rows(const SelectTask<Key>& task);

// One counter per possible key. For 1- and 2-byte keys, and it finds no indices.
template <class Key>
void select_by_counting(const SelectTask<Key>& task);

// A sample brackets the ranks, and one pass keeps the keys between.
template <class Key>
void select_by_bracket(const SelectTask<Key>& task);

inline constexpr int kMaxLaneTopKLength = 511;

// A pass for each of the k, with one slice in each vector lane.
template <class Key>
void topk_by_lanes(const TopKTask<Key>& task);

// Both keep the elements that pass a falling bound. The first takes one whole slice after another.
// The second reads strided slices in place, and shares long ones between threads.
template <class Key>
void topk_by_rows(const TopKTask<Key>& task);
template <class Key>
void topk_by_panels(const TopKTask<Key>& task);

}  // namespace thops::cpu::THOPS_ISA
