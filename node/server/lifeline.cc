#include "node/server/lifeline.h"

#include "chord/peer/stored.pb.h"
#include "fmt/core.h"
#include "node/core/member.h"
#include "node/storage/data_dir.h"
#include "spdlog/spdlog.h"

namespace chord {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFile = "LIFELINE";
constexpr std::string_view kDamaged = "damaged";
constexpr std::string_view kBeingSetAside = "damaged.new";
constexpr int kMostPeers = 16;

bool Exists(const fs::path& path) {
  std::error_code absent;
  return fs::exists(path, absent);
}

// Empty if it can't be read.
peer::Lifeline Read(const fs::path& dir) {
  peer::Lifeline lifeline;
  if (!lifeline.ParseFromString(File::ReadAll(dir / kFile).value_or(""))) lifeline.Clear();
  return lifeline;
}

// It may be repeated, so a crash never leaves half a store to be opened.
absl::Status MoveStoreAside(const fs::path& dir) {
  const absl::StatusOr<File> lock = ClaimDataDir(dir);
  if (!lock.ok()) return lock.status();
  try {
    fs::create_directory(dir / kBeingSetAside);
    CHORD_RETURN_IF_ERROR(File::SyncDirectory(dir));
    for (const fs::path part : {kFile, kTableDir, kJournalDir}) {
      if (Exists(dir / part)) fs::rename(dir / part, dir / kBeingSetAside / part);
    }
    CHORD_RETURN_IF_ERROR(File::SyncDirectory(dir / kBeingSetAside));
    fs::rename(dir / kBeingSetAside, dir / kDamaged);
  } catch (const fs::filesystem_error& error) {
    return absl::InternalError(fmt::format("its data can't be set aside ({})", error.what()));
  }
  return File::SyncDirectory(dir);
}

}  // namespace

Lifeline::Lifeline(const fs::path& data_dir)
    : writer_([path = data_dir / kFile](std::vector<std::string>& versions) {
        if (const absl::Status status = File::WriteAll(path, versions.back()); !status.ok())
          spdlog::warn(std::string(status.message()));
      }) {}

void Lifeline::Update(const Member& member) {
  const Directory& directory = member.router().directory();
  if (std::exchange(generation_, directory.generation()) == directory.generation()) return;
  peer::Lifeline lifeline;
  lifeline.set_node_id(directory.self().id());
  lifeline.set_address(directory.self().address());
  lifeline.set_zone(directory.self().zone());
  for (const auto& [id, node] : directory.nodes()) {
    if (lifeline.peers_size() == kMostPeers || member.router().state().replicas == 1) break;
    if (id != directory.self_id() && !HasLeft(*node)) lifeline.add_peers(node->address());
  }
  if (std::string bytes = lifeline.SerializeAsString(); bytes != written_)
    writer_.Push(written_ = std::move(bytes));
}

absl::Status SetAsideDamagedStore(const fs::path& data_dir, const std::string& address) {
  const peer::Lifeline lifeline = Read(data_dir);
  if (lifeline.peers().empty())
    return absl::FailedPreconditionError("it knows of no other replicas");
  // It could be a bad copy of the directory of a node that is well.
  if (lifeline.address() != address) return absl::FailedPreconditionError("it has a new address");
  if (Exists(data_dir / kDamaged)) {
    return absl::FailedPreconditionError(fmt::format(
        "{} is there from the last time, so the disk is suspect", (data_dir / kDamaged).string()));
  }
  return MoveStoreAside(data_dir);
}

absl::Status ResumeRebuild(const fs::path& data_dir, NodeOptions& node) {
  if (Exists(data_dir / kBeingSetAside)) CHORD_RETURN_IF_ERROR(MoveStoreAside(data_dir));
  if (!Exists(data_dir / kDamaged)) return absl::OkStatus();
  spdlog::warn("damaged data is kept in {}; delete that once `chord status` is healthy",
               (data_dir / kDamaged).string());
  if (Exists(data_dir / kFile)) return absl::OkStatus();
  const peer::Lifeline former = Read(data_dir / kDamaged);
  node.replaces = NodeId{former.node_id()};
  node.former_peers.assign(former.peers().begin(), former.peers().end());
  if (!node.zone) node.zone = former.zone();
  return absl::OkStatus();
}

}  // namespace chord
