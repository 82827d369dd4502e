// Each sample is a filter of its own.
#include "core/filters/samples.h"
#include "cpu/runtime/kernels.h"

namespace thops::cpu::THOPS_ISA {
namespace {

template <class Work>
LinearProblem filter_of(const SamplesProblem& problem, int64_t sample) {
  LinearProblem one = problem;
  one.input = static_cast<const char*>(problem.input) +
              sample * problem.input_step * width_of(problem.dtype);
  one.output = static_cast<char*>(problem.output) +
               sample * problem.stencil.pixels() * width_of(problem.output_dtype);
  for (int a = 0; a < kAxes; ++a) {
    if (!problem.sums_along(a)) continue;
    const Work* list = problem.weights_of_sample<Work>(a, sample);
    const Range taps = problem.taps_of(a, list);
    one.weights[a] = {list + taps.begin, 0, taps.end - taps.begin};
    one.stencil.axes[a].window = static_cast<int>(taps.end - taps.begin);
    one.stencil.axes[a].before -= static_cast<int>(taps.begin);
  }
  return one;
}

}  // namespace

void filter_samples(const SamplesProblem& problem) {
  const auto run = [&](int64_t begin, int64_t end) {
    for (int64_t sample = begin; sample < end; ++sample)
      linear_filter(problem.works_in_double ? filter_of<double>(problem, sample)
                                            : filter_of<float>(problem, sample));
  };
  // The threads share each of the samples that they cannot share out evenly.
  const int64_t shared_out = problem.samples - problem.samples % available_threads();
  parallel_for(shared_out, grain_for(problem.stencil.pixels(), 16 << 10), run);
  run(shared_out, problem.samples);
}

}  // namespace thops::cpu::THOPS_ISA
