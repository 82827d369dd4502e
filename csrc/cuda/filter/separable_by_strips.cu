#include "cuda/filter/quad_finisher.cuh"
#include "cuda/filter/read_paths.cuh"
#include "cuda/filter/strategies.h"
#include "cuda/filter/strips.cuh"

namespace thops::cuda {
namespace {

constexpr int kMaxThreads = 512;  // as the tuning space allows

template <class Element, int Side>
struct SumFilter {
  using Row = Quad<float>;
  static constexpr int kRowsInFlight = Side < 7 ? 3 : 2;

  float constant;
  QuadFinisher<Element, Side> finisher;
  float along_x[Side];
  float along_y[Side];

  __device__ explicit SumFilter(const LinearProblem& problem)
      : constant(problem.constant<float>()), finisher(problem, constant) {
#pragma unroll
    for (int tap = 0; tap < Side; ++tap) {
      along_x[tap] = problem.weights_of<float>(kX)[tap];
      along_y[tap] = problem.weights_of<float>(kY)[tap];
    }
  }

  __device__ float convert(Element element, bool) const {
    return thops::convert<float>(element);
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

template <class Element, int Side, int Path>
__global__ void __launch_bounds__(kMaxThreads, 1)
    sum_strips(const __grid_constant__ LinearProblem problem, const __grid_constant__ Strips strips,
               cudaTextureObject_t texture) {
  const auto* input = static_cast<const Element*>(problem.input);
  const auto reader_of = [&](int64_t plane) {
    if constexpr (Path == CudaSeparableTuning::kPlain) return PlainReader{input + plane};
    if constexpr (Path == CudaSeparableTuning::kReadOnly)
      return GlobalReader<Element>{input + plane};
    if constexpr (Path == CudaSeparableTuning::kTexture)
      return TextureReader{texture, static_cast<int>(plane)};
  };
  SumFilter<Element, Side> filter(problem);
  filter_strip<Side>(problem.stencil, strips, reader_of, static_cast<Element*>(problem.output),
                     filter);
}

template <int Side>
auto kernel_for(DType dtype, int path) {
  constexpr int kUsual = CudaSeparableTuning::kReadOnly;
  if (dtype == DType::UInt8) return sum_strips<uint8_t, Side, kUsual>;
  if (dtype == DType::Float16) return sum_strips<Float16, Side, kUsual>;
  if (dtype == DType::BFloat16) return sum_strips<BFloat16, Side, kUsual>;
  if (path == CudaSeparableTuning::kPlain)
    return sum_strips<float, Side, CudaSeparableTuning::kPlain>;
  return path == kUsual ? sum_strips<float, Side, kUsual>
                        : sum_strips<float, Side, CudaSeparableTuning::kTexture>;
}

}  // namespace

bool separable_by_strips(Context& context, const LinearProblem& problem,
                         const CudaSeparableTuning& tuning) {
  const int side = strip_window(problem.stencil, problem.input, width_of(problem.dtype));
  if (side == 0 || !has_quad_finisher(problem) || problem.sums_along(kZ)) return false;
  const Strips strips(problem.stencil, tuning.block_x, tuning.block_y, tuning.pixels);
  const ReadPath path = choose_read_path(context, problem, tuning.read_path);
  with_strip_window(side, [&](auto known) {
    launch(context, kernel_for<decltype(known)::value>(problem.dtype, path.kind),
           {strips.blocks, strips.threads}, problem, strips, path.texture);
  });
  return true;
}

}  // namespace thops::cuda
