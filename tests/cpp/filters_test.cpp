// The filters through the C++ API. The cases reach every strategy, forward and backward, so this is
// also their workload for the sanitizers.
#include <gtest/gtest.h>
#include <thops/thops.h>

#include "common/inputs.h"
#include "common/operations.h"
#include "common/timing.h"
#include "core/filters/border.h"

namespace thops::bench {
namespace {

using Sizes = std::vector<int64_t>;
using Tensors = std::vector<at::Tensor>;

bool all_same(const Tensors& a, const Tensors& b) {
  return std::ranges::equal(
      a, b, [](const at::Tensor& x, const at::Tensor& y) { return same_bits({x}, {y}); });
}

Tensors filter_all(const at::Tensor& given, const Sizes& size, const Outside& outside) {
  const bool is_float = given.is_floating_point();
  const at::Tensor input = given.detach().requires_grad_(is_float);
  const at::Tensor weight =
      make_input({size, 0}, at::kFloat, Data::Few).to(given.device()).requires_grad_(is_float);
  Tensors results = {
      gaussian_filter(input, size, 1.5, outside), box_filter(input, size, outside),
      correlate(input, weight, outside),          median_filter(input, size, outside, true),
      max_filter(input, size, outside),           bilateral_filter(input, size, 9, 2, outside)};
  if (!is_float) return results;
  for (const at::Tensor& result : results) result.backward(given.detach());
  results.insert(results.begin(), weight.grad());
  return results;
}

template <class Check>
void for_each_case(Check check) {
  const std::pair<Sizes, Sizes> cases[] = {
      {{1, 4100}, {6}},           {{3, 35, 68}, {3, 3}},
      {{1, 37, 131}, {5, 4}},     {{1, 19, 132}, {7, 7}},
      {{5, 9, 12}, {9, 11}},      {{1, 6, 9}, {35, 40}},
      {{1, 3, 4}, {130, 130}},    {{1, 2, 3}, {2000, 2}},
      {{2, 5, 9, 12}, {3, 3, 3}}, {{1, 12, 4, 5}, {10, 2, 3}},
  };
  for (const at::ScalarType dtype : {at::kByte, at::kFloat, at::kDouble}) {
    for (const auto& [shape, size] : cases) {
      for (const char* border : {"reflect", "constant"}) {
        SCOPED_TRACE(c10::str(dtype, " ", at::IntArrayRef(size), " ", border));
        const at::Tensor input = make_input({shape, 0}, dtype, Data::Few);
        input.view(-1)[1].mul_(0).neg_();
        check(input, size, Outside{border, 1});
      }
    }
  }
}

TEST(Filters, GiveTheSameBitsForAnyStridesOnTheCpu) {
  for_each_case([](const at::Tensor& input, const Sizes& size, const Outside& outside) {
    EXPECT_TRUE(all_same(filter_all(input.mT().contiguous().mT(), size, outside),
                         filter_all(input, size, outside)));
  });
}

TEST(Filters, GiveTheSameBitsOnTheGpu) {
  if (const std::string obstacle = why_no_gpu(); !obstacle.empty()) GTEST_SKIP() << obstacle;
  for_each_case([](const at::Tensor& input, const Sizes& size, const Outside& outside) {
    EXPECT_TRUE(
        all_same(filter_all(input.to(at::kCUDA), size, outside), filter_all(input, size, outside)));
  });
}

TEST(Filters, OfLargeImagesGiveTheSameBitsOnTheGpu) {
  if (const std::string obstacle = why_no_gpu(); !obstacle.empty()) GTEST_SKIP() << obstacle;
  const at::Tensor input = make_input({{3, 5001, 132}, 0}, at::kFloat, Data::Normal);
  for (const char* border : {"reflect", "constant"}) {
    EXPECT_TRUE(same_bits({gaussian_filter(input.to(at::kCUDA), 17, 3.0, {border, 1})},
                          {gaussian_filter(input, 17, 3.0, {border, 1})}));
  }
}

// Around the ends of blocks, vectors and levels, where a kernel could overrun its scratch.
template <class Check>
void for_each_long_box(Check check) {
  const std::pair<Sizes, Sizes> cases[] = {
      {{3, 257}, {32}},         {{19, 511}, {47}},      {{2, 4097}, {527}},
      {{2, 2100}, {543}},       {{1, 9000}, {8500}},    {{2, 5}, {600'000}},
      {{700, 33}, {560, 2}},    {{40, 600}, {33, 100}}, {{50, 301, 3}, {2, 600, 1}},
      {{33, 5, 9}, {40, 1, 33}}};
  for (const at::ScalarType dtype : {at::kHalf, at::kDouble}) {
    for (const auto& [shape, size] : cases) {
      SCOPED_TRACE(c10::str(dtype, " ", at::IntArrayRef(size)));
      check(make_input({shape, 0}, dtype, Data::Normal), [&](const at::Tensor& given) -> Tensors {
        const at::Tensor input = given.detach().requires_grad_();
        const at::Tensor result = box_filter(input, size);
        result.backward(given);
        return {result, input.grad()};
      });
    }
  }
}

TEST(Filters, WithLongBoxesGiveTheSameBitsForAnyStridesOnTheCpu) {
  for_each_long_box([](const at::Tensor& input, auto filter) {
    EXPECT_TRUE(all_same(filter(input.mT().contiguous().mT()), filter(input)));
  });
}

TEST(Filters, WithLongBoxesGiveTheSameBitsOnTheGpu) {
  if (const std::string obstacle = why_no_gpu(); !obstacle.empty()) GTEST_SKIP() << obstacle;
  for_each_long_box([](const at::Tensor& input, auto filter) {
    EXPECT_TRUE(all_same(filter(input.to(at::kCUDA)), filter(input)));
  });
}

// The cases have several tiles, long runs of border, and rows narrower than a vector.
TEST(Filters, OfRanksDoNotDependOnTheOrderOfTheAxes) {
  const std::pair<Sizes, Sizes> cases[] = {{{2, 9000}, {1, 1700}}, {{70, 101}, {9, 12}},
                                           {{300, 7}, {70, 3}},    {{67, 30}, {3, 3}},
                                           {{40, 50}, {61, 45}},   {{18, 19, 21}, {3, 5, 4}}};
  for (const at::ScalarType dtype : {at::kByte, at::kShort, at::kDouble}) {
    for (const auto& [shape, size] : cases) {
      const at::Tensor input = make_input({shape, 0}, dtype, Data::Normal);
      Sizes turned = size;
      std::swap(turned.rbegin()[0], turned.rbegin()[1]);
      EXPECT_TRUE(median_filter(input, size).equal(median_filter(input.mT(), turned).mT()))
          << dtype << " " << at::IntArrayRef(size);
    }
  }
}

TEST(Filters, TakeABareNumberAsASquare) {
  const at::Tensor input = make_input({{6, 7}, 0}, at::kFloat, Data::Normal);
  EXPECT_TRUE(min_filter(input, 3).equal(min_filter(min_filter(input, {3}), {3, 1})));
  EXPECT_TRUE(
      gaussian_filter(input, std::nullopt, {0.5, 0.5}).equal(gaussian_filter(input, 5, 0.5)));
  EXPECT_THROW(box_filter(input, 3, {.border = "mirror"}), c10::ValueError);
}

TEST(Filters, TakeAMemoryFormat) {
  const at::Tensor input = make_input({{2, 3, 6, 7}, 0}, at::kFloat, Data::Normal);
  const at::Tensor result =
      median_filter(input, 3, {}, {.memory_format = at::MemoryFormat::ChannelsLast});
  EXPECT_TRUE(result.is_contiguous(at::MemoryFormat::ChannelsLast));
  EXPECT_TRUE(result.equal(median_filter(input, 3)));
  EXPECT_EQ(
      gaussian_filter(result, 5, 1.0, {}, {.memory_format = at::MemoryFormat::Preserve}).strides(),
      result.strides());
}

TEST(Border, CopiesAreThePositionsOfASource) {
  for (int kind = 0; kind < 5; ++kind) {
    const auto border = static_cast<Border>(kind);
    for (int64_t size = 1; size < 6; ++size) {
      for (int64_t begin = -25; begin < size; ++begin) {
        for (int64_t source = 0; source < size; ++source) {
          const Range range = {begin, size + (size - begin) / 2};
          Sizes expected;
          for (int64_t at = range.begin; at < range.end; ++at) {
            if (source_of(border, size, at) == source) expected.push_back(at);
          }
          const Copies copies(border, size, source, range);
          Sizes found(copies.count());
          for (int64_t i = 0; i < copies.count(); ++i) found[i] = copies[i];
          std::ranges::sort(found);
          ASSERT_EQ(found, expected) << kind << " " << size << " " << begin << " " << source;
        }
      }
    }
  }
}

}  // namespace
}  // namespace thops::bench
