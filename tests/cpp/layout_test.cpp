// permute and the tuner through the C++ API, which is also their workload for the sanitizers.
#include <gtest/gtest.h>
#include <thops/thops.h>

#include <random>

#include "common/inputs.h"
#include "common/timing.h"
#include "core/strides/index_map.h"

namespace thops::bench {
namespace {

// Every strategy, with and without partial tiles
void check_permutations(c10::Device device) {
  using Sizes = std::vector<int64_t>;
  const std::pair<Sizes, Sizes> cases[] = {
      {{999}, {0}},
      {{5, 7, 128}, {1, 0, 2}},
      {{37, 41, 3}, {1, 0, 2}},
      {{2, 1072, 3}, {0, 2, 1}},
      {{2, 4, 1072}, {0, 2, 1}},
      {{2, 99, 2}, {0, 2, 1}},
      {{272, 400}, {1, 0}},
      {{132, 260}, {1, 0}},
      {{531, 263}, {1, 0}},
      {{1200, 32}, {1, 0}},
      {{300, 5}, {1, 0}},
      {{6, 8, 3, 4, 12}, {4, 2, 3, 1, 0}},
      {{90, 7, 11, 10, 3}, {1, 4, 2, 0, 3}},
  };
  for (const at::ScalarType dtype :
       {at::kByte, at::kShort, at::kInt, at::kLong, at::kComplexDouble}) {
    for (const auto& [shape, dims] : cases) {
      const at::Tensor input = make_input({shape, 0}, at::kInt, Data::Normal).to(dtype);
      EXPECT_TRUE(thops::permute(input.to(device), dims).cpu().equal(input.permute(dims)))
          << dtype << " " << input.sizes();
    }
  }
}

TEST(Permute, MatchesATenOnTheCpu) {
  check_permutations(at::kCPU);
}

TEST(Permute, MatchesATenOnTheGpu) {
  if (const std::string obstacle = why_no_gpu(); !obstacle.empty()) GTEST_SKIP() << obstacle;
  check_permutations(at::kCUDA);
}

TEST(Permute, WritesIntoOutUnlessItOverlaps) {
  const at::Tensor input = make_input({{6, 6}, 0}, at::kFloat, Data::Normal);
  EXPECT_TRUE(transpose_out(input.new_empty({0}), input, 0, 1).equal(input.t()));
  EXPECT_THROW(transpose_out(input, input, 0, 1), c10::Error);
}

TEST(Tune, TriesEveryConfigurationAndReportsProgress) {
  size_t reports = 0;
  const std::vector<Ranking> rankings =
      tune({.filter = {.devices = {at::kCPU}, .element_bytes = {1, 16}, .sizes = {"small"}},
            .seconds = 3600,
            .save = false,
            .progress = [&](const Ranking&, size_t done, size_t) { EXPECT_EQ(done, ++reports); }});
  ASSERT_FALSE(rankings.empty());
  EXPECT_EQ(rankings.size(), reports);
  for (const Ranking& ranking : rankings) {
    EXPECT_EQ(std::ssize(ranking.timings), ranking.valid_configurations);
    EXPECT_TRUE(std::ranges::is_sorted(ranking.timings, {}, &Timing::microseconds));
  }
}

TEST(Divisor, AgreesWithDivision) {
  std::mt19937 random(0);
  for (int trial = 0; trial < 100'000; ++trial) {
    const uint32_t value = std::max<uint32_t>(random() >> (1 + trial % 31), 1);
    const uint32_t multiple = INT32_MAX / value * value;
    for (const uint32_t number : {static_cast<uint32_t>(random() >> 1), multiple, multiple - 1}) {
      ASSERT_EQ(Divisor(value).divide(number), number / value) << number << " / " << value;
    }
  }
}

}  // namespace
}  // namespace thops::bench
