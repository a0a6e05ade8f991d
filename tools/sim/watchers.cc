#include "tools/sim/watchers.h"

namespace chord::sim {

using std::chrono::milliseconds;
using std::chrono::seconds;

void Watchers::Start() {
  running_ = true;
  for (size_t key = 0; key < 2; ++key) {
    Poll(watchers_.emplace_back(
        Watcher{.watch = KeyWatch(cluster_.partitioner.PositionOf(Workload::Key(key))),
                .longest_pause = milliseconds(cluster_.random.Chance(0.7) ? 20 : 2000)}));
  }
}

void Watchers::Poll(Watcher& watcher) {
  const Duration pause = cluster_.random.Between(Duration(1), watcher.longest_pause);
  cluster_.scheduler.After(pause, [this, &watcher] {
    if (!running_) return;
    Machine* machine = calls_.AnyServing();
    if (machine == nullptr) return Poll(watcher);
    calls_.Submit(*machine, watcher.watch.Next({}), 4 * options_.timeout,
                  [this, &watcher](const Result& result) {
                    Poll(watcher);
                    if (!result.page) return;
                    for (const Record& change : watcher.watch.Accept(*result.page)) {
                      ++cluster_.counters["watched change"];
                      if (watcher.last && change.revision() <= watcher.last.revision()) {
                        cluster_.Fail("a watch went back");
                      }
                      // This holds it to the same durability as a value that a read gives.
                      if (change.live() && cluster_.on_acknowledged) {
                        cluster_.on_acknowledged(change.position(), change.stamp());
                      }
                      watcher.last = change;
                    }
                  });
  });
}

void Watchers::Check() {
  for (Watcher& watcher : watchers_) {
    const auto up_to_date = [&] {
      const Result now = calls_.Run({.subject = watcher.watch.Next({}).subject}, seconds(10));
      return watcher.last &&
             now.revision() == (watcher.last.live() ? watcher.last.revision() : Stamp());
    };
    for (int tries = 0; !up_to_date(); ++tries) {
      if (tries == 40) return cluster_.Fail("a watch missed its key's last change");
      cluster_.scheduler.RunFor(milliseconds(250));
    }
  }
  running_ = false;
}

}  // namespace chord::sim
