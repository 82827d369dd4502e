#include "cuda/filters/plain_reader.cuh"
#include "cuda/filters/quad_finisher.cuh"
#include "cuda/filters/strategies.h"
#include "cuda/filters/strips.cuh"

namespace thops::cuda {
namespace {

// The tuning space allows 512 threads. The larger bound holds nvcc to 96 registers where it would
// spend 20 more on watching for hazards, and a fifth fewer warps would fit.
template <int Side, bool Watches>
constexpr int kMaxThreads = Watches&& Side == 5 ? 640 : 512;

template <class Element, int Side>
struct SumFilter {
  using Row = Quad<float>;
  static constexpr int kRowsInFlight = Side < 7 ? 3 : 2;

  float constant;
  QuadFinisher<Element, Side> finisher;
  float along_x[Side];
  float along_y[Side];
  uint32_t least_excess = UINT32_MAX;  // for Hazards

  __device__ explicit SumFilter(const LinearProblem& problem)
      : constant(problem.constant<float>()), finisher(problem, constant) {
#pragma unroll
    for (int tap = 0; tap < Side; ++tap) {
      along_x[tap] = problem.weight<float>(kX, tap);
      along_y[tap] = problem.weight<float>(kY, tap);
    }
  }

  // A neighbour's pixel is the neighbour's to report.
  __device__ float convert(Element element, bool is_own) {
    const auto number = thops::convert<float>(element);
    if (is_own) least_excess = min(least_excess, Hazards::excess_of(number));
    return number;
  }

  __device__ Row sweep(const float (&values)[Side + 3]) const {
    Row sums = {-0.0F, -0.0F, -0.0F, -0.0F};
#pragma unroll
    for (int i = 0; i < 4 * Side; ++i)
      sums.at[i % 4] = fma(along_x[i / 4], values[i % 4 + i / 4], sums.at[i % 4]);
    return sums;
  }

  template <class Rows>
  __device__ Quad<Element> finish(Rows row) const {
    float sums[4] = {-0.0F, -0.0F, -0.0F, -0.0F};
#pragma unroll
    for (int i = 0; i < 4 * Side; ++i)
      sums[i % 4] = fma(along_y[i / 4], row(i / 4).at[i % 4], sums[i % 4]);
    return finisher(sums);
  }
};

template <class Element, int Side, bool Watches, class Reader = GlobalReader<Element>>
__global__ void __launch_bounds__((kMaxThreads<Side, Watches>), 1)
    sum_strips(const __grid_constant__ LinearProblem problem,
               const __grid_constant__ Strips strips) {
  const auto reader_of = [&](int64_t plane) {
    return Reader{static_cast<const Element*>(problem.input) + plane};
  };
  SumFilter<Element, Side> filter(problem);
  filter_strip<Side>(problem.stencil, strips, reader_of, static_cast<Element*>(problem.output),
                     filter);
  if (Watches && problem.hazards.include_excess<float>(filter.least_excess))
    problem.hazards.report();
}

template <class Element, int Side>
auto float_kernel(bool watches) {
  return watches ? sum_strips<Element, Side, true> : sum_strips<Element, Side, false>;
}

template <int Side>
auto kernel_for(const LinearProblem& problem, const CudaSeparableTuning& tuning) {
  const bool watches = problem.hazards.kind != Hazards::Kind::None;
  if (problem.dtype == DType::UInt8) return sum_strips<uint8_t, Side, false>;
  if (problem.dtype == DType::Float16) return float_kernel<Float16, Side>(watches);
  if (problem.dtype == DType::BFloat16) return float_kernel<BFloat16, Side>(watches);
  return reads_plainly(problem, tuning) && !watches ? sum_strips<float, Side, false, PlainReader>
                                                    : float_kernel<float, Side>(watches);
}

}  // namespace

bool separable_by_strips(Context& context, const LinearProblem& problem,
                         const CudaSeparableTuning& tuning) {
  const int side = strip_window(problem.stencil, problem.input, width_of(problem.dtype));
  if (side == 0 || !has_quad_finisher(problem) || problem.sums_along(kZ)) return false;
  const Strips strips(problem.stencil, tuning.block_x, tuning.block_y, tuning.pixels);
  with_strip_window(side, [&](auto known) {
    launch(context, kernel_for<decltype(known)::value>(problem, tuning),
           {strips.blocks, strips.threads}, problem, strips);
  });
  return true;
}

}  // namespace thops::cuda
