#pragma once

#include "core/layout/permute.h"

namespace thops::cpu::THOPS_ISA {

// Waking a thread costs about as much as copying this.
inline constexpr int64_t kCopyBytesPerThread = 32 << 10;

// Whether the output's contiguous rows of `row_bytes` are whole cache lines.
bool starts_on_cache_lines(const PermuteProblem& problem, int64_t row_bytes);

// Planes are at least a vector long. It needs THOPS_HAS_BYTE_SHUFFLE, which x86's baseline lacks.
void permute_by_channels(const PermuteProblem& problem, const ChannelView& view);

// Both sides have 16 elements or more.
void permute_by_tiles(const PermuteProblem& problem, const MatrixView& view);

// Any copy, a run at a time.
void permute_by_boxes(const PermuteProblem& problem);

}  // namespace thops::cpu::THOPS_ISA
