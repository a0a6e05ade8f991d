#include <iostream>
#include <map>

#include "node/ring/limits.h"
#include "node/rpc/channel.h"
#include "node/rpc/flags.h"
#include "tools/cli/commands.h"

namespace chord {
namespace {

int ExitStatusOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return 0;
    case absl::StatusCode::kNotFound:
      return 1;
    case absl::StatusCode::kInvalidArgument:
      return kUsageExitStatus;
    case absl::StatusCode::kUnknown:
    case absl::StatusCode::kDeadlineExceeded:
      return 4;
    default:
      return 3;
  }
}

// Declares each command with its flags, and runs the one that was given.
class CommandLine {
 public:
  CommandLine() : app_("Talks to a ChordKV ring.", "chord") {
    app_.require_subcommand(1)->fallthrough();
    app_.footer(
        "Exit status: 0 done; 1 key not found, condition not met, or ring not healthy;\n"
        "2 bad usage or input; 3 unavailable or refused, and nothing was applied;\n"
        "4 the write's outcome is unknown.");
    AddAddresses(app_, "--node", global_.nodes, "Nodes to contact (default: 127.0.0.1:7400)")
        ->envname("CHORD_NODE");
    app_.add_flag("--json", global_.json, "Print JSON");
    timeout_ = AddDuration(app_, "--timeout", global_.timeout,
                           "How long to wait out elections and unreachable nodes (wait: 60s)");
    AddRingCommands();
    AddKeyCommands();
    AddRoutingCommands();
    AddBench();
  }

  int Run(int argc, char** argv) {
    if (const std::optional<int> done = ParseFlags(app_, argc, argv)) return *done;
    if (global_.nodes.empty()) global_.nodes = ClientOptions().nodes;
    absl::Status status = commands_.at(app_.get_subcommands().front())();
    // Not status 3, which would promise that nothing was applied.
    if (!std::cout.flush()) status.Update(absl::UnknownError("can't write to standard output"));
    if (!status.message().empty()) std::cerr << "chord: " << status.message() << '\n';
    return ExitStatusOf(status);
  }

 private:
  CLI::App& Add(const std::string& name, const std::string& help,
                std::function<absl::Status()> run) {
    CLI::App* command = app_.add_subcommand(name, help);
    commands_[command] = std::move(run);
    return *command;
  }

  template <typename Number>
  static CLI::Option* AddNumber(CLI::App& command, const std::string& name, Number& number,
                                uint64_t low, uint64_t high, const std::string& help) {
    return command.add_option(name, number, help)
        ->capture_default_str()
        ->transform(Decimal())
        ->check(CLI::Range(low, high));
  }

  void AddRingCommands() {
    CLI::App& local = Add("local", "Run a ring of real processes on this machine until Ctrl-C",
                          [this] { return RunLocalRing(local_); });
    AddNumber(local, "--nodes", local_.nodes, 1, 100, "How many");
    local.add_option("--dir", local_.dir, "Data and logs; the same folder brings its data back")
        ->capture_default_str();
    AddNumber(local, "--port", local_.port, 1, UINT16_MAX, "The first node's port");

    CLI::App& init = Add("init", "Found a ring on the contacted node, once", [this] {
      v1::InitRequest request;
      request.mutable_settings()->set_bits(bits_);
      request.mutable_settings()->set_replicas(replicas_);
      request.mutable_settings()->set_partitioner(partitioner_);
      request.set_force(force_);
      return Init(global_, request);
    });
    AddNumber(init, "--bits", bits_, 3, 64, "The ring has 2^bits ids");
    AddNumber(init, "--replicas", replicas_, 1, kMaxReplicas, "Copies of each key");
    init.add_option("--partitioner", partitioner_, "How keys are placed")
        ->capture_default_str()
        ->check(CLI::IsMember({"hash"}));
    init.add_flag("--force", force_, "Go ahead although a node in --join can't be reached");

    CLI::App& wait = Add("wait", "Wait until the ring is stable and fully replicated", [this] {
      if (timeout_->empty()) global_.timeout = std::chrono::seconds(60);
      return Wait(global_, wait_nodes_);
    });
    AddNumber(wait, "--nodes", wait_nodes_, 1, UINT32_MAX, "Until at least this many are up");

    Add("status", "Show the whole ring", [this] { return ShowStatus(global_); });
    Add("leave", "Have the contacted node hand over its data and exit", [this] {
      return Leave(global_, force_);
    }).add_flag("--force", force_, "Go ahead although fewer nodes than replicas would remain");
  }

