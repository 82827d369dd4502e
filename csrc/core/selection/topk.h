#pragma once

#include <cstdint>

#include "core/strides/slice_input.h"

namespace thops {

// A slice's k results are `input.plan.output_step` apart.
struct TopKProblem {
  SliceInput input;
  int64_t k;  // from 1 to the length
  bool largest;
  void* values;
  int64_t* indices;
};

// A TopKProblem with its key type resolved. The codec is reversed for `largest`, so the task is
// always the k smallest keys, in order of key and then of position.
template <class Key>
struct TopKTask {
  KeyedSlices<Key> input;
  uint32_t k;
  Key* values;
  int64_t* indices;

  explicit TopKTask(const TopKProblem& problem)
      : input(problem.input),
        k(static_cast<uint32_t>(problem.k)),
        values(static_cast<Key*>(problem.values)),
        indices(problem.indices) {
    if (problem.largest) input.codec.reverse();
  }

  THOPS_INLINE void write(SliceOffsets at, int64_t rank, Key key, int64_t index) const {
    const int64_t place = at.output + rank * input.plan.output_step;
    values[place] = input.bits_at(at, index, key);
    indices[place] = index;
  }
};

}  // namespace thops
