#include "core/tuning/space.h"

#include <algorithm>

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

std::span<const TuningSpace> tuning_spaces() {
  static const std::vector<int> any_width = {1, 2, 4, 8, 16};
  static const std::vector<TuningParameter> cpu_tiles = {
      {"read_bytes", {128, 256, 512, 1024, 2048}},
      {"write_bytes", {128, 256, 512, 1024, 2048}},
      {"staged_reads", {0, 1}},
      {"staged_writes", {0, 1}},
      {"streaming", {0, 1}}};
  static const std::vector<TuningParameter> cpu_boxes = {{"box_kib", {8, 16, 32, 64, 128}},
                                                         {"write_bias", {1, 4, 16}},
                                                         {"prefetch", {0, 1, 2}},
                                                         {"streaming", {0, 1}}};
  static const std::vector<TuningParameter> cuda_tiles = {{"tile_x", {16, 32, 64, 128, 256}},
                                                          {"tile_y", {16, 32, 64, 128, 256}},
                                                          {"work", {2, 4, 8}},
                                                          {"padding", {0, 1}},
                                                          {"y_first", {0, 1}},
                                                          {"diagonal", {0, 1}}};
  static const std::vector<TuningParameter> cuda_boxes = {{"threads", {128, 256, 512, 1024}},
                                                          {"write_bias", {1, 2, 4, 8}}};
  static const std::vector<TuningParameter> cuda_stencil = {
      {"block_x", {32, 64, 128, 256, 512, 1024}},
      {"block_y", {1, 2, 4, 8, 16, 32}},
      {"pixels", {1, 2, 4, 8, 16}},
      {"tile", {0, 1}},
      {"read_path", {0, 1, 2}, {CudaSeparableTuning::kTexture}},
      {"padding", {0, 1}}};
  static const TuningSpace spaces[kTunables] = {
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
      {Tunable::CudaSeparable,
       "cuda",
       "separable",
       {1, 2, 4, 8},
       cuda_stencil,
       check_cuda_separable},
      {Tunable::CudaWideSeparable,
       "cuda",
       "wide_separable",
       {1, 2, 4, 8},
       cuda_stencil,
       check_cuda_wide_separable},
  };
  return spaces;
}

std::vector<TuningKey> TuningSpace::keys() const {
  std::vector<TuningKey> all;
  for (const int bytes : element_bytes) {
    for (int size = 0; size < kSizeClasses; ++size) {
      all.push_back({kernel, bytes, static_cast<SizeClass>(size)});
    }
  }
  return all;
}

std::vector<Configuration> TuningSpace::valid_points(int bytes) const {
  std::vector<Configuration> points(1);
  for (size_t i = 0; i < parameters.size(); ++i) {
    std::vector<Configuration> extended;
    for (Configuration point : points) {
      for (const int value : parameters[i].values) {
        if (std::ranges::count(parameters[i].retired, value) != 0) continue;
        point[i] = value;
        extended.push_back(point);
      }
    }
    points = std::move(extended);
  }
  std::erase_if(points, [&](const auto& point) { return objection(point, bytes) != nullptr; });
  return points;
}

std::string TuningSpace::describe(const Configuration& configuration) const {
  std::string text;
  for (size_t i = 0; i < parameters.size(); ++i) {
    text.append(i == 0 ? "" : " ").append(parameters[i].name).append("=");
    text.append(std::to_string(configuration[i]));
  }
  return text;
}

std::string describe(TuningKey key) {
  return std::string(space_of(key.kernel).name)
      .append(" ")
      .append(std::to_string(key.element_bytes))
      .append(" ")
      .append(kSizeClassNames[static_cast<int>(key.size)]);
}

}  // namespace thops
