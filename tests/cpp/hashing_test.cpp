// Hashing through the C++ API. Inputs end with their memory, so that the sanitizers see a read past
// it.
#include <ATen/ATen.h>
#include <gtest/gtest.h>
#include <thops/thops.h>

#include <array>

#include "common/inputs.h"
#include "common/timing.h"

namespace thops::bench {
namespace {

at::Tensor noise(int64_t rows, int64_t bytes) {
  return (at::arange(rows * bytes) % 251).to(at::kByte).view({rows, bytes});
}

void check_rows_against_single_messages(at::Device device) {
  const std::array<uint8_t, 32> key = {1, 2, 3};
  for (const int64_t bytes : {1, 37, 64, 1024, 1027, 5000, 140'001, 600'000}) {
    for (const int64_t length : {7, 32, 200, 4100}) {
      const at::Tensor input = noise(bytes > 5000 ? 2 : 35, bytes + 3);
      const at::Tensor rows = input.to(device).narrow(1, 3, bytes);
      const Blake3Options options = {.key = key, .length = length};
      const at::Tensor digests = blake3(rows, 1, options).cpu();
      EXPECT_TRUE(
          digests[-1].equal(blake3(input[-1].narrow(0, 3, bytes).clone(), std::nullopt, options)));
      EXPECT_TRUE(digests.equal(blake3(rows.t().contiguous(), 0, options).cpu()));
    }
  }
}

NamedTensors checkpoint(at::Device device) {
  return {{"weight", noise(700, 900).to(device)},
          {"turned", noise(30, 7).to(device).t()},
          {"bias", noise(1, 5).to(device)},
          {"none", noise(0, 5).to(device)}};
}

TEST(Hashing, RowsAreSeparateMessagesOnTheCpu) {
  check_rows_against_single_messages(at::kCPU);
}

TEST(Hashing, GivesTheCpusDigestsOnTheGpu) {
  if (const std::string obstacle = why_no_gpu(); !obstacle.empty()) GTEST_SKIP() << obstacle;
  check_rows_against_single_messages(at::kCUDA);
  EXPECT_EQ(fingerprint(checkpoint(at::kCUDA)), fingerprint(checkpoint(at::kCPU)));
}

TEST(Hashing, GivesAKnownDigest) {
  const at::Tensor digest = blake3(at::tensor({3, 8}, at::kInt), std::nullopt, {.length = 4});
  EXPECT_TRUE(digest.equal(at::tensor({0x9a, 0x6b, 0xca, 0xef}, at::kByte)));
}

TEST(Hashing, NamesTheTensorsThatDiffer) {
  const NamedTensors first = checkpoint(at::kCPU);
  NamedTensors second(first.rbegin(), first.rend());
  EXPECT_EQ(fingerprint(first), fingerprint(second));
  EXPECT_TRUE(differences(first, second).empty());
  second[0].first = "renamed";
  second[3].second = second[3].second + 1;
  EXPECT_NE(fingerprint(first), fingerprint(second));
  EXPECT_EQ(differences(first, second), (std::vector<std::string>{"none", "renamed", "weight"}));
  EXPECT_THROW(fingerprint(NamedTensors{{"undefined", {}}}), c10::ValueError);
}

}  // namespace
}  // namespace thops::bench
