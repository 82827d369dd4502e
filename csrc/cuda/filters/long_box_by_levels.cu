#include "core/filters/long_box.h"
#include "cuda/filters/pixels.cuh"
#include "cuda/filters/strategies.h"

namespace thops::cuda {

void long_box_by_levels(Context& context, const LinearProblem& pass) {
  with_work_type(pass.works_in_double, [&](auto type) {
    using Work = decltype(type);
    run_long_box<Work>(
        pass, [&](const auto& functor) { for_each_pixel(context, functor); },
        [&](int64_t count) { return context.scratch<Work>(count); });
  });
}

}  // namespace thops::cuda
