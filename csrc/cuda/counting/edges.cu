#include "core/primitives/ordered_key.h"
#include "cuda/counting/chunks.cuh"
#include "cuda/counting/strategies.h"
#include "cuda/primitives/team.cuh"

namespace thops::cuda {
namespace {

constexpr int kThreads = 256;

// The largest of some finite numbers, in zeroed memory. Atomics take no other name for 64 bits.
struct Peak {
  unsigned long long ordinal;

  __device__ static KeyCodec<int64_t> codec() { return KeyCodec<int64_t>(DType::Float64); }

  __device__ void raise_to(double number) {
    atomicMax(&ordinal, static_cast<unsigned long long>(
                            key_ordinal(codec().encode(bits_as<int64_t>(number)))));
  }

  __device__ double value() const {
    return bits_as<double>(codec().decode(key_at_ordinal<int64_t>(ordinal)));
  }
};

// `peaks` has those of each row's negated elements, and of the elements themselves.
template <class Value>
__global__ void __launch_bounds__(kThreads)
    find_ranges(const __grid_constant__ HistogramProblem problem, Chunks chunks, Peak* peaks) {
  constexpr Value kInfinity = std::numeric_limits<Value>::infinity();
  const Chunk chunk(problem, chunks);
  Value low = kInfinity;
  Value high = -kInfinity;
  chunk.for_each<Value>(problem, [&](Value value, int64_t) {
    if (std::abs(value) < kInfinity) low = lesser(low, value), high = greater(high, value);
  });
  const Team team(chunks.log_team);
  low = team.min(low);
  high = team.max(high);
  if (team.rank != 0) return;
  peaks[2 * chunk.row].raise_to(-low);
  peaks[2 * chunk.row + 1].raise_to(high);
}

template <class Value>
__global__ void __launch_bounds__(kThreads)
    place_edges(const __grid_constant__ HistogramProblem problem, const Peak* peaks) {
  const int64_t index = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int64_t row = quotient(index, problem.bins + 1);
  if (row >= problem.rows_of_edges()) return;
  const auto end = [&](int which) {
    return peaks == nullptr ? 0 : static_cast<Value>(peaks[2 * row + which].value());
  };
  static_cast<Value*>(problem.edges)[index] =
      edge_of<Value>(problem, -end(0), end(1), index - row * (problem.bins + 1));
}

template <class Value>
void write_edges_as(Context& context, const HistogramProblem& problem) {
  Peak* peaks = nullptr;
  if (problem.binning == Binning::OwnRange) {
    peaks = zeroed_scratch<Peak>(context, 2 * problem.rows);
    const Chunks chunks = Chunks::of(context, problem, kThreads);
    launch(context, find_ranges<Value>, chunks.grid(problem), problem, chunks, peaks);
  }
  launch(context, place_edges<Value>,
         {ceil_div(problem.rows_of_edges() * (problem.bins + 1), kThreads), kThreads}, problem,
         peaks);
}

}  // namespace

void write_edges(Context& context, const HistogramProblem& problem) {
  problem.compares_doubles ? write_edges_as<double>(context, problem)
                           : write_edges_as<float>(context, problem);
}

}  // namespace thops::cuda
