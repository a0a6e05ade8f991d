// Usage: app HOST:PORT. Writes a key and reads it back, and prints it with the number of nodes.
#include <iostream>

#include "client/admin.h"
#include "client/client.h"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const std::chrono::seconds timeout(60);
  const auto ring = chord::Admin({argv[1]}, timeout).Wait(1);
  const auto client = chord::Client::Create({.nodes = {argv[1]}});
  if (!ring.ok() || !client.ok()) return 1;
  if (!(*client)->Run(chord::Op::Put("greeting", "hello"), timeout).status.ok()) return 1;
  std::cout << (*client)->Run(chord::Op::Get("greeting"), timeout).value << " from "
            << ring->nodes.size() << " node(s)\n";
}
