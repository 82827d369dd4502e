#include "cuda/selection/search_plan.h"

#include <initializer_list>

#include "core/base/arithmetic.h"

namespace thops::cuda {
namespace {

// The share of a slice that lies in its bracket.
float kept_share(const SearchRequest& request, Sampling sampling) {
  const float margin = sampling.margin(request.share) / static_cast<float>(sampling.length);
  return lesser(margin + (request.keeps_smaller ? request.share : lesser(margin, request.share)),
                1.0F);
}

// Costs are in the time that the GPU takes to read a tile for each block that it can run, which is
// about 2.5 microseconds on an H100.
class CostModel {
 public:
  CostModel(const SearchRequest& request, Sampling sampling) : request_(request) {
    const float kept = kept_share(request, sampling);
    // A list has room to spare for the warps that get more than their share.
    tiles_that_fit_ = lesser(0.8F * request.batches_per_list / kept,
                             static_cast<float>(request.max_tiles_per_list));
    // An element that is kept costs as much as reading this many bytes. For topk it also keeps a
    // warp from skipping its neighbours.
    const float bytes_per_kept = request.keeps_smaller ? 30 : 16;
    per_tile_ = 1 + kept * bytes_per_kept / static_cast<float>(request.width);
    // A sample costs several times its bytes, and one block takes the whole of it.
    const auto samples = static_cast<float>(sampling.length);
    const float all_tiles = static_cast<float>(request.jobs * request.tiles) /
                            static_cast<float>(request.resident_blocks);
    sampling_ =
        greater((request.keeps_smaller ? 5.0F : 7.0F) * all_tiles * samples *
                    static_cast<float>(sampling.samples) / static_cast<float>(request.plan.length),
                samples / (request.plan.stride == 1 ? 6000 : 2000)) +
        (sampling.samples > 1 ? 0.8F : 0);
  }

  // More blocks for each panel keep the GPU full and their lists short, but they wait for each
  // other.
  float with_groups_of(int64_t blocks) const {
    const auto jobs = static_cast<float>(request_.jobs);
    const auto groups =
        static_cast<float>(lesser(request_.resident_blocks / blocks, request_.jobs));
    const auto tiles = static_cast<float>(ceil_div(request_.tiles, blocks));
    const float crowding = greater(
        groups * static_cast<float>(blocks) / static_cast<float>(request_.resident_blocks), 0.6F);
    const float reads = per_tile_ + (tiles <= tiles_that_fit_ ? 0 : 1.3F);
    // Lone blocks start as others end, and groups go in step.
    const float waves = blocks > 1      ? std::ceil(jobs / groups)
                        : jobs > groups ? jobs / groups + 0.3F
                                        : 1;
    return sampling_ + waves * (tiles * crowding * reads + (blocks > 1 ? 4 : 2));
  }

 private:
  const SearchRequest& request_;
  float tiles_that_fit_;
  float per_tile_;
  float sampling_;
};

}  // namespace

SearchPlan plan_search(const Context& context, const SearchRequest& request) {
  const SlicePlan& plan = request.plan;
  // Where one slice in many misses, they all wait for it.
  Sampling sampling{0, 1, 3.2F + 0.1F * static_cast<float>(ceil_log2(plan.slices)),
                    static_cast<uint32_t>(5 + (plan.stride == 1 ? 16 / request.width : 0))};
  const int64_t seated = lesser(dynamic_shared_limit(context) * 3 / 4, 1 << 16) / request.width;
  const int64_t fewest_waves = ceil_div(2 * request.jobs, request.resident_blocks);

  SearchPlan best{};
  float least = INFINITY;
  const auto consider_sampling = [&] {
    const CostModel model(request, sampling);
    const auto consider = [&](int64_t blocks) {
      if (const float cost = model.with_groups_of(blocks); cost < least) {
        least = cost;
        best = {sampling, blocks};
      }
    };
    consider(1);
    for (int64_t waves = fewest_waves; waves <= lesser(request.jobs, 8 * fewest_waves);
         waves += 1 + waves / 4)
      consider(lesser(request.resident_blocks / ceil_div(request.jobs, waves), request.tiles));
  };
  for (const uint32_t samples : {1U, Sampling::kSeveral}) {
    sampling.samples = samples;
    // A power of two fills the seats.
    for (sampling.length = 128; sampling.length <= lesser(plan.length / 8 / samples, seated);
         sampling.length *= 2) {
      consider_sampling();
    }
  }
  return best;
}

}  // namespace thops::cuda
