#pragma once

#include "core/strides/slice_input.h"

namespace thops {

// A stable sort of each slice. On a GPU, the input and the outputs have dense rows.
struct SortProblem {
  SliceInput input;
  bool is_descending;
  void* values;  // or null
  int64_t* indices;
  // On a GPU, nothing need be written unless this is null, or its flag is set when the work starts.
  const uint32_t* only_if = nullptr;
};

template <class Key>
struct SortTask {
  const Key* data;
  KeyCodec<Key> codec;
  int64_t rows;
  int64_t length;
  Key* values;
  int64_t* indices;
  const uint32_t* only_if;

  explicit SortTask(const SortProblem& problem)
      : data(static_cast<const Key*>(problem.input.data)),
        codec(problem.input.dtype),
        rows(problem.input.plan.slices),
        length(problem.input.plan.length),
        values(static_cast<Key*>(problem.values)),
        indices(problem.indices),
        only_if(problem.only_if) {
    if (problem.is_descending) codec.reverse();
  }

  // Writes one result of the row that starts at `row`.
  THOPS_INLINE void put(int64_t row, uint32_t rank, Key key, uint32_t position) const {
    indices[row + rank] = position;
    if (values != nullptr)
      values[row + rank] = codec.bits_of(key, [&] { return data[row + position]; });
  }
};

}  // namespace thops
