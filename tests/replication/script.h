#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "node/replication/replicator.h"
#include "tools/sim/sim_store.h"

namespace chord {

// Replicators named by letters, with one arc between them. Time stands still and peers seem
// up, so nothing happens unless the scenario makes it.
class Script {
 public:
  // 'a' leads them all as voters, in term 2. Views shrink to `replicas` once others aren't wanted.
  explicit Script(const std::string& voters, size_t replicas = 3);
  ~Script();

  // Only these nodes can reach each other. Other messages are lost.
  void Connect(const std::string& nodes) { connected_ = nodes; }
  // Loses nothing, but keeps what these two send each other until Release.
  void Delay(const std::string& pair) { delayed_pair_ = pair; }
  void Release();
  void Pass(Duration time) { clock_.now += time; }
  // Everyone takes these for down from now on. The others can all reach each other.
  void Lose(const std::string& nodes);
  // Undoes that for one node.
  void Regain(char node);
  // Passes time with ticks, so that elections start by themselves.
  void Wait(Duration time);

  // Sets where this node wants the arc, with itself as the leader.
  void Want(char node, const std::string& voters);
  // Starts one campaign each, all at once.
  void Campaign(const std::string& nodes);
  // The node promises this term to a stranger, for the part of the arc from the key on.
  void PromisePart(char node, Term term);
  // Campaigns until its term is high enough. Returns whether it leads.
  bool Elect(char node);

  // These give "pending" if there is no answer.
  std::string Put(char node, const std::string& value);
  std::string Get(char node);
  // By a check alone. It gives "needs a request" if that doesn't do.
  std::string QuickGet(char node);

  bool Leads(char node) const;
  std::string Voters(char node) const;

  // Loses the messages for which it returns true.
  std::function<bool(char from, char to, const peer::Replication&)> filter;

 private:
  struct Actor;
  struct Message {
    char from;
    char to;
    peer::Replication content;
  };

  const Fragment& FragmentOf(char node) const;
  std::string Submit(char node, Request request);
  void Run();
  bool Step(char node);

  Clock clock_;
  Random random_{1};
  std::map<char, std::unique_ptr<Actor>> actors_;
  std::string connected_;
  std::string delayed_pair_;
  std::deque<Message> in_transit_;
  std::deque<Message> delayed_;
  uint64_t last_ticket_ = 0;
  bool waiting_ = false;
};

}  // namespace chord
