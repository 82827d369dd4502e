#pragma once

#include "core/filter/rank.h"
#include "cpu/filter/bands.h"

// Keys are as wide as their elements, so a vector holds 64 pixels of uint8.
namespace thops::cpu::THOPS_ISA {

// As load_row. Returns whether the row has a -0 or a NaN.
template <class Key>
bool load_keys(Key* row, const RankProblem& problem, const WindowCodec<Key>& codec,
               const Band& band, int64_t z, int64_t y);

template <class Key>
void store_keys(Key* target, WindowCodec<Key> codec, const Key* row, int count);

}  // namespace thops::cpu::THOPS_ISA
