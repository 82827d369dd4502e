#pragma once

#include "core/base/elements.h"
#include "core/counting/binners.h"
#include "cuda/runtime/launch.cuh"

// Shares the elements of a histogram's rows between teams of threads.
namespace thops::cuda {

// A team takes a chunk of one row. It is a whole block, unless rows are short.
struct Chunks {
  int64_t per_row;
  int64_t length;
  int log_team;
  int threads;

  static constexpr int kInFlight = 16;

  // For two waves of blocks.
  static Chunks of(const Context& context, const HistogramProblem& problem, int threads) {
    return of(problem, 2 * resident_threads(context) / threads, kInFlight * threads, threads);
  }

  // A chunk has `shortest` elements or more, where its row has.
  static Chunks of(const HistogramProblem& problem, int64_t blocks, int64_t shortest, int threads) {
    const int64_t wanted = greater<int64_t>(blocks / problem.rows, 1);
    const int64_t length = round_up(greater(ceil_div(problem.length, wanted), shortest), threads);
    const int log_team = lesser(ceil_log2(ceil_div(problem.length, kInFlight)), ceil_log2(threads));
    return {greater<int64_t>(ceil_div(problem.length, length), 1), length, log_team, threads};
  }

  Grid grid(const HistogramProblem& problem, int64_t shared_bytes = 0) const {
    return {ceil_div(problem.rows * per_row, threads >> log_team), threads, shared_bytes};
  }
};

struct Chunk {
  int64_t row;
  int64_t offset;  // of the thread's first element
  int64_t end;
  int log_step;

  // A team past the last row gets no elements of that row.
  __device__ Chunk(const HistogramProblem& problem, const Chunks& chunks,
                   uint32_t block = blockIdx.x)
      : log_step(chunks.log_team) {
    const int64_t number =
        int64_t{block} * (blockDim.x >> chunks.log_team) + (threadIdx.x >> chunks.log_team);
    row = lesser(quotient(number, chunks.per_row), problem.rows - 1);
    const int64_t begin = (number - row * chunks.per_row) * chunks.length;
    offset = row * problem.length + begin + (threadIdx.x & ((1 << log_step) - 1));
    end = row * problem.length + lesser(begin + chunks.length, problem.length);
  }

  // Calls visit(value, offset) on the thread's share.
  template <class Value, class Visit>
  __device__ __forceinline__ void for_each(const HistogramProblem& problem, Visit visit) const {
    const int step = 1 << log_step;
#pragma unroll 1
    for (int64_t first = offset; first < end; first += Chunks::kInFlight * step) {
      const auto count = static_cast<int>(
          lesser<int64_t>((end - first + step - 1) >> log_step, Chunks::kInFlight));
      Value values[Chunks::kInFlight];
      with_element_read_as<Value>(problem.dtype, [&](auto type) {
        const auto* source = static_cast<const decltype(type)*>(problem.data) + first;
        decltype(type) elements[Chunks::kInFlight] = {};
#pragma unroll
        for (int i = 0; i < Chunks::kInFlight; ++i, source += step) {
          if (i < count) elements[i] = *source;
        }
#pragma unroll
        for (int i = 0; i < Chunks::kInFlight; ++i) values[i] = value_of<Value>(elements[i]);
      });
#pragma unroll
      for (int i = 0; i < Chunks::kInFlight; ++i) {
        if (i >= count) break;
        visit(values[i], first + i * step);
      }
    }
  }
};

}  // namespace thops::cuda
