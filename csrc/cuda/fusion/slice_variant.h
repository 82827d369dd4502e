#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/fusion/stages.h"
#include "cuda/fusion/generated/slice_shape.h"
#include "cuda/runtime/context.h"

namespace thops::cuda {

// All that the kernel of a program along slices depends on, besides that program.
struct SliceVariant {
  struct Operand {
    Access access;
    uint8_t is_by_value;
    uint8_t is_shared;  // by several slices, so that the caches have it for each round
  };

  SliceShape shape;
  int architecture;
  int blocks_per_multiprocessor;  // that the compiler must leave registers for
  int shared_bytes;
  // Most threads of a long slice have all their packs, and get a copy of the code with no tests.
  int has_full_copy;
  Operand operands[2 * fuse::kMaxOperands];
};

// A slice is read once, by threads that keep it in their registers. None if it is too long.
std::optional<SliceVariant> resident_variant(const FusedSlicesProblem& problem,
                                             const DeviceProperties& device);

// Each round reads the slices again.
SliceVariant split_variant(const FusedSlicesProblem& problem, const DeviceProperties& device);

bool cluster_pays(const FusedSlicesProblem& problem, const SliceVariant& variant,
                  const DeviceProperties& device);

// What a kernel keeps in shared memory, by offset.
struct SharedLayout {
  SharedLayout(const fuse::StagedKernel& kernel, const SliceVariant& variant);

  int meeting;
  std::vector<int> boards;  // by node
  std::vector<int> runs;    // by operand
  int bytes = 0;
};

// Which of the kernel's nodes are sums that may overflow in a leaf.
std::vector<bool> sums_that_may_overflow(const fuse::StagedKernel& kernel);

int state_bytes_of(const fuse::StagedKernel& kernel, fuse::NodeId reduction, bool may_overflow);

// Whether a split kernel needs a launch after its rounds, for the outputs that wait for all.
bool has_closing_pass(const fuse::StagedKernel& kernel);

// Its kernels are thops_pass0 and so on, with thops_merge0 and so on between those of a split one.
std::string generate_source(const fuse::StagedKernel& kernel, const SliceVariant& variant);

}  // namespace thops::cuda
