#include "node/routing/directory.h"

#include "gtest/gtest.h"

namespace chord {
namespace {

DescriptorPtr NodeAt(uint64_t id, Id token, uint64_t version) {
  Descriptor node;
  node.set_id(id);
  node.set_version(version);
  node.add_tokens(token);
  return std::make_shared<const Descriptor>(std::move(node));
}

TEST(DirectoryScenario, GossipDoesNotBringBackTheOldTokensOfANodeThatWasPruned) {
  const DescriptorPtr before = NodeAt(2, 20, 1);
  const DescriptorPtr after = NodeAt(2, 200, 2);
  Directory directory(IdSpace(8), NodeAt(1, 10, 1));
  ASSERT_TRUE(directory.Learn(before));
  ASSERT_TRUE(directory.Learn(after));
  directory.Prune({}, 0);
  ASSERT_EQ(directory.Find(NodeId{2}), nullptr);

  EXPECT_FALSE(directory.Learn(before));
  EXPECT_TRUE(directory.Learn(after));
}

}  // namespace
}  // namespace chord
