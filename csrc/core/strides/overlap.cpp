#include "core/strides/overlap.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <vector>

#include "core/base/arithmetic.h"

namespace thops {
namespace {

int64_t last_byte(const Footprint& tensor) {
  int64_t last = 0;
  for (size_t dim = 0; dim < tensor.layout.sizes.size(); ++dim) {
    last += (tensor.layout.sizes[dim] - 1) * tensor.layout.strides[dim];
  }
  return (last + 1) * tensor.element_bytes - 1;
}

// Up to `most` steps of `stride`. Together with all shorter strides they can go `reach` bytes.
struct Steps {
  int64_t stride;
  int64_t most;
  int64_t reach;
  int64_t divisor;  // of this and all shorter strides but 1
};

// `all` is ordered by stride and starts with the steps of 1.
bool may_add_up_to(std::span<const Steps> all, int64_t distance, int& budget) {
  if (all.size() == 1 || --budget < 0) return true;
  const Steps& longest = all.back();
  if (distance % longest.divisor > all[0].most) return false;
  const auto shorter = all.first(all.size() - 1);
  const int64_t fewest =
      ceil_div(greater<int64_t>(distance - shorter.back().reach, 0), longest.stride);
  for (int64_t count = lesser(longest.most, distance / longest.stride); count >= fewest; --count) {
    if (may_add_up_to(shorter, distance - count * longest.stride, budget)) return true;
  }
  return false;
}

}  // namespace

bool may_overlap(const Footprint& a, const Footprint& b) {
  // A shared byte is some steps forward from a's first, and some steps back from b's last.
  const int64_t distance =
      reinterpret_cast<intptr_t>(b.data) + last_byte(b) - reinterpret_cast<intptr_t>(a.data);
  if (distance < 0 || distance > last_byte(a) + last_byte(b)) return false;

  std::map<int64_t, int64_t> most_by_stride = {{1, a.element_bytes + b.element_bytes - 2}};
  for (const auto& [data, layout, element_bytes] : {a, b}) {
    for (size_t dim = 0; dim < layout.sizes.size(); ++dim) {
      if (layout.sizes[dim] == 1 || layout.strides[dim] == 0) continue;
      most_by_stride[layout.strides[dim] * element_bytes] += layout.sizes[dim] - 1;
    }
  }
  std::vector<Steps> all;
  for (const auto& [stride, most] : most_by_stride) {
    if (all.empty()) {
      all.push_back({stride, most, most, 0});
    } else if (all.size() == 1 && stride <= all[0].most + 1) {  // these leave no gaps
      all[0].reach = all[0].most += stride * most;
    } else {
      all.push_back(
          {stride, most, all.back().reach + stride * most, std::gcd(all.back().divisor, stride)});
    }
  }
  int budget = 100'000;
  return may_add_up_to(all, distance, budget);
}

bool may_overlap_itself(Layout layout) {
  const auto& [sizes, strides] = layout;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    int64_t reach = 0;
    for (size_t other = 0; other < sizes.size(); ++other) {
      if (other != dim && strides[other] <= strides[dim])
        reach += (sizes[other] - 1) * strides[other];
    }
    if (sizes[dim] > 1 && strides[dim] <= reach) return true;
  }
  return false;
}

}  // namespace thops
