// A warp goes down a strip 128 pixels wide, passing one row at a time through shared memory. Each
// thread keeps the unfinished sums of its four columns, one per tap. A multiply-add may write to
// another register than it reads, so those move along for free, and a pixel costs little more than
// its multiply-adds. No row is swept twice within a strip, and warps never wait for each other.
#include "cuda/filters/quad_finisher.cuh"
#include "cuda/filters/strategies.h"

namespace thops::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kBlocksPerMultiprocessor = 4;
constexpr int kWidth = 4 * kWarpSize;
constexpr int kHalo = 8;
constexpr int kMaxSide = 2 * kHalo + 1;
constexpr int kRowsInFlight = 4;
// Shorter strips spend too much of their time on the halo.
constexpr int kMinRows = 12;
constexpr int kMaxRows = 96;

// As kernel arguments, weights are operands that take no register.
struct Plan {
  float along_x[kMaxSide];
  float along_y[kMaxSide];
  int rows;
  Divisor across;
  Divisor down;
  Divisor planes;
  uint32_t warps;
};

struct WarpMemory {
  Quad<float> lines[2][(kWidth + 2 * kHalo) / 4];
  int64_t row_offsets[kMaxRows + kMaxSide + kRowsInFlight];
};

template <class Element, int Side>
__global__ void __launch_bounds__(kWarps* kWarpSize, kBlocksPerMultiprocessor)
    sum_down_strips(const __grid_constant__ LinearProblem problem,
                    const __grid_constant__ Plan plan) {
  __shared__ WarpMemory memories[kWarps];
  WarpMemory& memory = memories[threadIdx.x / kWarpSize];
  const Stencil& stencil = problem.stencil;
  const auto& [along_z, along_y, along_x] = stencil.axes;
  const int lane = threadIdx.x % kWarpSize;
  uint32_t rest = blockIdx.x * kWarps + threadIdx.x / kWarpSize;
  if (rest >= plan.warps) return;
  const int left = plan.across.split(rest) * kWidth;
  const int64_t top = int64_t{plan.down.split(rest)} * plan.rows;
  const uint32_t z = plan.planes.split(rest);
  const Offsets image = stencil.images.locate(rest);
  const int width = lesser<int64_t>(along_x.size - left, kWidth);
  const int rows = lesser<int64_t>(along_y.size - top, plan.rows) + Side - 1;

  // Rows past the end repeat the last, so that loading ahead needs no test.
  for (int row = lane; row < rows + kRowsInFlight; row += kWarpSize) {
    const int64_t source = stencil.source(kY, top - Side / 2 + lesser(row, rows - 1));
    memory.row_offsets[row] = source == kNoSource ? kNoSource : source * along_y.stride;
  }
  __syncwarp();

  const bool has_quad = 4 * lane < width;
  const bool has_halo = lane < 2 * kHalo;
  const int halo_cell = lane < kHalo ? lane : width + lane;
  const int halo_x = stencil.source(kX, left - kHalo + halo_cell);
  const int quad_x = left + (has_quad ? 4 * lane : 0);
  const Element* plane =
      static_cast<const Element*>(problem.input) + image.input + z * along_z.stride;
  // As raw words: splitting or packing elements would wait for the load.
  Bits<sizeof(Quad<Element>)> quads[kRowsInFlight];
  uint32_t halos[kRowsInFlight] = {};
  const auto fetch = [&](int row, int slot) {
    const Element* start = plane + greater<int64_t>(memory.row_offsets[row], 0);
    const auto at = [&](uint32_t x) { return reinterpret_cast<const std::byte*>(start + x); };
    quads[slot] = load_bits<sizeof(Quad<Element>)>(at(quad_x));
    if (has_halo) halos[slot] = load_bits<sizeof(Element)>(at(greater(halo_x, 0)));
  };
#pragma unroll
  for (int slot = 0; slot < kRowsInFlight; ++slot) fetch(slot, slot);

  const float constant = problem.constant<float>();
  const QuadFinisher<Element, Side> finish(problem, constant);
  Element* target =
      static_cast<Element*>(problem.output) + image.output + stencil.output_offset(z, top, quad_x);
  float sums[Side][4] = {};  // sums[t] have taken taps 0 to t
  for (int first = 0; first < rows; first += kRowsInFlight) {
#pragma unroll
    for (int slot = 0; slot < kRowsInFlight; ++slot) {
      const int row = first + slot;
      if (row >= rows) return;
      Quad<float> own;
#pragma unroll
      for (int i = 0; i < 4; ++i)
        own.at[i] = convert<float>(bits_as<Quad<Element>>(quads[slot]).at[i]);
      if constexpr (!std::is_integral_v<Element>) {
        const Hazards& hazards = problem.hazards;
        if (hazards.include(own.at[0]) | hazards.include(own.at[1]) | hazards.include(own.at[2]) |
            hazards.include(own.at[3]))
          hazards.report();
      }
      float halo =
          convert<float>(bits_as<Element>(static_cast<Bits<sizeof(Element)>>(halos[slot])));
      if (stencil.border == Border::Constant) {
        if (memory.row_offsets[row] == kNoSource) own = {constant, constant, constant, constant};
        if (memory.row_offsets[row] == kNoSource || halo_x == kNoSource) halo = constant;
      }
      Quad<float>* line = memory.lines[slot % 2];
      if (has_quad) line[kHalo / 4 + lane] = own;
      if (has_halo) reinterpret_cast<float*>(line)[halo_cell] = halo;
      fetch(row + kRowsInFlight, slot);
      __syncwarp();

      Quad<float> around[2 * kHalo / 4 + 1];
#pragma unroll
      for (int i = 0; i <= 2 * kHalo / 4; ++i) around[i] = line[lane + i];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        float swept = -0.0F;
#pragma unroll
        for (int tap = 0; tap < Side; ++tap) {
          const int cell = kHalo - Side / 2 + i + tap;
          swept = fma(plan.along_x[tap], around[cell / 4].at[cell % 4], swept);
        }
#pragma unroll
        for (int tap = Side - 1; tap >= 0; --tap)
          sums[tap][i] = fma(plan.along_y[tap], swept, tap == 0 ? -0.0F : sums[tap - 1][i]);
      }
      if (row < Side - 1) continue;
      const Quad<Element> results = finish(sums[Side - 1]);
      if (has_quad)
        store_bits(reinterpret_cast<std::byte*>(target), bits_as<Bits<sizeof results>>(results));
      target += along_y.output_stride;
    }
  }
}

