#include "node/rpc/address.h"

#include "gtest/gtest.h"

namespace chord {
namespace {

TEST(Address, TakesOnlyHostAndPort) {
  EXPECT_EQ(Address::Parse("db-1.example:7400")->host, "db-1.example");
  EXPECT_EQ(Address::Parse("[::1]:65535")->host, "::1");
  EXPECT_EQ(Address::Parse("[::1]:65535")->port, 65535);
  for (const char* bad : {"", "7400", "host", "host:", ":7400", "host:0", "host:65536", "::1:7400",
                          "unix:/tmp/socket", "http://host:7400", "a b:7400"}) {
    EXPECT_FALSE(Address::Parse(bad).ok()) << bad;
  }
}

TEST(Address, KnowsLoopbackFromWildcard) {
  for (const char* loopback : {"127.0.0.1:1", "127.200.3.4:1", "[::1]:1"}) {
    EXPECT_TRUE(*Address::Parse(loopback)->IsLoopback()) << loopback;
    EXPECT_FALSE(Address::Parse(loopback)->IsWildcard()) << loopback;
  }
  for (const char* wildcard : {"0.0.0.0:1", "0:1", "[::]:1"}) {
    EXPECT_FALSE(*Address::Parse(wildcard)->IsLoopback()) << wildcard;
    EXPECT_TRUE(Address::Parse(wildcard)->IsWildcard()) << wildcard;
  }
}

}  // namespace
}  // namespace chord
