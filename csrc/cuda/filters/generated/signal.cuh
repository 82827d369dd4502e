#pragma once

#include "cuda/filters/generated/tile.cuh"

// The tile of a window along one long row. Its bricks are pieces of such rows, and the `y` of
// Bricks stands for the row's axis.
namespace thops::cuda {

template <class Shape, class Rule>
class Signal {
 public:
  using Cell = typename Rule::Cell;
  static constexpr int kLanes = Rule::kLanes;
  static constexpr int kSpan = Shape::kRowsInFlight * kWarpSize;  // what a warp moves at a time

  const Bricks& bricks;
  BrickOrigin origins[kLanes];
  int results = 0;  // in the longest lane

  __device__ __forceinline__ explicit Signal(const Bricks& bricks) : bricks(bricks) {
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      origins[lane] = locate_brick<Shape>(bricks, blockIdx.x * kLanes + lane);
      results = max(results, origins[lane].rows);
    }
  }

  // Calls put(first, step, cell) for the cell at `first + step`, where `step` is a constant
  // multiple of a warp. That covers the windows of the results, and the rest of their last span.
  template <class Put>
  __device__ __forceinline__ void load(Rule& rule, Put put) const {
    using Input = typename Rule::Input;
    for_each_span(results + Shape::kWindowY - 1, [&](int first) {
      Input loaded[kLanes][Shape::kRowsInFlight];
      const Input* addresses[kLanes][Shape::kRowsInFlight];
      uint32_t constants[kLanes] = {};
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        const Input* line = static_cast<const Input*>(bricks.input) + origins[lane].input;
        const Offset stride = Shape::kIsDense ? 1 : bricks.y.stride;
        const int start = origins[lane].y - bricks.y.before + first;
        const int warp_start = start - threadIdx.x % kWarpSize;
        if (warp_start >= 0 && warp_start + kSpan <= bricks.y.size) {
          line += start * stride;
          const Anchor strided(bricks, line);
#pragma unroll
          for (int i = 0; i < Shape::kRowsInFlight; ++i)
            loaded[lane][i] =
                __ldg(addresses[lane][i] = Shape::kIsDense ? line + i * kWarpSize
                                                           : strided + stride * (i * kWarpSize));
          continue;
        }
#pragma unroll
        for (int i = 0; i < Shape::kRowsInFlight; ++i) {
          const int source = source_along<Shape, Shape::kWindowY>(bricks.y, start + i * kWarpSize);
          const bool is_constant = Shape::kBorder == Border::Constant && source < 0;
          constants[lane] |= uint32_t{is_constant} << i;
          loaded[lane][i] = __ldg(addresses[lane][i] =
                                      Anchor(bricks, line) + (is_constant ? 0 : source) * stride);
        }
      }
#pragma unroll
      for (int i = 0; i < Shape::kRowsInFlight; ++i) {
        typename Rule::Part parts[kLanes];
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) {
          parts[lane] = widened(rule, loaded[lane][i], addresses[lane][i]);
          if ((constants[lane] >> i & 1) != 0) parts[lane] = rule.constant(bricks.constant);
        }
        put(first, i * kWarpSize, rule.pack(parts));
      }
    });
  }

  // Writes output(first, step, lane, address) for every result.
  template <class Output, class OutputAt>
  __device__ __forceinline__ void store(OutputAt output) const {
    for_each_span(results, [&](int first) {
      const Offset stride = Shape::kIsDenseOutput ? 1 : bricks.y.output_stride;
      Output* targets[kLanes];
      decltype(output(0, 0, 0, nullptr)) values[Shape::kRowsInFlight][kLanes];
      const auto target = [&](int lane, int i) {
        return targets[lane] + uint64_t{stride} * (i * kWarpSize);
      };
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        targets[lane] = static_cast<Output*>(bricks.output) + origins[lane].output + first * stride;
#pragma unroll
        for (int i = 0; i < Shape::kRowsInFlight; ++i)
          values[i][lane] = output(first, i * kWarpSize, lane, target(lane, i));
      }
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        const int count = origins[lane].rows - first;
#pragma unroll
        for (int i = 0; i < Shape::kRowsInFlight; ++i)
          store_if(i * kWarpSize < count, target(lane, i), values[i][lane]);
      }
    });
  }

 private:
  using Offset = typename Shape::Offset;

  template <class Visit>
  static __device__ __forceinline__ void for_each_span(int count, Visit visit) {
#pragma unroll 1
    for (int span = threadIdx.x / kWarpSize; span * kSpan < count;
         span += Shape::kThreads / kWarpSize) {
      visit(span * kSpan + threadIdx.x % kWarpSize);
    }
  }
};

}  // namespace thops::cuda