using Kernel = void (*)(LinearProblem, Plan);

template <int Side = kMaxSide>
Kernel kernel_for(DType dtype, int side) {
  if constexpr (Side == 5) {
    // With wider elements, separable_by_strips already waits for memory alone.
    return side == Side && dtype == DType::UInt8 ? sum_down_strips<uint8_t, Side> : nullptr;
  } else {
    if (side != Side) return kernel_for<Side - 2>(dtype, side);
    if (dtype == DType::UInt8) return sum_down_strips<uint8_t, Side>;
    if (dtype == DType::Float16) return sum_down_strips<Float16, Side>;
    return dtype == DType::BFloat16 ? sum_down_strips<BFloat16, Side>
                                    : sum_down_strips<float, Side>;
  }
}

}  // namespace

bool separable_by_warps(Context& context, const LinearProblem& problem) {
  const Stencil& stencil = problem.stencil;
  const auto& [z, y, x] = stencil.axes;
  if (!has_quad_finisher(problem) || problem.summing != (1U << kY | 1U << kX) ||
      y.window != x.window || problem.weights[kY].memory != nullptr ||
      problem.weights[kX].memory != nullptr) {
    return false;
  }
  const Kernel kernel = kernel_for(problem.dtype, x.window);
  if (kernel == nullptr || !has_aligned_quads(stencil, problem.input, width_of(problem.dtype)) ||
      x.size % 4 != 0 || x.size < kWidth * 3 / 4 || x.size > INT32_MAX - kWidth) {
    return false;
  }

  // Strips are as tall as they can be while their number fills whole waves of warps.
  const int64_t columns = ceil_div(x.size, kWidth) * z.size * stencil.images.count();
  const int64_t wave = int64_t{context.device.multiprocessors} * kBlocksPerMultiprocessor * kWarps;
  const int64_t waves = ceil_div(columns * ceil_div(y.size, kMaxRows), wave);
  Plan plan;
  plan.rows = ceil_div(y.size, waves * wave / columns);
  if (plan.rows < kMinRows) return false;
  plan.across = Divisor(ceil_div(x.size, kWidth));
  plan.down = Divisor(ceil_div(y.size, plan.rows));
  plan.planes = Divisor(z.size);
  check_countable(columns * plan.down.value() <= INT32_MAX);
  plan.warps = columns * plan.down.value();
  std::copy_n(problem.weights_of<float>(kX), x.window, plan.along_x);
  std::copy_n(problem.weights_of<float>(kY), y.window, plan.along_y);
  launch(context, kernel, {ceil_div(plan.warps, kWarps), kWarps * kWarpSize}, problem, plan);
  return true;
}

}  // namespace thops::cuda
