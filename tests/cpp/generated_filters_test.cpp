// The filters that only large inputs reach on a GPU, forced on inputs that suit compute-sanitizer.
#include <gtest/gtest.h>
#include <thops/thops.h>

#include "common/inputs.h"
#include "common/operations.h"
#include "common/timing.h"
#include "core/tuning/routing_log.h"

#ifdef THOPS_WITH_CUDA
#include "cuda/runtime/nvrtc.h"

namespace thops::bench {
namespace {

using Sizes = std::vector<int64_t>;

at::Tensor blur(const at::Tensor& input, const Window& size, const Outside& outside) {
  return gaussian_filter(input, size, 2.0, outside);
}

at::Tensor mean(const at::Tensor& input, const Window& size, const Outside& outside) {
  return box_filter(input, size, outside);
}

at::Tensor dilate(const at::Tensor& input, const Window& size, const Outside& outside) {
  return max_filter(input, size, outside);
}

at::Tensor middle(const at::Tensor& input, const Window& size, const Outside& outside) {
  return median_filter(input, size, outside, /*ignore_nan=*/size.sizes().size() == 1);
}

struct FilterTrial {
  std::string strategy;
  at::Tensor (*filter)(const at::Tensor&, const Window&, const Outside&);
  std::vector<at::ScalarType> dtypes;
  std::vector<Window> windows;
};

TEST(GeneratedFilters, AgreeWithTheCpuOnTheGpu) {
  if (const std::string obstacle = why_no_gpu(); !obstacle.empty()) GTEST_SKIP() << obstacle;
  const std::vector<Window> separable = {{600}, {35, 6}, {3, 2, 5}};
  const std::vector<Window> small = {{3, 3}, {2, 3, 4}};
  const std::vector<Window> large = {{90}, {13, 17}, {4, 6, 5}};
  const FilterTrial trials[] = {
      {"cuda/linear_filter/sweep", blur, {at::kHalf}, separable},
      {"cuda/linear_filter/sweep", mean, {at::kDouble}, separable},
      {"cuda/fold_border/lines", mean, {at::kFloat}, {{1700}, {35, 3, 2}}},
      {"cuda/linear_filter/mean_sweeps", mean, {at::kByte}, separable},
      {"cuda/rank_filter/extremum_sweeps", dilate, {at::kShort}, separable},
      {"cuda/rank_filter/forgetting", middle, {at::kByte, at::kFloat}, small},
      {"cuda/rank_filter/slices", middle, {at::kByte, at::kFloat}, large},
      {"cuda/rank_filter/masks", middle, {at::kByte, at::kDouble}, large},
      {"cuda/rank_filter/brackets", middle, {at::kByte, at::kDouble}, large},
      {"cuda/find_sources/sweeps", dilate, {at::kFloat}, separable},
      {"cuda/find_sources/tiles", middle, {at::kFloat}, small}};
  for (const auto& [strategy, filter, dtypes, windows] : trials) {
    RoutingLog log{.forced = {strategy}, .taken = {}};
    for (const at::ScalarType dtype : dtypes) {
      for (const Window& size : windows) {
        const Sizes shape = size.sizes().size() == 1 ? Sizes{3, 1301} : Sizes{5, 21, 37};
        const at::Tensor given = make_input({shape, 0}, dtype, Data::Normal);
        if (given.is_floating_point() && filter == middle) given.view(-1)[700] = NAN;
        const auto run = [&](at::Device device) -> Results {
          const at::Tensor input = given.to(device).detach();
          input.requires_grad_(input.is_floating_point());
          const at::Tensor result =
              filter(input, size, {size.sizes().size() == 2 ? "constant" : "reflect", 1});
          if (!input.requires_grad()) return {result};
          // The backward pass has to run on this thread, which is the one that is watched.
          c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
          result.backward(given.nan_to_num().to(device));
          c10::AutogradState::get_tls_state().set_multithreading_enabled(true);
          return {result, input.grad()};
        };
        watch_routing(&log);
        const Results actual = run(at::kCUDA);
        watch_routing(nullptr);
        EXPECT_TRUE(same_bits(run(at::kCPU), actual))
            << strategy << " " << dtype << " " << size.sizes();
      }
    }
    EXPECT_NE(std::ranges::count(log.taken, strategy), 0) << strategy;
  }
}

// The build never sees these headers, and most machines that run the tests have no GPU.
TEST(GeneratedFilters, CompileForTheOldestAndNewestInstructions) {
  const std::string shape = R"(
    using Offset = uint32_t;
    static constexpr Border kBorder = Border::Constant;
    static constexpr bool kRepeatsImage = false, kHasPlanes = true, kIsBool = false;
    static constexpr bool kIsDense = true, kIsDenseOutput = true;
    static constexpr int kWindowZ = 2, kWindowX = 3, kDepth = 2, kWidth = 32, kPitch = 36;
    static constexpr int kRunX = 16, kRunY = 16, kRowsInFlight = 8, kThreads = 128;
    static constexpr int kGroupY = 1, kGroupX = 1, kWordStep = 30, kWordsPerSlice = 3;)";
  const std::string sweep = R"(
    static constexpr int kWindowY = 600;
    static constexpr Weighing kWeighsZ = Weighing::None, kWeighsY = kWeighsZ, kWeighsX = kWeighsZ;
    using Rule = )";
  const std::string selection = R"(
    static constexpr int kWindowY = 2, kElements = 9, kHasFootprint = 1;
    static constexpr auto kFootprint = FootprintBits<1>{{0xeeb}};
    using Element = Float16;
    using Bits = uint16_t;
    static __device__ void select(uint32_t, uint32_t, uint32_t, uint32_t, uint32_t*) {})";
  const std::string kernels[][3] = {
      {"sweep_tile", "Sweep", sweep + "Sums<BFloat16, float, BFloat16, true, 3600>;"},
      {"sweep_tile", "Sweep", sweep + "PlacedExtremum<float, true, true, true>;"},
      {"sweep_signal", "Sweep", sweep + "Extremum<BFloat16, true, false>;"},
      {"sweep_signal", "Sweep", sweep + "IntegerMean<int8_t, uint32_t, int8_t, 1, 600>;"},
      {"select_in_tile", "Network", selection + "using Rule = ExactKeys<Element, false>;"},
      {"bisect_in_tile", "Bisection", selection},
      {"find_in_tile", "Source", selection}};
  for (const auto& [name, arguments, members] : kernels) {
    const std::string source = c10::str(
        "#include \"cuda/filters/generated/footprint.cuh\"\n", "#include \"cuda/filters/generated/",
        name, ".cuh\"\nnamespace thops::cuda {", "struct Shape {", shape, members,
        "}; extern \"C\" __global__ void filter(", "const __grid_constant__ ", arguments,
        "Arguments all) {", name, "<Shape>(all); }}");
    for (const int architecture : {75, 90})
      EXPECT_NE(cuda::compile(source, architecture).image.find("filter"), std::string::npos);
  }
}

}  // namespace
}  // namespace thops::bench
#endif
