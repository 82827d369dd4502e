#include "core/layout/permute.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/strides/merge_dims.h"

namespace thops {
namespace {

// Longer sides waste less in their last tile; past this it no longer shows.
constexpr int64_t kLongEnoughSide = 1024;

// `bits` is the OR of everything that the width has to divide.
int widest_dividing(int64_t bits) {
  return 1 << std::countr_zero(static_cast<uint64_t>(bits | 16));
}

int64_t address_bits(const PermuteProblem& problem) {
  return reinterpret_cast<intptr_t>(problem.input) | reinterpret_cast<intptr_t>(problem.output);
}

bool is_one_element(const CopyPlan& plan) {
  return plan.run_bytes <= 16 && std::has_single_bit(static_cast<uint64_t>(plan.run_bytes));
}

// The first dim outside `taken` whose stride on one side is `wanted`, or -1.
int find_dim(const CopyPlan& plan, int64_t BatchDim::*side, int64_t wanted, uint64_t taken = 0) {
  for (int dim = 0; dim < plan.rank; ++dim) {
    if ((taken >> dim & 1) == 0 && plan.dims[dim].*side == wanted) return dim;
  }
  return -1;
}

// Adds the dims outside `taken`, and returns the OR of their strides.
int64_t add_other_dims(IndexMap<kMaxCountedDims>& batch, const CopyPlan& plan, uint64_t taken) {
  int64_t stride_bits = 0;
  for (int dim = 0; dim < plan.rank; ++dim) {
    if ((taken >> dim & 1) != 0) continue;
    const auto& [size, input_stride, output_stride] = plan.dims[dim];
    batch.add(size, input_stride, output_stride);
    stride_bits |= input_stride | output_stride;
  }
  return stride_bits;
}

// Grows the box, each time on the side where its contiguous part is shorter.
void choose_extents(std::span<const BatchDim> dims, int64_t max_units, int write_bias,
                    int64_t* extents) {
  const int rank = static_cast<int>(dims.size());
  int orders[2][CopyPlan::kMaxDims + 1];
  for (int* order : orders) std::iota(order, order + rank, 0);
  std::sort(orders[1] + 1, orders[1] + rank,
            [&](int a, int b) { return is_closer_in_input(dims[a], dims[b]); });
  std::fill_n(extents, rank, 1);
  for (int64_t units = 1;;) {
    int shortest = -1;
    int64_t shortest_length = INT64_MAX;
    for (const int* order : orders) {
      int64_t length = order == orders[0] ? 1 : write_bias;
      for (const int dim : std::span(order, rank)) {
        length *= extents[dim];
        if (extents[dim] == dims[dim].size) continue;
        if (length < shortest_length) shortest = dim, shortest_length = length;
        break;
      }
    }
    if (shortest < 0) return;
    int64_t& extent = extents[shortest];
    const int64_t others = units / extent;
    const int64_t grown = std::min({2 * extent, dims[shortest].size, max_units / others});
    if (grown == extent) return;
    extent = grown;
    units = others * grown;
  }
}

}  // namespace

CopyPlan plan_copy(std::span<const int64_t> sizes, std::span<const int64_t> input_strides,
                   std::span<const int64_t> output_strides, int element_bytes) {
  CopyPlan plan;
  plan.run_bytes = plan.bytes = element_bytes;
  int count = 0;
  for (size_t dim = sizes.size(); dim-- > 0;) {
    if (sizes[dim] == 1) continue;
    plan.dims[count++] = {sizes[dim], input_strides[dim] * element_bytes,
                          output_strides[dim] * element_bytes};
    plan.bytes *= sizes[dim];
  }
  std::sort(plan.dims, plan.dims + count,
            [](const BatchDim& a, const BatchDim& b) { return a.output_stride < b.output_stride; });

  DimMerger<BatchDim> merger(plan.dims);
  for (const BatchDim dim : std::span(plan.dims, count)) merger.add_outer(dim);
  plan.rank = static_cast<int>(merger.dims().size());
  if (plan.rank > 0 && plan.dims[0].input_stride == element_bytes &&
      plan.dims[0].output_stride == element_bytes) {
    plan.run_bytes *= plan.dims[0].size;
    std::copy(plan.dims + 1, plan.dims + plan.rank, plan.dims);
    --plan.rank;
  }
  return plan;
}

int aligned_width(const PermuteProblem& problem) {
  int64_t bits = address_bits(problem) | problem.plan.run_bytes;
  for (const BatchDim& dim : problem.plan.used_dims()) bits |= dim.input_stride | dim.output_stride;
  return widest_dividing(bits);
}

std::optional<MatrixView> view_as_matrices(const PermuteProblem& problem) {
  const CopyPlan& plan = problem.plan;
  if (!is_one_element(plan)) return std::nullopt;
  MatrixView view;
  uint64_t taken = 0;
  int64_t bits = address_bits(problem);
  const auto extend = [&](auto& side, int64_t BatchDim::*along, int64_t BatchDim::*across) {
    if (side.count() >= kLongEnoughSide) return false;
    const int next = find_dim(plan, along, side.count() * plan.run_bytes, taken);
    if (next < 0) return false;
    const BatchDim& dim = plan.dims[next];
    if (side.rank() > 0 && dim.size > INT32_MAX / side.count()) return false;
    side.add(dim.size, dim.input_stride, dim.output_stride);
    taken |= uint64_t{1} << next;
    bits |= dim.*across;
    return true;
  };
  const auto extend_x = [&] {
    return extend(view.x, &BatchDim::input_stride, &BatchDim::output_stride);
  };
  const auto extend_y = [&] {
    return extend(view.y, &BatchDim::output_stride, &BatchDim::input_stride);
  };
  if (!extend_y() || !extend_x()) return std::nullopt;
  // The shorter side has the first claim to a dim that continues both.
  for (bool grew = true; grew;) {
    grew = view.x.count() < view.y.count() ? extend_x() || extend_y() : extend_y() || extend_x();
  }
  if (plan.bytes / (view.x.count() * view.y.count() * plan.run_bytes) > INT32_MAX) {
    return std::nullopt;
  }
  bits |= add_other_dims(view.batch, plan, taken);
  view.access_bytes =
      widest_dividing(bits | view.x.count() * plan.run_bytes | view.y.count() * plan.run_bytes);
  return view;
}

std::optional<ChannelView> view_as_channels(const PermuteProblem& problem,
                                            int64_t min_plane_bytes) {
  const CopyPlan& plan = problem.plan;
  if (!is_one_element(plan) || plan.run_bytes == 16) return std::nullopt;
  for (const bool to_planes : {true, false}) {
    const auto interleaved = to_planes ? &BatchDim::input_stride : &BatchDim::output_stride;
    const auto planar = to_planes ? &BatchDim::output_stride : &BatchDim::input_stride;
    const int channel_dim = find_dim(plan, interleaved, plan.run_bytes);
    const int pixel_dim = find_dim(plan, planar, plan.run_bytes);
    if (channel_dim < 0 || pixel_dim < 0) continue;
    const BatchDim& channels = plan.dims[channel_dim];
    const BatchDim& pixels = plan.dims[pixel_dim];
    if (channels.size > 4 || pixels.*interleaved != channels.size * plan.run_bytes ||
        pixels.size * plan.run_bytes < min_plane_bytes) {
      continue;
    }
    ChannelView view;
    view.channels = static_cast<int>(channels.size);
    view.to_planes = to_planes;
    view.plane_bytes = pixels.size * plan.run_bytes;
    view.plane_stride = channels.*planar;
    const int64_t bits =
        add_other_dims(view.batch, plan, uint64_t{1} << channel_dim | uint64_t{1} << pixel_dim);
    view.is_aligned =
        (bits | address_bits(problem) | view.plane_bytes | view.plane_stride) % 16 == 0;
    return view;
  }
  return std::nullopt;
}

BoxView::BoxView(const CopyPlan& plan, int unit_bytes, int64_t max_units, int write_bias) {
  BatchDim dims[CopyPlan::kMaxDims + 1];
  dims[0] = {plan.run_bytes / unit_bytes, unit_bytes, unit_bytes};
  std::copy_n(plan.dims, plan.rank, dims + 1);
  int64_t extents[CopyPlan::kMaxDims + 1];
  choose_extents(std::span(dims, plan.rank + 1), max_units, write_bias, extents);

  for (int dim = 0; dim <= plan.rank; ++dim) {
    const auto [size, input_stride, output_stride] = dims[dim];
    const int64_t boxes = ceil_div(size, extents[dim]);
    // With many boxes the overlap is small, and a power of two keeps them on cache lines.
    const int64_t extent = boxes <= 8 ? ceil_div(size, boxes) : extents[dim];
    units_ *= extent;
    if (dim == 0 || extent > 1) box_[box_rank_++] = {extent, input_stride, output_stride};
    if (boxes == 1) continue;
    check_countable(boxes <= INT32_MAX / origins_.count_);
    origins_.count_ *= boxes;
    origins_.axes_[origins_.rank_++] = {Divisor(boxes), static_cast<uint32_t>(extent),
                                        size - extent, input_stride, output_stride};
  }
  // Boxes that share cache lines get close numbers: first in the output, where a line that is
  // written in two parts costs most, and then on either side.
  if (origins_.rank_ < 3) return;
  const auto gap = [](const Origins::Axis& axis) {
    return axis.extent * std::min(axis.input_stride, axis.output_stride);
  };
  std::sort(origins_.axes_ + 1, origins_.axes_ + origins_.rank_, [&](const auto& a, const auto& b) {
    return std::pair(gap(a), a.output_stride) < std::pair(gap(b), b.output_stride);
  });
}

}  // namespace thops
