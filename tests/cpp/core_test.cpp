#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "core/base/float_formats.h"
#include "core/primitives/ordered_key.h"
#include "core/primitives/sorting_network.h"
#include "core/strides/merge_dims.h"
#include "core/strides/plan_slices.h"
#include "core/tuning/gpu_limits.h"
#include "core/tuning/routing.h"
#include "core/tuning/routing_log.h"

namespace thops {
namespace {

TEST(KeyCodec, OrdersFloatsWithOneZeroAndOneNaN) {
  const KeyCodec<int32_t> codec(DType::Float32);
  const auto key = [&](float value) { return codec.encode(std::bit_cast<int32_t>(value)); };
  const std::vector<float> ascending = {-INFINITY, -3e38F, -1,       -1e-45F, 0,
                                        1e-45F,    1,      INFINITY, NAN};
  for (size_t i = 1; i < ascending.size(); ++i) EXPECT_LT(key(ascending[i - 1]), key(ascending[i]));
  EXPECT_EQ(key(-0.0F), key(0.0F));
  EXPECT_EQ(key(-NAN), key(NAN));
  EXPECT_EQ(codec.encode(0x7f800001), key(NAN));
}

TEST(KeyCodec, RecoversEvery16BitPattern) {
  for (const DType dtype : {DType::Int16, DType::Float16, DType::BFloat16}) {
    const KeyCodec<int16_t> codec(dtype);
    for (int pattern = INT16_MIN; pattern <= INT16_MAX; ++pattern) {
      const auto bits = static_cast<int16_t>(pattern);
      ASSERT_EQ(codec.bits_of(codec.encode(bits), [=] { return bits; }), bits);
    }
  }
}

TEST(KeyCodec, OrdersUnsignedBytes) {
  const KeyCodec<int8_t> codec(DType::UInt8);
  for (int value = 0; value < 256; ++value) {
    EXPECT_EQ(key_ordinal(codec.encode(static_cast<int8_t>(value))), value);
  }
}

template <int N>
void expect_network_sorts() {
  std::mt19937 random(N);
  // A network that sorts every input of zeros and ones sorts everything; past 16 wires, a sample.
  for (uint32_t trial = 0; trial < 1U << std::min(N, 16); ++trial) {
    const uint32_t pattern = N <= 16 ? trial : random();
    int wires[N];
    for (int i = 0; i < N; ++i) wires[i] = static_cast<int>(pattern >> i & 1);
    sort_registers(wires);
    ASSERT_TRUE(std::is_sorted(wires, wires + N)) << N << " wires, pattern " << pattern;
  }
}

TEST(SortingNetwork, SortsEverySizeInUse) {
  expect_network_sorts<4>();
  expect_network_sorts<8>();
  expect_network_sorts<9>();
  expect_network_sorts<12>();
  expect_network_sorts<16>();
  expect_network_sorts<24>();
  expect_network_sorts<32>();
}

using Dims = std::vector<int64_t>;

SlicePlan plan_of(const Dims& sizes, const Dims& strides, int64_t dim) {
  return plan_slices({sizes, strides}, DimSet{1} << dim).value().slices;
}

TEST(SlicePlan, MergesContiguousDims) {
  const SlicePlan last = plan_of({2, 3, 4}, {12, 4, 1}, 2);
  EXPECT_EQ(last.batch_dims, 1);
  EXPECT_EQ(last.slices, 6);
  EXPECT_FALSE(last.interleaved());
  const SlicePlan middle = plan_of({2, 3, 4}, {12, 4, 1}, 1);
  EXPECT_EQ(middle.batch_dims, 2);
  EXPECT_TRUE(middle.interleaved());
}

TEST(SlicePlan, NumbersSlicesInMemoryOrder) {
  const SlicePlan plan = plan_of({5, 2, 3, 4}, {0, 1, 2, 6}, 3);
  Dims outputs;
  for (int64_t slice = 0; slice < plan.slices; ++slice) {
    const SliceOffsets at = plan.locate(slice);
    EXPECT_EQ(at.input, slice % 6);
    EXPECT_EQ(at.input, at.output / 3 % 2 + 2 * (at.output % 3));
    outputs.push_back(at.output);
  }
  Dims each_once(30);
  std::iota(each_once.begin(), each_once.end(), 0);
  EXPECT_TRUE(
      std::is_permutation(outputs.begin(), outputs.end(), each_once.begin(), each_once.end()));
}

TEST(SlicePlan, WalksSeveralReducedDimsInRowMajorOrder) {
  const Dims sizes = {2, 3, 4, 5};
  const Dims strides = {60, 20, 5, 1};
  const PlannedSlices planned = plan_slices({sizes, strides}, 0b1101).value();
  EXPECT_EQ(planned.slices.length, 40);
  EXPECT_EQ(planned.positions.batch_dims, 2);
  EXPECT_EQ(planned.positions.locate(27).input, 67);
}

TEST(FloatFormats, AgreeWithTorchOnEveryHalfAndItsNeighbours) {
  for (uint32_t pattern = 0; pattern <= UINT16_MAX; ++pattern) {
    const auto bits = static_cast<uint16_t>(pattern);
    const float exact = c10::Half(bits, c10::Half::from_bits());
    if (std::isnan(exact)) {
      ASSERT_TRUE(std::isnan(to_float(to_float16(to_float(Float16{bits})))));
      continue;
    }
    ASSERT_EQ(std::bit_cast<uint32_t>(to_float(Float16{bits})), std::bit_cast<uint32_t>(exact));
    const float next = c10::Half(bits + 1, c10::Half::from_bits());
    const float middle =
        std::isfinite(next) ? (exact + next) / 2 : exact + std::copysign(16.F, exact);
    for (const float value :
         {exact, middle, std::nextafter(middle, exact), std::nextafter(middle, 2 * middle)}) {
      ASSERT_EQ(to_float16(value).bits, c10::Half(value).x) << value;
      ASSERT_EQ(to_bfloat16(value).bits, c10::BFloat16(value).x) << value;
    }
  }
}

TEST(SlicePlan, LocatesSlicesPast32Bits) {
  const SlicePlan plan = plan_of({1 << 20, 2, 1 << 20}, {1 << 21, 1 << 20, 1}, 1);
  EXPECT_EQ(plan.locate((int64_t{1} << 39) + 5).input, (int64_t{1} << 40) + 5);
}

TEST(SlicePlan, DeclinesTooManyUnmergeableDims) {
  const Dims sizes(SlicePlan::kMaxBatchDims + 2, 2);
  const Dims strides(sizes.size(), 1);
  EXPECT_FALSE(plan_slices({sizes, strides}, 1).has_value());
}

TEST(DimMerger, JoinsDimsThatContinueInEveryOperand) {
  BatchDim room[2];
  DimMerger<BatchDim> merger(room);
  EXPECT_TRUE(merger.add_outer({4, 1, 1}));
  EXPECT_TRUE(merger.add_outer({1, 99, 99}));
  EXPECT_TRUE(merger.add_outer({3, 4, 4}));
  EXPECT_TRUE(merger.add_outer({5, 12, 13}));
  EXPECT_FALSE(merger.add_outer({2, 1, 1}));
  ASSERT_EQ(merger.dims().size(), 2);
  EXPECT_EQ(room[0].size, 12);
  EXPECT_EQ(room[1].size, 5);
}

TEST(GpuLimits, OneArchitecturesMeasurementsStayWithIt) {
  EXPECT_EQ(gpu_limits(90).architecture, 90);
  for (const int architecture : {75, 89, 120}) {
    EXPECT_GT(gpu_limits(architecture).sorted_topk.part, kHopper.sorted_topk.part);
  }
}

TEST(Routing, TakesTheFirstThatFitsPaysAndAccepts) {
  const auto chosen = [] {
    const auto accept = [] {};
    return std::string(route({{.name = "unfit", .fits = false, .run = accept},
                              {.name = "slow", .pays = false, .run = accept},
                              {.name = "unwilling", .run = [] { return false; }},
                              {.name = "best", .run = accept},
                              {.name = "last", .run = accept}}));
  };
  EXPECT_EQ(chosen(), "best");
  for (const std::string forced : {"unfit", "slow", "unwilling", "last"}) {
    RoutingLog log{{forced}, {}};
    watch_routing(&log);
    EXPECT_EQ(chosen(), forced.starts_with("un") ? "best" : forced);
    watch_routing(nullptr);
    EXPECT_EQ(log.taken.size(), 1);
  }
}

}  // namespace
}  // namespace thops
