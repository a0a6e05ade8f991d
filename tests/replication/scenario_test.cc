// Schedules that random runs rarely reach, step by step.
#include "gtest/gtest.h"
#include "tests/replication/script.h"

namespace chord {
namespace {

TEST(ReplicationScenario, ARefusalsViewCantMakeASecondLeaderInOneTerm) {
  Script ring("abcde");
  // b and c campaign in one term. e promises b; a and d promise c, which wins.
  ring.Delay("bd");
  ring.filter = [](char from, char to, const auto&) {
    return (from == 'b') != (to == 'b') && from != 'e' && to != 'e';
  };
  ring.Campaign("bc");
  ASSERT_TRUE(ring.Leads('c'));
  ring.Want('c', "bce");
  ASSERT_EQ(ring.Voters('d'), "bce");

  // Now d's refusal reaches b, with a view in which b's two promises would be a quorum.
  ring.filter = nullptr;
  ring.Connect("bd");
  ring.Release();
  EXPECT_FALSE(ring.Leads('b'));
}

TEST(ReplicationScenario, AHalfWrittenViewLosesToALaterElection) {
  Script ring("abcd");
  ring.Connect("a");
  ring.Want('a', "abc");
  ASSERT_EQ(ring.Voters('a'), "abc");

  ring.Connect("bcd");
  ASSERT_TRUE(ring.Elect('b'));
  ring.Connect("b");
  ring.Want('b', "bcd");
  ASSERT_EQ(ring.Voters('b'), "bcd");

  // a and c are a quorum of a's view, and b and d of b's. They must not both lead.
  ring.Connect("ac");
  EXPECT_FALSE(ring.Elect('a'));
  ring.Connect("bd");
  EXPECT_TRUE(ring.Elect('b'));
}

// Figure 8 of the Raft paper.
TEST(ReplicationScenario, AValueThatWasReadOutlivesARivalFromATermInBetween) {
  Script ring("abc");
  ring.Connect("a");
  ASSERT_EQ(ring.Put('a', "first"), "pending");
  ring.Connect("bc");
  ASSERT_TRUE(ring.Elect('b'));
  ring.Connect("b");
  ASSERT_EQ(ring.Put('b', "rival"), "pending");

  ring.Connect("ac");
  ASSERT_TRUE(ring.Elect('a'));
  ASSERT_EQ(ring.Get('a'), "first");
  ring.Connect("bc");
  ASSERT_TRUE(ring.Elect('b'));
  EXPECT_EQ(ring.Get('b'), "first");
}

TEST(ReplicationScenario, ADeposedLeaderServesNoOldValue) {
  Script ring("abc");
  ASSERT_EQ(ring.Put('a', "old"), "old");
  ring.Connect("bc");
  ASSERT_TRUE(ring.Elect('b'));
  ASSERT_EQ(ring.Put('b', "new"), "new");
  EXPECT_EQ(ring.Get('a'), "pending");
}

TEST(ReplicationScenario, ACheckConfirmsAReadOnlyWhileNoTermHasRisen) {
  Script ring("abc");
  ASSERT_EQ(ring.Put('a', "old"), "old");
  ring.filter = [](char, char, const peer::Replication& message) { return message.has_append(); };
  ASSERT_EQ(ring.QuickGet('a'), "old");
  ring.filter = nullptr;
  ring.Connect("bc");
  ASSERT_TRUE(ring.Elect('b'));
  ASSERT_EQ(ring.Put('b', "new"), "new");
  EXPECT_EQ(ring.QuickGet('a'), "needs a request");

  // Now a's check is answered, and nothing else tells a of the election.
  ring.Pass(std::chrono::milliseconds(2));
  ring.Connect("abc");
  ring.filter = [](char, char, const peer::Replication& message) {
    return !message.has_check() && !message.has_checked();
  };
  EXPECT_EQ(ring.QuickGet('a'), "needs a request");
  EXPECT_TRUE(ring.Leads('a'));
}

TEST(ReplicationScenario, ReadsThatArriveDuringACheckShareTheNextUnlessItIsLost) {
  Script ring("ab", 2);
  ASSERT_EQ(ring.Put('a', "value"), "value");
  int checks = 0;
  ring.filter = [&](char, char, const peer::Replication& message) {
    checks += message.has_check() ? 1 : 0;
    return false;
  };
  ring.Delay("ab");
  for (int i = 0; i < 5; ++i) ASSERT_EQ(ring.QuickGet('a'), "needs a request");
  ring.Release();
  EXPECT_EQ(checks, 2);

  ring.Connect("a");
  ASSERT_EQ(ring.QuickGet('a'), "needs a request");
  ring.Connect("ab");
  ring.Pass(std::chrono::milliseconds(2));
  EXPECT_EQ(ring.QuickGet('a'), "value");
}

TEST(ReplicationScenario, ACheckDoesntShowAWriteThatIsOnNoQuorum) {
  Script ring("abc");
  ring.filter = [](char, char, const peer::Replication& message) { return message.has_append(); };
  ASSERT_EQ(ring.Put('a', "unsure"), "pending");
  EXPECT_EQ(ring.QuickGet('a'), "needs a request");
}

TEST(ReplicationScenario, ANewLeaderFindsAKeyThatItMissedBeforeTheViewShrinks) {
  Script ring("abc", 1);
  ring.Connect("ab");
  ASSERT_EQ(ring.Put('a', "value"), "value");
  ring.Want('c', "c");
  ring.Connect("bc");
  // Syncs take longer than changes of the view.
  ring.filter = [](char, char, const peer::Replication& message) {
    return !message.comparisons().empty();
  };
  ASSERT_TRUE(ring.Elect('c'));
  EXPECT_EQ(ring.Voters('c'), "abc");
  EXPECT_EQ(ring.Get('c'), "value");
}

TEST(ReplicationScenario, ALeaderWhoseWholeViewHasGoneMakesWayForANodeThatItNeverKnew) {
  Script ring("abcd");
  ring.Want('a', "abc");
  ASSERT_EQ(ring.Voters('a'), "abc");
  ring.Connect("bcd");
  ring.Want('b', "abd");
  ASSERT_TRUE(ring.Elect('b'));
  ASSERT_EQ(ring.Put('b', "value"), "value");
  ASSERT_EQ(ring.Voters('d'), "abd");
  ASSERT_TRUE(ring.Leads('a'));
  ring.Lose("bc");
  ring.Wait(std::chrono::seconds(10));
  EXPECT_EQ(ring.Get(ring.Leads('d') ? 'd' : 'a'), "value");
}

TEST(ReplicationScenario, AVoterThatHasLongCampaignedInVainTriesAgainWhenAnotherReturns) {
  for (int outage = 10; outage < 50; ++outage) {
    Script ring("abc");
    // So that it falls to c to begin.
    ring.filter = [](char from, char, const peer::Replication& message) {
      return from == 'b' && !message.vote_requests().empty() && message.votes().empty();
    };
    ring.Lose("ab");
    ring.Wait(std::chrono::seconds(outage));
    ring.Regain('b');
    ring.Wait(std::chrono::milliseconds(1500));
    EXPECT_TRUE(ring.Leads('b') || ring.Leads('c')) << outage;
  }
}

TEST(ReplicationScenario, ALeaderThatFailedToRiseAboveALearnersTermTriesAgain) {
  Script ring("abcd");
  ring.Want('a', "abc");
  ring.PromisePart('d', 9);
  ring.Connect("ad");
  ring.Want('a', "abd");
  ring.Wait(std::chrono::seconds(1));
  ASSERT_EQ(ring.Voters('a'), "abc");
  ring.Connect("abcd");
  ring.Wait(std::chrono::seconds(5));
  EXPECT_EQ(ring.Voters('a'), "abd");
}

TEST(ReplicationScenario, RivalsThatSplitTheVoteTryAgainWithoutWaitingOutTheirCampaigns) {
  Script ring("abc");
  ring.Lose("a");
  ring.Campaign("bc");
  ASSERT_FALSE(ring.Leads('b') || ring.Leads('c'));
  ring.Wait(ReplicationOptions().election_timeout * 3 / 2);
  EXPECT_TRUE(ring.Leads('b') || ring.Leads('c'));
}

}  // namespace
}  // namespace chord
