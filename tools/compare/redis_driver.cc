#include <asio.hpp>
#include <deque>

#include "absl/algorithm/container.h"
#include "absl/strings/escaping.h"
#include "fmt/core.h"
#include "node/ring/partitioner.h"
#include "node/rpc/address.h"
#include "tools/compare/drivers.h"

namespace chord {
namespace {

using asio::ip::tcp;

// The load shares its cores with the store, so it must be cheap. Every reply is known beforehand
// but for some counts of one digit, so it is compared and not parsed.
class RedisDriver final : public Driver {
 public:
  RedisDriver(const std::map<uint32_t, std::string>& masters, bool await_replica, size_t clients,
              const Dataset& data)
      : data_(data),
        await_replica_(await_replica),
        key_size_(fmt::format("${}\r\n", data.key_bytes())),
        value_size_(fmt::format("${}\r\n", data.Value(0).size())) {
    std::vector<std::string> addresses;
    for (const auto& [slot, address] : masters) {
      if (!absl::c_linear_search(addresses, address)) addresses.push_back(address);
      std::fill(group_of_slot_.begin() + slot, group_of_slot_.end(),
                absl::c_find(addresses, address) - addresses.begin());
    }
    groups_ = addresses.size();
    for (size_t i = 0; i < clients * groups_; ++i) {
      const Address address = *Address::Parse(addresses[i % groups_]);
      tcp::socket& socket = connections_.emplace_back(Connection{tcp::socket(io_)}).socket;
      asio::connect(socket, tcp::resolver(io_).resolve(address.host, std::to_string(address.port)));
      socket.set_option(tcp::no_delay(true));
    }
  }

  size_t groups() const override { return groups_; }
  size_t GroupOf(uint32_t key) const override {
    return groups_ == 1 ? 0 : group_of_slot_[RedisSlotOf(data_.Key(key))];
  }
  void RunUntil(std::latch& /*running*/) override { io_.run(); }

  void Send(size_t client, const std::vector<Access>& batch, Done done) override {
    Connection& connection = connections_[client * groups_ + GroupOf(batch[0].key)];
    connection.commands.clear();
    connection.expected.clear();
    connection.counts.clear();
    for (const Access& access : batch) {
      if (access.kind == Access::Kind::kScan)
        return done(absl::UnimplementedError("Redis has no range scan"));
      Add(access, connection);
    }
    // WAITAOF alone stalls a lone client for up to a second.
    if (await_replica_) {
      connection.commands.append("WAIT 1 0\r\nWAITAOF 1 1 0\r\n");
      ExpectCount(connection);
      connection.expected.append("*2\r\n:1\r\n");
      ExpectCount(connection);
    }
    connection.done = std::move(done);
    connection.replies.resize(connection.expected.size());
    asio::async_write(connection.socket, asio::buffer(connection.commands),
                      [](std::error_code, size_t) {});
    Read(connection, 0);
  }

 private:
  struct Connection {
    tcp::socket socket;
    std::string commands;
    std::string expected;
    std::vector<size_t> counts;  // Where any digit will do.
    std::string replies;
    Done done;
  };

  static void ExpectCount(Connection& connection) {
    connection.counts.push_back(connection.expected.size() + 1);
    connection.expected.append(":0\r\n");
  }

  void Add(const Access& access, Connection& connection) const {
    const auto command = [&](std::string_view head) {
      data_.AppendKey(access.key, connection.commands.append(head).append(key_size_));
      connection.commands.append("\r\n");
    };
    const auto add_value = [&](std::string& to) {
      to.append(value_size_).append(data_.Value(access.key)).append("\r\n");
    };
    if (access.kind == Access::Kind::kRead) {
      command("*2\r\n$3\r\nGET\r\n");
      return add_value(connection.expected);
    }
    if (access.kind == Access::Kind::kDelete) {
      command("*2\r\n$3\r\nDEL\r\n");
      return ExpectCount(connection);
    }
    const bool expiring = access.kind == Access::Kind::kWriteExpiring;
    command(expiring ? "*5\r\n$3\r\nSET\r\n" : "*3\r\n$3\r\nSET\r\n");
    add_value(connection.commands);
    static_assert(Access::kTtlMs == 1000);
    if (expiring) connection.commands.append("$2\r\nPX\r\n$4\r\n1000\r\n");
    connection.expected.append("+OK\r\n");
  }

  static void Read(Connection& connection, size_t from) {
    connection.socket.async_read_some(
        asio::buffer(connection.replies) + from,
        [&connection, from](std::error_code error, size_t size) {
          if (error)
            return std::exchange(connection.done, nullptr)(absl::UnavailableError(error.message()));
          for (const size_t at : connection.counts) connection.replies[at] = '0';
          const std::string_view got = std::string_view(connection.replies).substr(from, size);
          if (const std::string_view wanted =
                  std::string_view(connection.expected).substr(from, size);
              got != wanted) {
            const size_t at =
                std::mismatch(got.begin(), got.end(), wanted.begin()).first - got.begin();
            return std::exchange(connection.done, nullptr)(absl::DataLossError(
                "unexpected reply: " + absl::CEscape(std::string(got.substr(at, 100)))));
          }
          if (from + size < connection.replies.size()) return Read(connection, from + size);
          std::exchange(connection.done, nullptr)(absl::OkStatus());
        });
  }

  const Dataset& data_;
  const bool await_replica_;
  const std::string key_size_;
  const std::string value_size_;
  std::vector<size_t> group_of_slot_ = std::vector<size_t>(kRedisSlots);
  size_t groups_ = 0;
  asio::io_context io_{1};
  std::deque<Connection> connections_;  // Of each client, to each master.
};

}  // namespace

std::unique_ptr<Driver> NewRedisDriver(const std::map<uint32_t, std::string>& masters,
                                       bool await_replica, size_t clients, const Dataset& data) {
  return std::make_unique<RedisDriver>(masters, await_replica, clients, data);
}

}  // namespace chord
