#pragma once

#include "core/strides/index_map.h"
#include "core/strides/slice_plan.h"
#include "cuda/runtime/context.h"

namespace thops::cuda {

// A block holds whole slices in shared memory, one for each of its teams. Each thread has a seat
// there: a stretch of consecutive elements, which it takes into its registers.
struct SeatShape {
  // A seat has at most this many bytes, or 32 elements if that is more.
  static constexpr int kSeatBytes = 128;
  // Seats are an odd number of packs apart, which puts those of neighbours in different banks.
  static constexpr int kGapBytes = 16;

  Divisor team_size;
  int log_teams;
  int log_seat_length;
  int team_bytes;   // from one team's memory to the next; its seats come first
  int room_offset;  // where the room that the caller asked for starts in that memory
  bool is_across;   // whether neighbouring threads load neighbouring slices
  int log_across;   // of the teams whose threads then take turns
  // Rows are loaded in aligned packs, which may start before a row and end after it, but not past
  // this address. It is null where elements are loaded one by one.
  const void* memory_end;

  THOPS_INLINE int teams() const { return 1 << log_teams; }
  int threads() const { return static_cast<int>(team_size.value()) << log_teams; }
  int64_t shared_bytes() const { return int64_t{team_bytes} << log_teams; }
  int64_t blocks(const SlicePlan& plan) const { return ceil_div(plan.slices, teams()); }
};

constexpr int max_seated_threads(int width) {
  return width == 8 ? 512 : 1024;
}

struct SeatRequest {
  const SlicePlan& plan;
  const void* data;
  int width;
  int64_t length;             // the elements to hold, which may be a sample of a slice
  int64_t room_bytes = 0;     // for each team
  int64_t overlay_bytes = 0;  // that a team takes in place of its seats once it is done with them
  int log_longest_seat = 7;
  int64_t sorted_items = 0;  // which may call for more threads than the seats do
};

// Sets team_bytes to 0 if a slice does not fit.
SeatShape shape_of_seats(const Context& context, const SeatRequest& request);

}  // namespace thops::cuda
