#pragma once

#include <csignal>

#include "node/ring/basics.h"

namespace chord {

// Turns Ctrl-C, SIGTERM and a hang-up into something to wait for, so that a program can clean up.
// Create it before any thread, since threads inherit which signals are blocked.
class Interrupts {
 public:
  Interrupts() {
    sigemptyset(&signals_);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals_, signal);
    if (struct sigaction hang_up{};
        sigaction(SIGHUP, nullptr, &hang_up) == 0 && hang_up.sa_handler == SIG_IGN) {
      sigdelset(&signals_, SIGHUP);  // Under nohup.
    }
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  }

  // Returns whether one has come, now or earlier, waiting up to `timeout` for it.
  bool Wait(Duration timeout) {
    const timespec wait{.tv_sec = timeout.count() / 1'000'000,
                        .tv_nsec = timeout.count() % 1'000'000 * 1000};
    return interrupted_ = interrupted_ || sigtimedwait(&signals_, nullptr, &wait) > 0;
  }

 private:
  sigset_t signals_{};
  bool interrupted_ = false;
};

}  // namespace chord
