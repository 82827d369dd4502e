// An elementwise program: each thread evaluates a range of blocks.
#include "core/base/arithmetic.h"
#include "cpu/fusion/evaluator.h"
#include "cpu/runtime/kernels.h"

namespace thops::cpu::THOPS_ISA {

void fused(const FusedProblem& problem) {
  constexpr int64_t kStepsPerThread = 64 << 10;  // times elements
  int64_t dense_strides[kMaxSpaceRank] = {1};
  for (size_t dim = 1; dim < problem.sizes.size(); ++dim)
    dense_strides[dim] = dense_strides[dim - 1] * problem.sizes[dim - 1];
  const Buffer<View> views(std::ssize(problem.inputs) + std::ssize(problem.outputs));
  View* next = views.data();
  for (const FusedProblem::Input& input : problem.inputs)
    *next++ = {const_cast<std::byte*>(input.data), input.strides};
  for (std::byte* output : problem.outputs) *next++ = {output, dense_strides};

  const int64_t block = Evaluator::block_for(problem.kernel, problem.count);
  const int64_t steps = std::ssize(problem.kernel.schedule.per_block) + 1;
  parallel_for(ceil_div(problem.count, block), grain_for(block * steps, kStepsPerThread),
               [&](int64_t begin, int64_t end) {
                 Evaluator(problem.kernel, block, views.data())
                     .run(problem.sizes, begin * block,
                          lesser(end * block, problem.count) - begin * block);
               });
}

}  // namespace thops::cpu::THOPS_ISA
