#pragma once

#include <functional>
#include <optional>
#include <string>

#include "absl/container/btree_set.h"
#include "absl/status/statusor.h"
#include "node/core/environment.h"
#include "node/core/identity.h"

namespace chord {

// A node without a ring. It applies to its seeds until one admits it, or waits to be told to found
// a ring. It never founds one by itself, or a wiped founder would start a second ring.
class Applicant {
 public:
  using InitDone = std::function<void(const absl::StatusOr<v1::RingSettings>&)>;

  // How the node came by its ring.
  struct Entry {
    v1::RingSettings ring;
    std::vector<Id> tokens;
    std::vector<peer::Introduction> peers;  // Empty for the founder.
    v1::Layout layout;
    InitDone founded;
  };

  Applicant(Surroundings& surroundings, const Identity& identity);

  void Init(const v1::InitRequest& request, InitDone done);
  void Receive(const peer::Packet& packet);
  std::optional<Entry> Advance();

  // Why the node isn't serving.
  const std::string& reason() const { return reason_; }

 private:
  struct Founding {
    Entry entry;
    bool force = false;
    absl::btree_set<std::string> unanswered;
    Time deadline;
  };

  void Send(const std::string& address, peer::Packet packet);
  void Apply();
  void OnAdmission(const peer::Packet& packet);
  void AdvanceFounding();
  void RefuseInit(const std::string& why);
  void Explain(const std::string& reason);

  Surroundings& surroundings_;
  const Identity& identity_;
  std::vector<std::string> seeds_;
  size_t next_seed_ = 0;
  Time next_try_;
  std::string reason_;
  absl::btree_set<std::string> explained_;
  std::optional<Founding> founding_;
  std::optional<Entry> entry_;
};

}  // namespace chord
