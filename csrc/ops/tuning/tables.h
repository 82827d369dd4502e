#pragma once

#include <c10/core/Device.h>

#include <filesystem>

#include "core/tuning/database.h"
#include "thops/api.h"

// Which configuration each device runs. The files are read at the first call, and never written by
// one.
namespace thops::ops {

// After the first call for a device, a few loads and no lock. The table lives as long as the
// process. Exported only for its benchmark.
THOPS_API const TuningTable& tuning_table(c10::Device device);

// Makes this thread's operators use `table`, on any device.
class ForcedTuning {
 public:
  explicit ForcedTuning(const TuningTable& table);
  ~ForcedTuning();
  ForcedTuning(const ForcedTuning&) = delete;
  ForcedTuning& operator=(const ForcedTuning&) = delete;

 private:
  const TuningTable* previous_;
};

// $THOPS_TUNING_FILE, or tuning.txt in the cache folder; empty if neither can be had.
std::filesystem::path user_tuning_path();

// Puts the entries in the user's file and into effect, or throws and changes nothing. No entries
// make a trial run. Unless it `waits`, it returns false while another tuner holds the file.
bool save_tuning(const std::vector<TuningEntry>& entries, bool waits = true);

// Reads the user's file again.
void reload_tuning();

// One line per entry that the device uses, with its origin.
std::string describe_tuning(c10::Device device);

}  // namespace thops::ops
