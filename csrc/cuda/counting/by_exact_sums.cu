// Weighted counts. Where the bins are few, threads take turns among copies of their sums, so that
// the additions do not queue.
#include "core/counting/exact_sums.h"
#include "cuda/counting/chunks.cuh"
#include "cuda/counting/strategies.h"
#include "cuda/primitives/team.cuh"

namespace thops::cuda {
namespace {

constexpr int kThreads = 256;

// The first copy has the scales and the specials.
struct Copies {
  ExactSum* sums;
  int64_t each;
  int count;
};

template <class Binner, bool Adds>
__global__ void __launch_bounds__(kThreads)
    weigh_chunks(const __grid_constant__ HistogramProblem problem, Chunks chunks, Copies copies) {
  const Chunk chunk(problem, chunks);
  const Binner binner(problem, chunk.row);
  ExactSum* const first = copies.sums + chunk.row * problem.bins;
  ExactSum* const own = first + (blockIdx.x * kThreads + threadIdx.x) % copies.count * copies.each;
  chunk.for_each<typename Binner::Value>(problem, [&](auto value, int64_t offset) {
    const double weight = problem.has_double_weights
                              ? __ldg(static_cast<const double*>(problem.weights) + offset)
                              : __ldg(static_cast<const float*>(problem.weights) + offset);
    const int32_t bin = binner(value);
    if (bin == problem.bins) return;
    if constexpr (Adds) {
      ExactSum::split(weight, __ldg(&first[bin].scale), [&](int limb, uint64_t amount) {
        atomicAdd(own[bin].limbs + limb, static_cast<unsigned long long>(amount));
      });
    } else {
      const uint32_t scale = ExactSum::scale_of(weight);
      if (scale > first[bin].scale) atomicMax(&first[bin].scale, scale);
      const uint32_t specials = ExactSum::specials_of(weight);
      if (specials != 0 && (specials & ~first[bin].specials) != 0)
        atomicOr(&first[bin].specials, specials);
    }
  });
}

// A team of threads joins the copies of one sum.
__global__ void __launch_bounds__(kThreads)
    write_totals(const __grid_constant__ HistogramProblem problem, Copies copies, int log_team) {
  const Team team(log_team);
  const int64_t index = int64_t{blockIdx.x} * (kThreads >> log_team) + team.number;
  const ExactSum* const first = copies.sums + lesser(index, copies.each - 1);
  ExactSum sum = *first;
#pragma unroll
  for (int limb = 0; limb < ExactSum::kLimbs; ++limb) {
    unsigned long long total = 0;
    for (int copy = team.rank; copy < copies.count; copy += team.size)
      total += first[copy * copies.each].limbs[limb];
    sum.limbs[limb] = team.sum(total);
  }
  if (team.rank != 0 || index >= copies.each) return;
  if (problem.has_double_weights) {
    static_cast<double*>(problem.totals)[index] = sum.total();
  } else {
    static_cast<float*>(problem.totals)[index] = static_cast<float>(sum.total());
  }
}

}  // namespace

void weigh_exactly(Context& context, const HistogramProblem& problem) {
  constexpr int64_t kMostSums = 1 << 18;
  const int64_t each = problem.rows * problem.bins;
  const auto count = static_cast<int>(
      std::clamp<int64_t>(lesser(kMostSums / each, problem.length / 16 / problem.bins), 1, 4096));
  const Copies copies{zeroed_scratch<ExactSum>(context, count * each), each, count};
  const Chunks chunks = Chunks::of(context, problem, kThreads);
  with_binner(problem, [&](auto type) {
    using Binner = typename decltype(type)::type;
    launch(context, weigh_chunks<Binner, false>, chunks.grid(problem), problem, chunks, copies);
    launch(context, weigh_chunks<Binner, true>, chunks.grid(problem), problem, chunks, copies);
  });
  const int log_team = lesser(ceil_log2(count), ceil_log2(kWarpSize));
  launch(context, write_totals, {ceil_div(each, kThreads >> log_team), kThreads}, problem, copies,
         log_team);
}

}  // namespace thops::cuda
