#pragma once

#include "core/fusion/kernel.h"

namespace thops::cpu::THOPS_ISA {

// Routines work on whole groups of elements. A uniform slot holds a single group.
inline constexpr int kGroup = 64;

struct Slot {
  std::byte* data;
  int64_t advance;  // bytes from one group to the next
};

using Routine = void (*)(const fuse::Schedule::Step& step, const Slot* slots, int groups);

Routine routine_for(const fuse::Schedule::Step& step);

}  // namespace thops::cpu::THOPS_ISA
