// A radix sort of the groups' numbers, with no more passes than those have bytes.
#include "cuda/groups/strategies.h"
#include "cuda/primitives/sort/by_radix.cuh"
#include "cuda/runtime/assertion.cuh"

namespace thops::cuda {
namespace {

constexpr int kThreads = 256;

struct alignas(8) Member {
  uint32_t group;
  uint32_t payload;

  __device__ uint32_t key() const { return group; }
};

struct GroupEnds {
  using Item = Member;
  static constexpr bool kSkipsPasses = false;

  GroupingProblem problem;
  uint32_t* sorted_groups;

  __device__ static bool is_wanted() { return true; }

  // The sort never uses a group as an address, so a stray can wait for find_offsets.
  template <int Count, class IndexAt>
  __device__ __forceinline__ void read(int64_t, IndexAt index_at, Item (&items)[Count]) const {
    const auto for_each = [&](auto body) {
#pragma unroll
      for (int i = 0; i < Count; ++i) body(items[i], static_cast<uint32_t>(index_at(i)));
    };
    // The types are chosen outside the loops, so that all loads are under way at once.
    const auto read_payloads = [&](const auto* elements) {
      for_each([&](Item& item, uint32_t position) { item.payload = __ldg(elements + position); });
    };
    const auto read_groups = [&](const auto* index) {
      for_each([&](Item& item, uint32_t position) {
        item.group =
            static_cast<uint32_t>(lesser<uint64_t>(__ldg(index + position), problem.count));
      });
    };
    if (problem.elements == nullptr) {
      for_each([](Item& item, uint32_t position) { item.payload = position; });
    } else if (problem.width == 4) {
      read_payloads(static_cast<const uint32_t*>(problem.elements));
    } else {
      problem.width == 2 ? read_payloads(static_cast<const uint16_t*>(problem.elements))
                         : read_payloads(static_cast<const uint8_t*>(problem.elements));
    }
    problem.has_wide_index ? read_groups(static_cast<const int64_t*>(problem.index))
                           : read_groups(static_cast<const int32_t*>(problem.index));
  }

  __device__ __forceinline__ void write(int64_t, uint32_t place, Item item) const {
    sorted_groups[place] = item.group;
    problem.put(place, item.payload);
  }
};

// Strays have been sorted last, as a group of their own.
__global__ void __launch_bounds__(kThreads)
    find_offsets(const __grid_constant__ GroupingProblem problem, const uint32_t* sorted_groups) {
  const int64_t group = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (group > problem.count) return;
  uint32_t below = 0;
  // Four ways at a time take half as many trips to memory as two.
  for (auto left = static_cast<uint32_t>(problem.length); left > 0;) {
    const uint32_t step = left / 4 + 1;
    uint32_t passed = 0;
#pragma unroll
    for (uint32_t i = 1; i < 4; ++i)
      passed += i * step <= left && sorted_groups[below + i * step - 1] < group;
    below += passed * step;
    left = lesser(left - passed * step, step - 1);
  }
  problem.offsets[group] = below;
  if (group == problem.count && below != problem.length)
    fail_assertion("thops: an index is out of range for the number of groups");
}

}  // namespace

void sort_by_digits(Context& context, const GroupingProblem& problem) {
  const GroupEnds ends{problem, context.scratch<uint32_t>(2 * problem.length)};
  if (problem.length > 0) {
    const int bits = greater(ceil_log2(problem.count + 1), 1);
    Member* const last_read = bits > 8 ? context.scratch<Member>(problem.length) : nullptr;
    auto* const other = reinterpret_cast<Member*>(ends.sorted_groups);
    // Smaller digits are ranked sooner, and their runs are longer.
    if (radix::bits_per_pass(bits) <= 6) {
      radix::sort_rows<64>(context, ends, last_read, other, 1, problem.length, bits);
    } else {
      radix::sort_rows(context, ends, last_read, other, 1, problem.length, bits);
    }
  }
  launch(context, find_offsets, {ceil_div(problem.count + 1, kThreads), kThreads}, problem,
         ends.sorted_groups);
}

}  // namespace thops::cuda
