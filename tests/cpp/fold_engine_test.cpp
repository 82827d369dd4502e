// The fold engine with a source and a sink that are not the library's own. Whatever they are, a sum
// must have the bits of thops::sum.
#include <ATen/Context.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <gtest/gtest.h>

#include <string>

// The engine is compiled here for the oldest instruction set, apart from the library's copies.
#define THOPS_ISA for_tests
#include "common/timing.h"
#include "core/primitives/fold/rules.h"
#include "cpu/primitives/fold/engine.h"
#include "thops/thops.h"

#ifdef THOPS_WITH_CUDA
#include "cuda/primitives/fold/shape.h"
#include "cuda/runtime/device.h"
#include "cuda/runtime/generated_kernel.h"
#include "cuda/runtime/nvrtc.h"
#endif

namespace thops {
namespace {

SlicePlan rows_of(const at::Tensor& matrix) {
  SlicePlan plan{.length = matrix.size(1), .slices = matrix.size(0)};
  plan.batch[0] = {plan.slices, plan.length, 1};
  return plan;
}

// Gathers, as a reduction by group would.
struct GatheredSource {
  using Element = float;

  SlicePlan plan;
  const int64_t* index;
  const float* table;

  float element(SliceOffsets at, int64_t position) const {
    return table[index[at.input + position]];
  }
};

struct AddingSink {
  float* totals;

  void put(const GatheredSource&, SliceOffsets at, double sum) const {
    totals[at.output] += static_cast<float>(sum);
  }
};

TEST(FoldEngine, AGatheredSumHasTheBitsOfTheDenseOne) {
  at::manual_seed(0);
  const at::Tensor table = at::randn({1000});
  for (const int64_t length : {1, 7, 512, 513, 5000, 200'001}) {
    const at::Tensor index = at::randint(1000, {3, length}, at::kLong);
    const at::Tensor totals = at::ones({3});
    const GatheredSource source{rows_of(index), index.const_data_ptr<int64_t>(),
                                table.const_data_ptr<float>()};
    cpu::for_tests::run_fold(FoldOf(source, Sum<float>(), AddingSink{totals.data_ptr<float>()}));
    EXPECT_TRUE(totals.equal(thops::sum(table.take(index), 1) + 1)) << length;
  }
}

#ifdef THOPS_WITH_CUDA

// Computes its elements, as a fused program would.
constexpr char kSumOfSquares[] = R"(
#include "core/primitives/fold/rules.h"
#include "core/primitives/fold/sinks.h"
#include "cuda/primitives/fold/by_teams.cuh"
using namespace thops;

struct Squares {
  using Element = float;
  SlicePlan plan;
  const float* data;

  float element(SliceOffsets at, int64_t position) const {
    return data[at.input + position] * data[at.input + position];
  }
};

extern "C" __global__ void sum_of_squares(SlicePlan plan, cuda::FoldShape shape, const float* data,
                                          float* sums) {
  const FoldOf fold(Squares{plan, data}, Sum<float>(), ArraySink<float>{sums});
  cuda::fold_leaves_in_block(fold, shape, nullptr);
}
)";

TEST(FoldEngine, CompilesUnderNvrtc) {
  EXPECT_NE(cuda::compile(kSumOfSquares, 90).image.find("sum_of_squares"), std::string::npos);
}

TEST(FoldEngineOnGpu, AGeneratedSumHasTheBitsOfTheDenseOne) {
  if (const std::string obstacle = bench::why_no_gpu(); !obstacle.empty()) GTEST_SKIP() << obstacle;
  at::manual_seed(0);
  for (const int64_t length : {1, 7, 512, 513, 5000, 100'001}) {
    const at::Tensor x = at::randn({5, length});
    const at::Tensor input = x.to(at::kCUDA);
    const at::Tensor sums = input.new_empty({5});
    SlicePlan plan = rows_of(x);
    // Each block has up to four warps, no more than it has leaves for, and takes one whole slice.
    const int log_leaves = ceil_log2(leaves_of(length));
    cuda::FoldShape shape{.log_team = 5,
                          .log_slices = 0,
                          .log_groups = lesser(log_leaves, 2),
                          .log_leaves = log_leaves,
                          .across = false,
                          .slice_tiles = 5,
                          .parts = 1};
    const void* data = input.const_data_ptr();
    void* results = sums.mutable_data_ptr();
    void* arguments[] = {&plan, &shape, &data, &results};
    cuda::GeneratedKernel(kSumOfSquares, "sum_of_squares", cuda::properties_of(0).architecture)
        .launch(nullptr, 5, 1 << shape.log_threads(),
                static_cast<int>(shape.shared_bytes<double>()), arguments);
    EXPECT_TRUE(sums.cpu().equal(thops::sum(x * x, 1))) << length;
  }
}

#endif

}  // namespace
}  // namespace thops
