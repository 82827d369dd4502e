#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/tuning/space.h"

// The text of a tuning file, which docs/tuning.md specifies.
namespace thops {

inline constexpr int kTuningFormat = 1;

struct TuningEntry {
  TuningKey key;
  std::string device;  // "cuda/nvidia/sm_90/h100-80gb-hbm3", or the first parts of such a name
  Configuration configuration;
  int line = 0;
};

class TuningDatabase {
 public:
  // Never fails: what it cannot use becomes a complaint.
  explicit TuningDatabase(std::string_view text = {});

  const std::vector<TuningEntry>& entries() const { return entries_; }

  // As "line 3: what is wrong".
  const std::vector<std::string>& complaints() const { return complaints_; }

  // Whether the text declares a format other than this release's. It then has no entries.
  bool is_foreign() const { return is_foreign_; }

  // The entry for the device, or else its architecture, its vendor or its backend. Of several, the
  // last counts.
  const TuningEntry* find(TuningKey key, std::string_view device) const;

  // The text with these entries in place of their predecessors. Every other line stays.
  std::string updated_with(const std::vector<TuningEntry>& entries) const;

 private:
  std::vector<std::string> lines_;
  std::vector<TuningEntry> entries_;
  std::vector<std::string> complaints_;
  bool has_header_ = false;
  bool is_foreign_ = false;
};

// A product's name as a part of a device name: "H100 80GB HBM3" gives "h100-80gb-hbm3".
std::string device_name_part(std::string_view name);

}  // namespace thops
