#include <iostream>
#include <map>

#include "absl/strings/numbers.h"
#include "node/ring/limits.h"
#include "node/rpc/channel.h"
#include "node/rpc/flags.h"
#include "tools/cli/bulk_commands.h"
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
    app_.add_option("--tls-dir", global_.tls_dir,
                    "Mutual TLS, with DIR/client from `chord certs DIR`")
        ->type_name("DIR")
        ->envname("CHORD_TLS_DIR");
    app_.add_flag("--json", global_.json, "Print JSON");
    timeout_ = AddDuration(app_, "--timeout", global_.timeout,
                           "How long to wait out elections and unreachable nodes (wait: 60s)");
    AddRingCommands();
    AddRepairCommands();
    AddKeyCommands();
    AddBulkCommands();
    AddPlacementCommands();
    AddPlan();
    AddRoutingCommands();
    AddBench();
    AddCerts();
    app_.footer(
        "To try it, run `chord local`, and in another terminal `chord put greeting hello`.\n\n" +
        app_.get_footer());
  }

  int Run(int argc, char** argv) {
    if (const std::optional<int> done = ParseFlags(app_, argc, argv)) return *done;
    if (global_.nodes.empty()) global_.nodes = ClientOptions().nodes;
    absl::Status status = RunCommand();
    // Not status 3, which would promise that nothing was applied.
    if (!std::cout.flush()) status.Update(absl::UnknownError("can't write to standard output"));
    if (!status.message().empty()) std::cerr << "chord: " << status.message() << '\n';
    return ExitStatusOf(status);
  }

 private:
  absl::Status RunCommand() {
    try {
      return commands_.at(app_.get_subcommands().front())();
    } catch (const absl::BadStatusOrAccess& failure) {
      return failure.status();
    }
  }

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
    CLI::App& local =
        Add("local", "Run a ring of real processes on this machine until Ctrl-C", [this] {
          if (global_.tls_dir.empty()) return RunLocalRing(local_);
          return absl::InvalidArgumentError(
              "a local ring has no TLS; drop --tls-dir and CHORD_TLS_DIR, or run chordd itself");
        });
    AddNumber(local, "--nodes", local_.nodes, 1, 100, "How many nodes");
    local.add_option("--dir", local_.dir, "Data and logs; the same folder brings its data back")
        ->capture_default_str();
    AddNumber(local, "--port", local_.port, 1, UINT16_MAX, "The first node's port");
    AddNumber(local, "--redis-port", local_.redis_port, 1, UINT16_MAX,
              "Also serve Redis clients, from this port on")
        ->default_str("");
    AddNumber(local, "--http-port", local_.http_port, 0, UINT16_MAX,
              "Serve the dashboard from this port on; 0 for none (default: --port + 1000)")
        ->default_str("");
    AddPartitioner(local, local_.partitioner);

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
    AddPartitioner(init, partitioner_);
    init.add_flag("--force", force_, "Go ahead although a node in --join can't be reached");

    CLI::App& wait = Add("wait", "Wait until the ring is stable and fully replicated", [this] {
      if (timeout_->empty()) global_.timeout = std::chrono::seconds(60);
      return Wait(global_, wait_nodes_);
    });
    AddNumber(wait, "--nodes", wait_nodes_, 1, UINT32_MAX, "Until at least this many are up");

    Add("status", "Show the whole ring, and what is wrong with it",
        [this] { return to_stop_ ? CanStop(global_, *to_stop_) : ShowStatus(global_); })
        .add_option("--can-stop", to_stop_,
                    "Only tell whether this node, by id or address, is safe to stop now")
        ->type_name("NODE");
    Add("leave", "Have the contacted node hand over its data and exit", [this] {
      return Leave(global_, force_);
    }).add_flag("--force", force_, "Go ahead although fewer nodes than replicas would remain");
  }

  void AddRepairCommands() {
    CLI::App& remove = Add("remove", "Retire a node that is down, for good",
                           [this] { return Remove(global_, node_id_, force_); });
    remove
        .add_option_function<std::string>(
            "NODE_ID", [this](const std::string& id) { node_id_ = ParseNodeId("NODE_ID", id); },
            "As `chord status` shows it")
        ->required();
    remove.add_flag("--force", force_, "Go ahead although fewer nodes than replicas would remain");

    CLI::App& recover =
        Add("recover", "Revive arcs that lost their majority for good; may lose writes",
            [this] { return Recover(global_, recover_); });
    CLI::Option* yes = recover.add_flag("--yes", recover_.yes, "Don't ask");
    recover.add_flag("--dry-run", recover_.dry_run, "Only show what may be lost")->excludes(yes);
  }

  CLI::App& AddOnKey(const std::string& name, const std::string& help,
                     std::function<absl::Status()> run) {
    CLI::App& command = Add(name, help, std::move(run));
    command.add_option("KEY", op_.key)->transform(Verbatim())->required();
    return command;
  }

  CLI::App& AddWrite(const std::string& name, const std::string& help, Op::Kind kind) {
    return AddOnKey(name, help, [this, kind] {
      op_.kind = kind;
      if (ttl_ != Duration())
        op_ = std::move(op_).ExpiringIn(std::chrono::milliseconds(Millis(ttl_)));
      return Write(global_, op_, !value_->empty());
    });
  }

  void AddConditions(CLI::App& command, bool if_absent) {
    const auto add = [&](CLI::Option* option, Op::Condition condition) {
      option->each([this, condition](const std::string&) { op_.condition = condition; });
      for (CLI::Option* other : command.get_options()) {
        if (other != option && other->get_name().starts_with("--if-")) option->excludes(other);
      }
    };
    if (if_absent)
      add(command.add_flag("--if-absent")
              ->description("Only if the key is missing")
              ->disable_flag_override(),
          Op::Condition::kAbsent);
    add(command.add_option("--if-revision", op_.revision, "Only if the key has this revision")
            ->transform(Decimal()),
        Op::Condition::kRevision);
    add(command.add_option("--if-value", op_.expected, "Only if the key has this value")
            ->transform(Verbatim()),
        Op::Condition::kValue);
  }

  CLI::Option* AddTtl(CLI::App& command, const std::string& name, const std::string& help) {
    return AddDuration(command, name, ttl_, help, kMaxTtl)->default_str("");
  }

  void AddKeyCommands() {
    CLI::App& put = AddWrite("put", "Store a value", Op::Kind::kPut);
    value_ =
        put.add_option("VALUE", op_.value, "Standard input if left out")->transform(Verbatim());
    CLI::Option* ttl = AddTtl(put, "--ttl", "Delete the key after this long");
    put.add_flag_callback(
           "--keep-ttl", [this] { op_.expiry = Op::Expiry::kKeep; }, "Keep the key's deadline")
        ->excludes(ttl);
    AddConditions(put, true);

    AddOnKey("get", "Print a value", [this] {
      return Get(global_, op_);
    }).add_flag("--stale", op_.stale, "From any replica, even without a majority; may be old");
    AddConditions(AddWrite("del", "Delete a key", Op::Kind::kDelete), false);

    CLI::App& incr = AddWrite("incr", "Add to an integer, and print the sum", Op::Kind::kIncrement);
    incr.add_option_function<std::string>(
        "BY",
        [this](const std::string& text) {
          if (!absl::SimpleAtoi(text, &op_.by))
            throw CLI::ValidationError("BY",
                                       "needs a whole number that fits 64 bits with its sign");
        },
        "May be negative (default: 1)");
    AddTtl(incr, "--ttl", "If this creates the key, delete it after this long");

    CLI::App& expire = AddWrite("expire", "Give a key a new time-to-live", Op::Kind::kExpire);
    AddTtl(expire, "TTL", "Delete the key after this long")->required();
    AddConditions(expire, false);
    AddConditions(AddWrite("persist", "Remove a key's deadline", Op::Kind::kExpire), false);

    CLI::App& watch = AddOnKey("watch", "Print a key's state, and then each change",
                               [this] { return Watch(global_, op_.key, most_states_); });
    AddNumber(watch, "--count", most_states_, 1, UINT64_MAX, "Exit after this many lines")
        ->default_str("");
  }

  void AddBulkCommands() {
    CLI::App& scan = Add("scan", "Print keys, one a line", [this] { return Scan(global_, scan_); });
    scan.add_option("--prefix", scan_.prefix, "Only keys that start with this")
        ->transform(Verbatim());
    scan.add_option("--from", scan_.from, "Only keys from this one on")->transform(Verbatim());
    scan.add_option("--to", scan_.to, "Only keys below this one")->transform(Verbatim());
    const auto on_file = [this](CLI::App& command, const std::string& help) -> CLI::App& {
      command.add_option("FILE", text_, help)->transform(Verbatim())->required();
      return command;
    };
    on_file(Add("import", "Store the keys of a JSON Lines file, or the strings of a live Redis",
                [this] { return Import(global_, text_, password_file_); }),
            "- is standard input; or redis://[USER@]HOST[:PORT][/DB]")
        .add_option("--password-file", password_file_, "For Redis (default: $REDISCLI_AUTH)");
    on_file(Add("backup", "Write all keys to one checksummed file, while the ring runs",
                [this] { return Backup(global_, text_); }),
            "Replaced only by a whole backup");
    on_file(
        Add("verify", "Check a backup, without a ring", [this] { return Verify(global_, text_); }),
        "- is standard input");
    on_file(Add("restore", "Check a backup, and store those of its keys that the ring lacks",
                [this] { return Restore(global_, text_, force_); }),
            "Made by `chord backup`")
        .add_flag("--overwrite", force_, "Also replace the keys that the ring has");
    Add("export", "Print all keys as JSON Lines", [this] { return Export(global_); });
  }

  static NodeId ParseNodeId(const std::string& name, const std::string& text) {
    uint64_t id = 0;
    if (!absl::SimpleHexAtoi(text, &id) || id == 0)
      throw CLI::ValidationError(name, "needs a node's id, as `chord status` shows it");
    return NodeId{id};
  }

  void AddPlacementCommands() {
    const auto change = [this] { return Change(global_, change_); };
    Add("shards", "Show the arcs, buckets or ranges, and their nodes",
        [this] { return ShowShards(global_); });

    CLI::App& move = Add("move", "Pin a bucket or range to a node", change);
    move.add_option_function<uint32_t>(
            "SHARD", [this](uint32_t shard) { change_.mutable_move()->set_shard(shard); },
            "Its number in `chord shards`")
        ->transform(Decimal())
        ->required();
    move.add_option_function<std::string>(
            "NODE_ID",
            [this](const std::string& id) {
              change_.mutable_move()->set_node_id(id == "auto" ? 0
                                                               : Raw(ParseNodeId("NODE_ID", id)));
            },
            "Or `auto`, to unpin it")
        ->required();

    Add("weight", "Change the contacted node's share", change)
        .add_option_function<double>("WEIGHT",
                                     [this](double weight) { change_.set_weight(weight); })
        ->required();

    CLI::App& handover =
        Add("handover", "Show, pause or limit the copying of data to new replicas", [this] {
          return change_.change_case() == v1::ChangeRequest::CHANGE_NOT_SET
                     ? ShowHandover(global_)
                     : Change(global_, change_);
        });
    CLI::Option* action =
        handover
            .add_option_function<std::string>(
                "ACTION",
                [this](const std::string& word) { change_.set_handover_paused(word == "pause"); })
            ->check(CLI::IsMember({"pause", "resume"}));
    handover
        .add_option_function<uint64_t>(
            "--rate", [this](uint64_t rate) { change_.set_handover_bytes_per_second(rate); },
            "What each node may send in a second, such as 20MiB; 0 for no limit")
        ->transform(CLI::AsSizeValue(true).description(""))
        ->type_name("SIZE")
        ->excludes(action);
  }

  void AddPlan() {
    constexpr size_t kMostNodes = 1000;
    CLI::App& plan = Add("plan", "Compare sharding schemes, or preview a change to the ring",
                         [this] { return Plan(global_, plan_); });
    CLI::Option* file =
        plan.add_option("FILE", plan_.key_file, "Keys, one a line; - is standard input")
            ->transform(Verbatim());
    const auto list = [&](const std::string& name, std::vector<double>& weights,
                          const std::string& help) {
      return plan.add_option(name, weights, help)
          ->delimiter(',')
          ->allow_extra_args(false)
          ->type_name("W,W,...");
    };
    CLI::Option* nodes =
        AddNumber(plan, "--nodes", plan_.nodes, 1, kMostNodes, "Before the change");
    CLI::Option* to = plan.add_option("--to", plan_.to_nodes, "Nodes after it (default: one more)")
                          ->transform(Decimal())
                          ->check(CLI::Range(size_t{1}, kMostNodes));
    const std::vector<CLI::Option*> offline = {
        file,
        nodes,
        to,
        AddNumber(plan, "--keys", plan_.keys, 1, 100'000'000, "Or generate this many")
            ->excludes(file),
        list("--weights", plan_.weights, "Instead of --nodes")->excludes(nodes),
        list("--to-weights", plan_.to_weights, "Instead of --to; 0 is a node that leaves")
            ->excludes(to),
        AddNumber(plan, "--replicas", plan_.replicas, 1, kMaxReplicas, "Copies of each key"),
        AddNumber(plan, "--buckets", plan_.buckets, 2, 1 << 20, "For that scheme")};
    AddNumber(plan, "--vnodes", plan_.vnodes, 1, kMaxTokensPerNode,
              "Tokens for each unit of weight");
    CLI::Option* join = plan.add_flag("--join", plan_.join, "Preview a new node in the live ring");
    plan.add_option("--weight", plan_.weight, "Of that node")->needs(join);
    plan.add_option("--zone", plan_.zone, "Of that node")
        ->needs(join)
        ->check([](const std::string& zone) { return std::string(CheckZone(zone).message()); });
    CLI::Option* leave =
        plan.add_option_function<std::string>(
                "--leave",
                [this](const std::string& id) { plan_.leaver = ParseNodeId("--leave", id); },
                "Preview this node leaving the live ring")
            ->type_name("NODE_ID")
            ->excludes(join);
    for (CLI::Option* option : offline) option->excludes(join, leave);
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

  void AddCerts() {
    CLI::App& certs = Add("certs", "Make a CA and certificates for --tls-dir, or issue more",
                          [this] { return IssueCertificates(global_, certs_); });
    certs.add_option("DIR", certs_.dir, "Gets ca/, node/ and client/, and a folder for each NAME")
        ->required();
    const auto list = [&](const std::string& name, std::vector<std::string>& words,
                          const std::string& help) {
      return certs.add_option(name, words, help)->delimiter(',')->allow_extra_args(false);
    };
    CLI::Option* hosts =
        list("--hosts", certs_.hosts, "Names and IP addresses of nodes; added to any from before")
            ->type_name("A,B,...");
    certs.add_option("--name", certs_.name, "The folder for those nodes' certificate")
        ->type_name("NAME")
        ->capture_default_str()
        ->needs(hosts);
    list("--admin", certs_.admins, "For a client that may use admin actions")->type_name("NAME");
    list("--app", certs_.apps, "For an application, which may not")->type_name("NAME");
    certs.add_flag("--renew", certs_.renew, "Renew every certificate in DIR but the CA's");
    AddNumber(certs, "--days", certs_.days, 1, 36500, "How long they are valid");
  }

  CLI::App app_;
  std::map<const CLI::App*, std::function<absl::Status()>> commands_;
  CLI::Option* timeout_ = nullptr;
  CLI::Option* value_ = nullptr;
  CLI::Option* lookup_key_ = nullptr;

  GlobalFlags global_;
  LocalFlags local_;
  Op op_{.by = 1};
  Duration ttl_{};
  ScanOptions scan_;
  uint64_t most_states_ = UINT64_MAX;
  v1::ChangeRequest change_;
  PlanFlags plan_;
  RecoverFlags recover_;
  NodeId node_id_ = NodeId::kNone;
  std::optional<std::string> to_stop_;
  BenchOptions bench_;
  CertsFlags certs_;
  std::string text_;  // The command's key or file.
  std::string password_file_;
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