  void AddKeyCommands() {
    CLI::App& put = Add("put", "Store a value", [this] { return Put(global_, put_); });
    put.add_option("KEY", put_.key)->transform(Verbatim())->required();
    put.add_option_function<std::string>(
           "VALUE", [this](const std::string& value) { put_.value = value; },
           "Standard input if left out")
        ->transform(Verbatim());
    CLI::Option* if_absent =
        put.add_flag("--if-absent", put_.if_absent, "Only if the key is missing");
    put.add_option("--if-revision", put_.if_revision, "Only if the key has this revision")
        ->transform(Decimal())
        ->excludes(if_absent);

    Add("get", "Print a value", [this] { return Get(global_, text_); })
        .add_option("KEY", text_)
        ->transform(Verbatim())
        ->required();
    Add("del", "Delete a key", [this] { return Delete(global_, text_); })
        .add_option("KEY", text_)
        ->transform(Verbatim())
        ->required();
    Add("import", "Store the keys of a JSON Lines file", [this] { return Import(global_, text_); })
        .add_option("FILE", text_, "- is standard input")
        ->transform(Verbatim())
        ->required();
    Add("export", "Print all keys as JSON Lines", [this] { return Export(global_); });
  }

  void AddRoutingCommands() {
    CLI::App& lookup = Add("lookup", "Find the owner of a key or id, and show the path", [this] {
      if (lookup_key_->empty() == !id_) return absl::InvalidArgumentError("give a KEY or --id");
      v1::LookupRequest request;
      id_ ? request.set_id(*id_) : request.set_key(text_);
      request.set_route(route_);
      return Lookup(global_, request);
    });
    lookup_key_ = lookup.add_option("KEY", text_)->transform(Verbatim());
    lookup.add_option("--id", id_, "An id on the ring, instead of a key")->transform(Decimal());
    AddRoute(lookup, route_);
    Add("fingers", "Show the contacted node's routing state",
        [this] { return ShowFingers(global_); });
  }

  void AddBench() {
    CLI::App& bench = Add("bench", "Measure writes and reads through the client library",
                          [this] { return Bench(global_, bench_, keep_); });
    AddNumber(bench, "--keys", bench_.keys, 1, UINT32_MAX, "How many keys to load");
    AddNumber(bench, "--value-size", bench_.value_bytes, 0, kMaxValueBytes, "In bytes");
    AddNumber(bench, "--clients", bench_.clients, 1, 10000, "Batches in flight");
    AddNumber(bench, "--batch", bench_.batch, 1, 100000, "Operations in a batch");
    AddDuration(bench, "--duration", bench_.duration, "Of the write phase, and of the read phase");
    bench.add_flag("--keep", keep_, "Leave the keys in the ring");
  }

  CLI::App app_;
  std::map<const CLI::App*, std::function<absl::Status()>> commands_;
  CLI::Option* timeout_ = nullptr;
  CLI::Option* lookup_key_ = nullptr;

  GlobalFlags global_;
  LocalFlags local_;
  PutFlags put_;
  BenchOptions bench_;
  std::string text_;  // The command's key or file.
  uint32_t bits_ = 64;
  uint32_t replicas_ = 3;
  std::string partitioner_ = "hash";
  size_t wait_nodes_ = 1;
  std::optional<uint64_t> id_;
  v1::Route route_ = v1::BEST;
  bool force_ = false;
  bool keep_ = false;
};

}  // namespace
}  // namespace chord

int main(int argc, char** argv) {
  std::ios::sync_with_stdio(false);
  chord::PrepareProcessForGrpc();
  const int status = chord::CommandLine().Run(argc, argv);
  std::cout.flush();
  // Without gRPC's teardown, which would take longer than most commands.
  std::_Exit(status);
}
