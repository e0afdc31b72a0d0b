#include "base/background_thread.h"

#include <pthread.h>

#include <csignal>
#include <thread>

namespace unstall {

void start_background_thread(const char* name, std::function<void()> body) {
  struct BlockedSignals {
    sigset_t before{};
    BlockedSignals() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } const blocked;
  std::thread([name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    try {
      body();
    } catch (const std::exception&) {
      return;
    }
  }).detach();
}

}  // namespace unstall
