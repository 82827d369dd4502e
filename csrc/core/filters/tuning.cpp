#include "core/filters/tuning.h"

#include "core/tuning/space.h"

namespace thops {
namespace {

const char* check_cuda_separable(const Configuration& configuration, int element_bytes) {
  const auto tuning = unpack_configuration<CudaSeparableTuning>(configuration);
  const int threads = tuning.block_x * tuning.block_y;
  if (threads > 1024) return "the block would have over 1,024 threads";
  if (element_bytes != 4 && tuning.read_path != CudaSeparableTuning::kReadOnly) {
    return "only 4-byte elements have a choice of read_path";
  }
  if (tuning.tile == 0) {
    if (element_bytes == 8 || tuning.padding != 0) return "8-byte elements and padding need a tile";
    return threads > 512 ? "over 512 threads need a tile" : nullptr;
  }
  return threads * tuning.pixels > 8192 ? "the tile would exceed 8,192 pixels" : nullptr;
}

const char* check_cuda_wide_separable(const Configuration& configuration, int element_bytes) {
  const bool has_tile = unpack_configuration<CudaSeparableTuning>(configuration).tile != 0;
  return has_tile ? check_cuda_separable(configuration, element_bytes) : "wide windows need a tile";
}

}  // namespace

std::vector<TuningSpace> filter_tuning_spaces() {
  const std::vector<int> widths = {1, 2, 4, 8};
  const std::vector<TuningParameter> cuda_stencil = {
      {THOPS_FIELD(CudaSeparableTuning, block_x), {32, 64, 128, 256, 512, 1024}},
      {THOPS_FIELD(CudaSeparableTuning, block_y), {1, 2, 4, 8, 16, 32}},
      {THOPS_FIELD(CudaSeparableTuning, pixels), {1, 2, 4, 8, 16}},
      {THOPS_FIELD(CudaSeparableTuning, tile), {0, 1}},
      {THOPS_FIELD(CudaSeparableTuning, read_path), {0, 1, 2}, {CudaSeparableTuning::kTexture}},
      {THOPS_FIELD(CudaSeparableTuning, padding), {0, 1}}};
  return {
      {Tunable::CudaSeparable, "cuda", "separable", widths, cuda_stencil, check_cuda_separable},
      {Tunable::CudaWideSeparable, "cuda", "wide_separable", widths, cuda_stencil,
       check_cuda_wide_separable},
  };
}

}  // namespace thops
