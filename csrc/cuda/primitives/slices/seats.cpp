#include "cuda/primitives/slices/seats.h"

#include "cuda/primitives/block.h"
#include "cuda/primitives/slices/alignment.h"

namespace thops::cuda {
namespace {

constexpr int kMinThreads = 128;

}  // namespace

SeatShape shape_of_seats(const Context& context, const SeatRequest& request) {
  const SlicePlan& plan = request.plan;
  const int width = request.width;
  SeatShape shape{};
  shape.is_across = plan.interleaved();
  const bool is_whole_row = plan.stride == 1 && request.length == plan.length;
  int64_t length = request.length;
  if (is_whole_row) {
    shape.memory_end = memory_end_of(plan, request.data, width, length - 1);
    length += longest_lead(request.data, batch_strides(plan), width);
  }

  const auto rounded = [](int64_t threads) {
    return threads <= kWarpSize ? ceil_pow2(threads) : round_up(threads, kWarpSize);
  };
  const auto team_size = [&](int log_seat_length) {
    return rounded(ceil_div(length, int64_t{1} << log_seat_length));
  };
  constexpr int kLogShortestSeat = 5;
  shape.log_seat_length = greater(
      lesser(ceil_log2(length), ceil_log2(SeatShape::kSeatBytes / width)), kLogShortestSeat);
  shape.log_seat_length = lesser(shape.log_seat_length, request.log_longest_seat);
  // With too few slices to fill the GPU, latency is all that counts, so seats are shorter.
  const auto leaves_room = [&](int64_t size) {
    return plan.slices * size < resident_threads(context) / 8;
  };
  const int64_t sorters =
      rounded(leaves_room(request.sorted_items / 16)
                  ? lesser<int64_t>(ceil_div(request.sorted_items, 9), max_seated_threads(width))
                  : lesser<int64_t>(ceil_div(request.sorted_items, 27), 256));
  for (; shape.log_seat_length > kLogShortestSeat; --shape.log_seat_length) {
    const int64_t size = team_size(shape.log_seat_length);
    if (size >= sorters && (size > 128 || !leaves_room(size))) break;
  }
  const int64_t size = greater(team_size(shape.log_seat_length), sorters);
  const int64_t seat_bytes = size * ((width << shape.log_seat_length) + SeatShape::kGapBytes);
  const int64_t room_bytes = round_up(request.room_bytes, kPackBytes);
  const int64_t room_offset = greater(seat_bytes, round_up(request.overlay_bytes, kPackBytes));
  const int64_t team_bytes = (room_offset + room_bytes) | kPackBytes;
  const auto fits = [&](int log_teams) {
    return size << log_teams <= max_seated_threads(width) &&
           team_bytes << log_teams <= dynamic_shared_limit(context);
  };
  // A team within a warp needs others to fill it.
  shape.log_teams = greater(ceil_log2(kWarpSize) - ceil_log2(size), 0);
  if (!fits(shape.log_teams) && request.sorted_items != 0) {
    SeatRequest leaner = request;
    leaner.sorted_items = 0;
    return shape_of_seats(context, leaner);
  }
  if (!fits(shape.log_teams)) return shape;

  // Small blocks overlap their loads with the work of others, and wide ones use whole lines.
  const auto wants_more = [&](int log_teams) {
    const int64_t threads = size << log_teams;
    if (int64_t{1} << log_teams >= plan.slices) return false;
    if (threads < kMinThreads) return size <= kWarpSize || shape.is_across;
    // Whole sectors are not worth leaving most multiprocessors idle.
    if (plan.slices >> log_teams < context.device.multiprocessors) return false;
    // Nor are they worth a multiprocessor with one block, if that mostly works on its room.
    if (room_bytes > seat_bytes && width << log_teams >= kPackBytes &&
        team_bytes << (log_teams + 1) > dynamic_shared_limit(context) / 3)
      return false;
    const int wanted_bytes = threads == kMinThreads ? 4 * kSectorBytes : kSectorBytes;
    return shape.is_across && width << log_teams < wanted_bytes &&
           int64_t{1} << log_teams < plan.batch[0].size;
  };
  while (wants_more(shape.log_teams) && fits(shape.log_teams + 1)) ++shape.log_teams;
  // Slices of other runs would only spread a load over more lines.
  shape.log_across = lesser(shape.log_teams, ceil_log2(plan.batch[0].size));
  shape.team_size = Divisor(size);
  shape.team_bytes = static_cast<int>(team_bytes);
  shape.room_offset = static_cast<int>(room_offset);
  return shape;
}

}  // namespace thops::cuda
