#include "core/layout/tuning.h"

#include "core/tuning/space.h"

namespace thops {
namespace {

const char* check_cpu_transpose(const Configuration& configuration, int element_bytes) {
  const auto tuning = unpack_configuration<CpuTransposeTuning>(configuration);
  if (tuning.streaming != 0 && tuning.staged_writes == 0) return "streaming needs staged_writes";
  const int block_bytes = tuning.read_bytes * tuning.write_bytes / element_bytes;
  return block_bytes > 256 << 10 ? "the block would exceed 256 KiB" : nullptr;
}

const char* check_cuda_transpose(const Configuration& configuration, int element_bytes) {
  const auto tuning = unpack_configuration<CudaTransposeTuning>(configuration);
  const int tile_bytes = tuning.tile_x * tuning.tile_y * element_bytes;
  const int threads = tile_bytes / 16 / tuning.work;
  if (tuning.tile_x * element_bytes < 128 || tuning.tile_y * element_bytes < 128) {
    return "a side of the tile would be under 128 bytes";
  }
  if (tile_bytes > 32 << 10) return "the tile would exceed 32 KiB";
  if (tuning.work * element_bytes < 4) return "a thread packs 4 rows of 1-byte elements";
  return threads < 64 || threads > 1024 ? "the block would not have 64 to 1,024 threads" : nullptr;
}

const char* check_cuda_permute(const Configuration& configuration, int element_bytes) {
  const bool is_widest = unpack_configuration<CudaPermuteTuning>(configuration).threads == 1024;
  return is_widest && element_bytes != 4 ? "only 4-byte elements fit 1,024 threads" : nullptr;
}

const char* check_cpu_permute(const Configuration& configuration, int element_bytes) {
  const auto tuning = unpack_configuration<CpuPermuteTuning>(configuration);
  const bool can_stream = element_bytes == 16 && tuning.prefetch < 2;
  return tuning.streaming != 0 && !can_stream ? "streaming needs 16 bytes and prefetch under 2"
                                              : nullptr;
}

}  // namespace

std::vector<TuningSpace> layout_tuning_spaces() {
  const std::vector<int> any_width = {1, 2, 4, 8, 16};
  const std::vector<TuningParameter> cpu_tiles = {
      {THOPS_FIELD(CpuTransposeTuning, read_bytes), {128, 256, 512, 1024, 2048}},
      {THOPS_FIELD(CpuTransposeTuning, write_bytes), {128, 256, 512, 1024, 2048}},
      {THOPS_FIELD(CpuTransposeTuning, staged_reads), {0, 1}},
      {THOPS_FIELD(CpuTransposeTuning, staged_writes), {0, 1}},
      {THOPS_FIELD(CpuTransposeTuning, streaming), {0, 1}}};
  const std::vector<TuningParameter> cpu_boxes = {
      {THOPS_FIELD(CpuPermuteTuning, box_kib), {8, 16, 32, 64, 128}},
      {THOPS_FIELD(CpuPermuteTuning, write_bias), {1, 4, 16}},
      {THOPS_FIELD(CpuPermuteTuning, prefetch), {0, 1, 2}},
      {THOPS_FIELD(CpuPermuteTuning, streaming), {0, 1}}};
  const std::vector<TuningParameter> cuda_tiles = {
      {THOPS_FIELD(CudaTransposeTuning, tile_x), {16, 32, 64, 128, 256}},
      {THOPS_FIELD(CudaTransposeTuning, tile_y), {16, 32, 64, 128, 256}},
      {THOPS_FIELD(CudaTransposeTuning, work), {2, 4, 8}},
      {THOPS_FIELD(CudaTransposeTuning, padding), {0, 1}},
      {THOPS_FIELD(CudaTransposeTuning, y_first), {0, 1}},
      {THOPS_FIELD(CudaTransposeTuning, diagonal), {0, 1}}};
  const std::vector<TuningParameter> cuda_boxes = {
      {THOPS_FIELD(CudaPermuteTuning, threads), {128, 256, 512, 1024}},
      {THOPS_FIELD(CudaPermuteTuning, write_bias), {1, 2, 4, 8}}};
  return {
      {Tunable::CpuTranspose, "cpu", "transpose", any_width, cpu_tiles, check_cpu_transpose},
      {Tunable::CpuUnalignedTranspose, "cpu", "unaligned_transpose", any_width, cpu_tiles,
       check_cpu_transpose},
      {Tunable::CpuPermute, "cpu", "permute", any_width, cpu_boxes, check_cpu_permute},
      {Tunable::CudaTranspose, "cuda", "transpose", any_width, cuda_tiles, check_cuda_transpose},
      {Tunable::CudaUnalignedTranspose,
       "cuda",
       "unaligned_transpose",
       {1, 2, 4, 8},
       cuda_tiles,
       check_cuda_transpose},
      {Tunable::CudaPermute, "cuda", "permute", any_width, cuda_boxes, check_cuda_permute},
  };
}

}  // namespace thops
