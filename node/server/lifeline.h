// Rebuilding a node whose data is damaged. Its store is set aside, never deleted, and it joins as a
// new node in the old one's place. What that takes is kept in a small file apart from the store.
#pragma once

#include <filesystem>
#include <string>

#include "node/core/environment.h"
#include "node/storage/worker.h"

namespace chord {

class Member;

// Keeps that file up to date.
class Lifeline {
 public:
  explicit Lifeline(const std::filesystem::path& data_dir);

  // On the loop.
  void Update(const Member& member);

 private:
  uint64_t generation_ = 0;
  std::string written_;
  Worker<std::string> writer_;
};

// For a closed store. If this fails, with the reason, the node can't be rebuilt by itself.
absl::Status SetAsideDamagedStore(const std::filesystem::path& data_dir,
                                  const std::string& address);

// Before the store is opened: if a rebuild is under way, tells the node whom it replaces.
absl::Status ResumeRebuild(const std::filesystem::path& data_dir, NodeOptions& node);

}  // namespace chord
