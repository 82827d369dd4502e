#include "cpu/matmul/blocks.h"

#include <atomic>

#include "cpu/primitives/lane_masks.h"
#include "cpu/primitives/narrow.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Waking a thread takes about as long as this many multiply-adds. Reading an element takes as long
// as kWorkOfARead of them.
constexpr int64_t kWorkPerThread = 1 << 19;
constexpr int64_t kWorkOfARead = 16;

// The steps of each part. Threads split the inner dim only if the blocks would leave some idle.
int64_t steps_per_part(int64_t blocks, int64_t steps, int64_t threads) {
  const auto is_even = [&](int64_t tasks) { return 8 * round_up(tasks, threads) <= 9 * tasks; };
  int64_t each = ceil_pow2(steps);
  while (each > 1 && threads > 1 &&
         (!is_even(blocks * ceil_div(steps, each)) ||
          (each < steps && 8 * round_up(steps, each) > 9 * steps)))
    each /= 2;
  return each;
}

// Each thread starts on a range of tasks of its own, so that it reads memory in order. It then
// helps with the other ranges, since the cores of a shared machine differ in speed.
class TaskRanges {
 public:
  TaskRanges(int64_t tasks, int64_t threads, int64_t taken_at_once)
      : tasks_(tasks), threads_(threads), taken_at_once_(taken_at_once), cursors_(threads) {
    for (int64_t range = 0; range < threads; ++range) cursors_.data()[range].next = start_of(range);
  }

  template <class Run>
  void work(int64_t thread, const Run& run) const {
    for (int64_t turn = 0; turn < threads_; ++turn) {
      const int64_t range = (thread + turn) % threads_;
      const int64_t end = start_of(range + 1);
      const std::atomic_ref next(cursors_.data()[range].next);
      for (int64_t first = 0; next < end && (first = next.fetch_add(taken_at_once_)) < end;)
        for (int64_t task = first; task < lesser(first + taken_at_once_, end); ++task) run(task);
    }
  }

 private:
  struct alignas(kCacheLineBytes) Cursor {
    int64_t next;
  };

  int64_t start_of(int64_t range) const { return tasks_ * range / threads_; }

  int64_t tasks_;
  int64_t threads_;
  int64_t taken_at_once_;
  Buffer<Cursor> cursors_;
};

template <class Value>
void merge_all_parts(Value* parts, int64_t count, int64_t results, ProductSums target) {
  parallel_for(results, grain_for(count, 1 << 15), [&](int64_t begin, int64_t end) {
    for (int64_t distance = 1; distance < count; distance *= 2) {
      for (int64_t part = 0; part + distance < count; part += 2 * distance) {
        Value* sums = parts + part * results;
        for (int64_t i = begin; i < end; ++i) sums[i] += sums[i + distance * results];
      }
    }
    for (int64_t i = begin; i < end; ++i) target.store(i, parts[i]);
  });
}

}  // namespace

template <class Value>
void Stretch<Value>::store_row(int64_t row, int64_t column, const Vector<Value>* sums,
                               int vectors) const {
  constexpr int kWidth = kLanes<Value>;
  const int64_t stride = problem_->right.result_stride;
  const int64_t first = first_index_ + row * problem_->left.result_stride + column * stride;
  const int64_t count = lesser(int64_t{vectors} * kWidth, columns - column);
  int64_t done = 0;
  if (stride == 1 && target_.dtype >= DType::Float32) {
    Value* target = static_cast<Value*>(target_.data) + first;
    for (; done + kWidth <= count; done += kWidth) store(target + done, *sums++ + Value{0});
    if (done < count) store_first(target + done, *sums + Value{0}, count - done);
    return;
  }
  if constexpr (std::is_same_v<Value, float>) {
    for (; stride == 1 && done + kWidth <= count; done += kWidth) {
      const Vector<float> values = sums[done / kWidth] + 0.0F;
      if (target_.dtype == DType::Float16) {
        store_rounded(static_cast<Float16*>(target_.data) + first + done, values);
      } else {
        store_rounded(static_cast<BFloat16*>(target_.data) + first + done, values);
      }
    }
  }
  const auto* values = reinterpret_cast<const Value*>(sums);
  for (; done < count; ++done) target_.store(first + done * stride, values[done]);
}

