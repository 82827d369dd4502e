// Any layout: a block reads a box in the input's order and writes it in the output's. All boxes
// have one shape, so a thread works out its places in them once, and then takes many boxes.
#include <numeric>

#include "cuda/layout/strategies.h"
#include "cuda/primitives/bits.cuh"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {
namespace {

constexpr int kMaxBoxDims = 13;

template <int Width>
constexpr int kUnitsPerThread = Width < 4 ? 16 : (Width < 16 ? 8 : 4);

// Narrower elements run out of registers, and wider ones out of shared memory.
template <int Width>
constexpr int kMaxThreads = Width == 4 ? 1024 : 512;

struct BoxArguments {
  const std::byte* input;
  std::byte* output;

  // In both, the side that is not in global memory holds a unit's place in shared memory.
  IndexMap<kMaxBoxDims> reads;
  IndexMap<kMaxBoxDims> writes;
  BoxView::Origins origins;
};

// Skips a bank after each 128 bytes, so that strides of a power of two spread over the banks.
template <int Width>
THOPS_INLINE int skewed(int unit) {
  return unit + unit / (128 / Width) * greater(4 / Width, 1);
}

template <int Width, class Offset>
__global__ void __launch_bounds__(kMaxThreads<Width>)
    copy_boxes(const __grid_constant__ BoxArguments arguments) {
  constexpr int kUnits = kUnitsPerThread<Width>;
  Bits<Width>* stage = SharedArena().take<Bits<Width>>(0);
  const int units = arguments.reads.count();
  const auto unit = [&](int i) { return static_cast<int>(threadIdx.x + i * blockDim.x); };

  Offset sources[kUnits];
  Offset targets[kUnits];
  int places[kUnits];
#pragma unroll
  for (int i = 0; i < kUnits; ++i) {
    // Past the end of the box a thread repeats the last unit, which spares the loop its tests.
    sources[i] = arguments.reads.locate(lesser(unit(i), units - 1)).input;
    const Offsets at = arguments.writes.locate(lesser(unit(i), units - 1));
    places[i] = skewed<Width>(at.input);
    targets[i] = at.output;
  }

  Bits<Width> held[kUnits];
  const auto fetch = [&](uint32_t box) {
    const Offsets origin = arguments.origins.locate(box);
    const std::byte* input = arguments.input + origin.input;
#pragma unroll
    for (int i = 0; i < kUnits; ++i) held[i] = load_bits<Width>(input + sources[i]);
    return arguments.output + origin.output;
  };

  std::byte* next_output = fetch(blockIdx.x);
  const int first_place = skewed<Width>(threadIdx.x);
  const int place_step = skewed<Width>(blockDim.x);
  for (uint32_t box = blockIdx.x; box < arguments.origins.count(); box += gridDim.x) {
#pragma unroll
    for (int i = 0; i < kUnits; ++i) stage[first_place + i * place_step] = held[i];
    __syncthreads();
    std::byte* output = next_output;
    if (box + gridDim.x < arguments.origins.count()) next_output = fetch(box + gridDim.x);
#pragma unroll
    for (int i = 0; i < kUnits; ++i) {
      if (unit(i) < units) store_bits(output + targets[i], stage[places[i]]);
    }
    __syncthreads();
  }
}

template <int Width>
void launch_boxes(Context& context, const PermuteProblem& problem) {
  constexpr int kUnits = kUnitsPerThread<Width>;
  const auto tuning = problem.tuning->get<CudaPermuteTuning>(Width, problem.plan.bytes);
  const BoxView view(problem.plan, Width, tuning.threads * kUnits, tuning.write_bias);
  const std::span<const BatchDim> dims = view.box_dims();

  BoxArguments arguments;
  arguments.input = problem.input;
  arguments.output = problem.output;
  arguments.origins = view.origins();
  int order[kMaxBoxDims + 1];
  std::iota(order, order + dims.size(), 0);
  std::sort(order + 1, order + dims.size(),
            [&](int a, int b) { return is_closer_in_input(dims[a], dims[b]); });
  int64_t stage_strides[kMaxBoxDims + 1];
  int64_t reach = 0;
  for (const int dim : std::span(order, dims.size())) {
    stage_strides[dim] = arguments.reads.count();
    arguments.reads.add(dims[dim].size, dims[dim].input_stride, stage_strides[dim]);
    reach += (dims[dim].size - 1) * greater(dims[dim].input_stride, dims[dim].output_stride);
  }
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    arguments.writes.add(dims[dim].size, stage_strides[dim], dims[dim].output_stride);
  }

  const auto kernel =
      reach <= UINT32_MAX ? copy_boxes<Width, uint32_t> : copy_boxes<Width, int64_t>;
  // A whole number of the skew's periods, which makes a thread's places evenly spaced.
  const int threads = round_up(ceil_div(view.units(), kUnits), greater(kWarpSize, 128 / Width));
  Grid grid{view.origins().count(), threads,
            shared_bytes_for<Bits<Width>>(skewed<Width>(threads * kUnits))};
  grid.blocks = blocks_that_fit(context, kernel, grid);
  launch(context, kernel, grid, arguments);
}

}  // namespace

void permute_by_boxes(Context& context, const PermuteProblem& problem) {
  with_width(aligned_width(problem),
             [&](auto width) { launch_boxes<decltype(width)::value>(context, problem); });
}

}  // namespace thops::cuda
