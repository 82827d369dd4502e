#include "core/cache/memo.h"

#include <pthread.h>

namespace thops {
namespace {

std::mutex mutex;

[[maybe_unused]] const int kForkHandlers =
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });

}  // namespace

std::mutex& memo_mutex() {
  return mutex;
}

}  // namespace thops
