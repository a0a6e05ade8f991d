// Usage: rounds.mjs ioredis|node-redis HOST PORT plain|cluster
// For each number on standard input: writes it to many keys, reads them back, lists them, and
// prints how many rounds it has counted.
import assert from "node:assert";
import { createInterface } from "node:readline";
import Redis from "ioredis";
import { createClient, createCluster, DisconnectsClientError, TimeoutError } from "redis";

const [library, host, port, mode] = process.argv.slice(2);
const url = `redis://${host}:${port}`;
const cluster = mode === "cluster";

let client;
let everyNode = async () => [client];
if (library === "ioredis") {
  client = cluster ? new Redis.Cluster([{ host, port }]) : new Redis(url);
  if (cluster) {
    everyNode = async () => {
      await new Promise((done) => client.refreshSlotsCache(done));
      return client.nodes("master");
    };
  }
} else {
  client = cluster ? createCluster({ rootNodes: [{ url }] }) : createClient({ url });
}
client.on("error", () => {});
if (library === "node-redis") await client.connect();

const keys = Array.from({ length: 300 }, (_, i) => `${library}:${i}`);
for await (const number of createInterface({ input: process.stdin })) {
  // node-redis looks for a dead master's successor only after 5 s, and fails what it queued.
  const set = (key, tries) =>
    client.set(key, number).catch((error) => {
      const unsent = error instanceof TimeoutError || error instanceof DisconnectsClientError;
      if (!(cluster && unsent && tries > 1)) throw error;
      return set(key, tries - 1);
    });
  await Promise.all(keys.map((key) => set(key, 4)));
  assert.deepEqual(await Promise.all(keys.map((key) => client.get(key))), keys.map(() => number));
  const listed = await Promise.all((await everyNode()).map((node) => node.keys(`${library}:*`)));
  assert.equal(listed.flat().length, keys.length);
  const counter = `rounds:${library}`;
  const [counted] = await client.multi().incr(counter).expire(counter, 1000).exec();
  console.log(JSON.stringify(library === "ioredis" ? counted[1] : counted));
}
