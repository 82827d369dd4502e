#include "cuda/selection/search_plan.h"

#include "core/base/arithmetic.h"
#include "cuda/selection/tunable.h"

namespace thops::cuda {
namespace {

// The share of a slice that lies in its bracket.
float kept_share(const SearchRequest& request, Sampling sampling) {
  const float margin = sampling.margin(request.share) / static_cast<float>(sampling.length);
  return margin + (request.keeps_smaller ? request.share : lesser(margin, request.share));
}

// A list has room to spare for the warps that get more than their share.
int64_t tiles_that_fit(const SearchRequest& request, Sampling sampling) {
  const float tiles = 0.01F * tunable("FILL", 75) * request.batches_per_list / kept_share(request, sampling);
  return static_cast<int64_t>(lesser(tiles, static_cast<float>(request.max_tiles_per_list)));
}

// Its length is a power of two, which fills the seats.
Sampling choose_sampling(const Context& context, const SearchRequest& request) {
  const SlicePlan& plan = request.plan;
  // Where one slice in many misses, they all wait for it.
  Sampling sampling{64, 3.2F + 0.1F * static_cast<float>(ceil_log2(plan.slices)),
                    static_cast<uint32_t>(5 + (plan.stride == 1 ? 16 / request.width : 0))};
  // A sample of a row costs four times its bytes, as memory is fetched in runs of 64.
  const int64_t affordable = plan.length / (plan.stride == 1 ? tunable("ROWPART", 16) : 8);
  const int64_t seated = lesser(dynamic_shared_limit(context) * 3 / 4, 1 << 16) / request.width;
  const int64_t tiles_per_block = ceil_div(request.jobs * request.tiles, request.resident_blocks);
  const auto is_enough = [&] {
    const float enough = request.keeps_smaller ? 1.2F * request.share + 0.001F * tunable("TOPSHARE", 12) : 0.001F * tunable("SHARE", 70);
    return kept_share(request, sampling) <= enough &&
           tiles_that_fit(request, sampling) >= lesser(tiles_per_block, request.tiles);
  };
  while (2 * int64_t{sampling.length} <= lesser(affordable, seated) && !is_enough())
    sampling.length *= 2;
  return sampling;
}

// More blocks for each panel keep the GPU full and their lists short, but they wait for each other.
int64_t choose_blocks_per_group(const SearchRequest& request, int64_t tiles_that_fit) {
  const int64_t jobs = request.jobs;
  const int64_t resident = request.resident_blocks;
  // In the time of one tile, while all blocks are loading.
  const auto cost = [&](int64_t blocks) {
    const int64_t groups = lesser(resident / blocks, jobs);
    const int64_t tiles = ceil_div(request.tiles, blocks);
    const double crowding = greater(static_cast<double>(groups * blocks) / resident, 0.6);
    const double reads = tiles <= tiles_that_fit ? 1 : 2.2;
    // Lone blocks start as others end, and groups go in step.
    const double waves = blocks == 1 ? greater(static_cast<double>(jobs) / groups + 0.3, 1.0)
                                     : static_cast<double>(ceil_div(jobs, groups));
    return waves * (static_cast<double>(tiles) * crowding * reads + (blocks == 1 ? 2 : tunable("WAIT", 4)));
  };
  int64_t best = 1;
  const int64_t fewest = ceil_div(2 * jobs, resident);
  for (int64_t waves = fewest; waves <= lesser(jobs, 16 * fewest); waves += 1 + waves / 8) {
    const int64_t blocks = lesser(resident / ceil_div(jobs, waves), request.tiles);
    if (blocks > 1 && cost(blocks) < cost(best)) best = blocks;
  }
  return best;
}

}  // namespace

SearchPlan plan_search(const Context& context, const SearchRequest& request) {
  const Sampling sampling = choose_sampling(context, request);
  return {sampling, choose_blocks_per_group(request, tiles_that_fit(request, sampling))};
}

}  // namespace thops::cuda