template <class Value>
void Stretch<Value>::deliver(Vector<Value>* sums, int64_t row, int64_t column, int height,
                             int vectors) {
  const int count = height * vectors;
  Vector<Value>* merged = is_last_ ? sums : stack_ + step_.bottom * entry_vectors_;
  for (int level = step_.top - 1; level >= step_.bottom; --level) {
    const Vector<Value>* earlier = stack_ + level * entry_vectors_;
    Vector<Value>* target = level == step_.bottom ? merged : sums;
    for (int i = 0; i < count; ++i) target[i] = earlier[i] + sums[i];
  }
  stack_ += count;
  if (is_last_) {
    for (int i = 0; i < lesser<int64_t>(height, rows - row); ++i)
      store_row(row + i, column, sums + int64_t{i} * vectors, vectors);
  } else if (step_.top == step_.bottom) {
    for (int i = 0; i < count; ++i) merged[i] = sums[i];
  }
}

template <class Value>
void Stretch<Value>::for_each(const MatmulProblem& problem, BlockShape shape,
                              const std::function<void(Stretch&)>& multiply) {
  const int64_t blocks_down = ceil_div(problem.left.lines, shape.rows);
  const int64_t blocks_across = ceil_div(problem.right.lines, shape.columns);
  const int64_t blocks = problem.matrices() * blocks_down * blocks_across;
  const int64_t step_length = shape.leaves * kProductLeaf;
  const int64_t steps = ceil_div(problem.inner, step_length);
  const int64_t step_work =
      lesser(step_length, problem.inner) *
      (shape.rows * shape.columns + kWorkOfARead * (shape.rows + shape.columns));
  const int64_t steps_per_thread = grain_for(step_work, kWorkPerThread);
  const int64_t threads =
      std::clamp<int64_t>(blocks * steps / steps_per_thread, 1, available_threads());
  const int64_t steps_each = steps_per_part(blocks, steps, threads);
  const int64_t parts = ceil_div(steps, steps_each);
  const Buffer<Value> sums_of_parts(parts == 1 ? 0 : parts * problem.results());
  const ProductSums result{problem.result, problem.dtype};

  const TaskRanges tasks(blocks * parts, threads, ceil_div(steps_per_thread, 4 * steps_each));
  parallel_for(threads, 1, [&](int64_t thread, int64_t) {
    Stretch stretch;
    stretch.problem_ = &problem;
    stretch.target_ = parts == 1 ? result : ProductSums{sums_of_parts.data(), problem.sum_dtype()};
    stretch.entry_vectors_ = shape.rows * ceil_div(shape.columns, kLanes<Value>);
    const Buffer<Vector<Value>> stack(ceil_log2(steps_each) * stretch.entry_vectors_);
    const Buffer<Value> scratch(shape.scratch);
    stretch.scratch = scratch.data();
    tasks.work(thread, [&](int64_t task) {
      const int64_t band = quotient(task, blocks_across);
      const int64_t slab = quotient(band, blocks_down);
      stretch.matrix = quotient(slab, parts);
      const int64_t part = slab - stretch.matrix * parts;
      stretch.first_row = (band - slab * blocks_down) * shape.rows;
      stretch.first_column = (task - band * blocks_across) * shape.columns;
      stretch.rows = lesser(shape.rows, problem.left.lines - stretch.first_row);
      stretch.columns = lesser(shape.columns, problem.right.lines - stretch.first_column);
      stretch.first_index_ =
          problem.index_of(part, stretch.matrix, stretch.first_row, stretch.first_column);
      const int64_t count = lesser(steps_each, steps - part * steps_each);
      for (int64_t step = 0; step < count; ++step) {
        stretch.start = (part * steps_each + step) * step_length;
        stretch.length = static_cast<int>(lesser(step_length, problem.inner - stretch.start));
        stretch.is_last_ = step == count - 1;
        stretch.step_ = TreeStep(step, stretch.is_last_);
        stretch.stack_ = stack.data();
        multiply(stretch);
      }
    });
  });
  if (parts > 1) merge_all_parts(sums_of_parts.data(), parts, problem.results(), result);
}

template class Stretch<float>;
template class Stretch<double>;

}  // namespace thops::cpu::THOPS_ISA
