#pragma once

#include "core/mode/problem.h"
#include "cpu/primitives/slices/rows.h"

namespace thops::cpu::THOPS_ISA {

// A sorting network with one slice in each vector lane.
template <class Key>
void mode_by_lanes(const ModeTask<Key>& task);

// Counts only the few keys that a sample shows. Returns false, and leaves the results to be written
// again, if there are many or if they do not settle every slice.
template <class Key>
bool mode_by_labels(const ModeTask<Key>& task);

// One counter per possible key. For 1- and 2-byte keys.
template <class Key>
void mode_by_counting(const ModeTask<Key>& task);

// A quicksort of each slice, which should fit in cache.
template <class Key>
void mode_by_quicksort(const ModeTask<Key>& task);

// Splits a slice into buckets that fit in cache, and sorts those.
template <class Key>
void mode_by_partition(const ModeTask<Key>& task);

// The frame of the last three: each thread makes a Counter(task) and asks it for the best Tally of
// one row after another.
template <class Counter, class Key>
void mode_of_rows(const ModeTask<Key>& task) {
  parallel_rows(task.input, /*elements_per_thread=*/4096, [&](RowReader<Key>& reader) {
    Counter counter(task);
    while (const Row<Key> row = reader.next()) {
      const Tally<Key> best = counter.best_of(row);
      task.write(row.at, best, first_index_of(task.input.codec, row, best.key));
    }
  });
}

}  // namespace thops::cpu::THOPS_ISA
