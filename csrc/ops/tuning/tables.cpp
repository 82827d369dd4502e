#include "ops/tuning/tables.h"

#include <c10/util/Exception.h>
#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <deque>
#include <limits>
#include <mutex>

#include "builtin_tuning.h"
#include "core/cache/files.h"
#include "ops/tuning/device_name.h"

namespace thops::ops {
namespace {

constexpr size_t kMaxFileBytes = 4 << 20;
constexpr size_t kMaxWarnings = 10;  // in case the file is not a tuning file at all

// The CPU's, then one per GPU. Null until the device's first call.
std::atomic<const TuningTable*> current_tables[2 + std::numeric_limits<c10::DeviceIndex>::max()];

thread_local const TuningTable* forced_table = nullptr;

struct Sources {
  std::mutex mutex;
  const TuningDatabase builtin{kBuiltinTuning};
  std::optional<TuningDatabase> user;
  std::deque<TuningTable> tables;  // replaced ones too: a call on another thread may be using them
};

Sources& sources() {
  static auto* const all = new Sources;  // calls may outlive static destructors
  return *all;
}

// A forked child must not find the lock held by a thread that it does not have.
[[maybe_unused]] const int kForkHandlers =
    pthread_atfork([] { sources().mutex.lock(); }, [] { sources().mutex.unlock(); },
                   [] { sources().mutex.unlock(); });

std::vector<std::string> load_user_file(std::optional<TuningDatabase>& database) {
  const std::filesystem::path path = user_tuning_path();
  try {
    database.emplace(read_text(path, kMaxFileBytes));
  } catch (const std::runtime_error& error) {
    database.emplace();
    return {c10::str("thops: ", error.what(), ". The built-in tuning is used")};
  }
  std::vector<std::string> warnings;
  for (const std::string& complaint : database->complaints()) {
    if (warnings.size() == kMaxWarnings) {
      warnings.push_back(c10::str("thops: ", path.string(), " has ",
                                  database->complaints().size() - kMaxWarnings, " more bad lines"));
      break;
    }
    warnings.push_back(c10::str("thops: ", path.string(), ", ", complaint, ". The ",
                                database->is_foreign() ? "file" : "line", " is ignored"));
  }
  return warnings;
}

struct Choice {
  TuningKey key;
  Configuration configuration;
  std::string origin;
};

std::vector<Choice> choose_entries(c10::Device device) {
  const std::string name = tuning_name(device);
  std::vector<std::string> warnings;
  std::vector<Choice> choices;
  {
    Sources& all = sources();
    const std::lock_guard lock(all.mutex);
    if (!all.user) warnings = load_user_file(all.user);
    for (const TuningSpace& space : tuning_spaces()) {
      if (space.backend != (device.is_cpu() ? "cpu" : "cuda")) continue;
      for (const TuningKey key : space.keys()) {
        if (const TuningEntry* own = all.user->find(key, name)) {
          choices.push_back({key, own->configuration, c10::str("tuning file, line ", own->line)});
        } else if (const TuningEntry* builtin = all.builtin.find(key, name)) {
          choices.push_back({key, builtin->configuration, "built in for " + builtin->device});
        } else {  // a kernel that is being written, and has not been measured yet
          choices.push_back({key, space.valid_points(key.element_bytes).at(0), "untuned"});
        }
      }
    }
  }
  // Outside the lock: a warning handler may call operators.
  for (const std::string& warning : warnings) TORCH_WARN(warning);
  return choices;
}

}  // namespace

const TuningTable& tuning_table(c10::Device device) {
  if (forced_table != nullptr) return *forced_table;
  auto& current = current_tables[device.is_cpu() ? 0 : 1 + device.index()];
  if (const TuningTable* table = current.load(std::memory_order_acquire)) return *table;

  const std::vector<Choice> choices = choose_entries(device);
  const std::lock_guard lock(sources().mutex);
  TuningTable& table = sources().tables.emplace_back();
  for (const Choice& choice : choices) table[choice.key] = choice.configuration;
  // A reload in between has made these choices stale: they serve this call only.
  if (sources().user) current.store(&table, std::memory_order_release);
  return table;
}

ForcedTuning::ForcedTuning(const TuningTable& table) : previous_(forced_table) {
  forced_table = &table;
}

ForcedTuning::~ForcedTuning() {
  forced_table = previous_;
}

std::filesystem::path user_tuning_path() {
  const char* named = std::getenv("THOPS_TUNING_FILE");
  if (named != nullptr && named[0] != '\0') return named;
  const std::filesystem::path folder = cache_folder();
  return folder.empty() ? folder : folder / "tuning.txt";
}

bool save_tuning(const std::vector<TuningEntry>& entries, bool waits) {
  const std::filesystem::path path = user_tuning_path();
  TORCH_CHECK(!path.empty(),
              "thops::tune(): there is no home folder to save in. Set THOPS_TUNING_FILE");
  const auto updated_text = [&] {
    const TuningDatabase database(read_text(path, kMaxFileBytes));
    if (database.is_foreign()) {
      throw std::runtime_error(
          c10::str(path.string(), ", ", database.complaints()[0],
                   ". Upgrade thops, or name another file in THOPS_TUNING_FILE"));
    }
    return database.updated_with(entries);
  };
  try {
    updated_text();  // refuses a folder or a device before a lock file appears beside it
    if (!replace_text(path, waits, updated_text)) return false;
  } catch (const std::runtime_error& error) {
    TORCH_CHECK(false, "thops::tune(): nothing was saved: ", error.what());
  }
  // Its bad lines have had their warnings, if the file was in use.
  const std::lock_guard lock(sources().mutex);
  if (sources().user) load_user_file(sources().user);
  for (auto& current : current_tables) current.store(nullptr, std::memory_order_release);
  return true;
}

void reload_tuning() {
  const std::lock_guard lock(sources().mutex);
  sources().user.reset();
  for (auto& current : current_tables) current.store(nullptr, std::memory_order_release);
}

std::string describe_tuning(c10::Device device) {
  std::string text;
  for (const auto& [key, configuration, origin] : choose_entries(device)) {
    text += c10::str("  ", describe(key), ": ", space_of(key.kernel).describe(configuration), " (",
                     origin, ")\n");
  }
  return text;
}

}  // namespace thops::ops
