// What the node answers. Ids are decimal strings, and nodes' ids are hexadecimal.

/**
 * @typedef {{id: string, address: string, state: string, zone: string, tokens: number,
 *            clock_skew_ms: number}} RingNode
 * @typedef {{key?: string, key_base64?: string, requests_per_second: number}} HotKey
 *
 * @typedef {object} Status As `chord status --json` has it.
 * @property {boolean} healthy
 * @property {{id: string, bits: number, replicas: number, partitioner: string}} ring
 * @property {{nodes: number, zones: ?number}} tolerates
 * @property {{arcs_left: number, bytes_copied: number, paused: boolean,
 *             bytes_per_second_limit: number}} handover
 * @property {HotKey[]} hot_keys
 * @property {RingNode[]} nodes
 * @property {string[]} problems
 * @property {string[]} warnings
 *
 * @typedef {object} Placement
 * @property {string[]} tokens Ascending.
 * @property {number[][]} nodes For each token, as indexes of nodes: its holder, then the other
 *     replicas of its arc.
 *
 * @typedef {{at_ms: number, requests: number, microseconds: number}} Traffic
 *
 * @typedef {object} Overview
 * @property {string} self
 * @property {Status} status
 * @property {string} digest Of the placement.
 * @property {Placement} [placement] Left out if the caller has it.
 * @property {string} arcs A digit for each token, which indexes ARC_STATES.
 * @property {{from: string, to: string, arcs: number}[]} transfers
 * @property {Traffic} traffic Of the node that answers, since it started.
 *
 * @typedef {Record<string, {keys: number, replica_keys: number} | undefined>} KeyCounts By node.
 *
 * @typedef {object} Fingers
 * @property {string} token
 * @property {string} predecessor
 * @property {string[]} successors
 * @property {{first: number, last: number, token: string}[]} fingers Numbered from 1.
 * @property {string[][]} web Some of the same node's tokens, each followed by its fingers.
 *
 * @typedef {{id: string, path: string[], owner: string, replicas: string[]}} Lookup All are ids.
 */

export const ARC_STATES = ["", "moving", "short", "leaderless"];

const TIMEOUT_MS = 30_000;

/**
 * @param {string} path
 * @param {Record<string, string>} query
 * @param {RequestInit} [options]
 */
async function call(path, query, options) {
  // Not against the page's own URL, which fetch refuses if a password was typed into it.
  const url = new URL(
    `api/${path}?${new URLSearchParams(query)}`,
    location.origin + location.pathname,
  );
  const response = await fetch(url, {...options, signal: AbortSignal.timeout(TIMEOUT_MS)}).catch(
    () => {
      throw new Error(`the node at ${location.host} doesn't answer`);
    },
  );
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}

/** @type {(digest: string) => Promise<Overview>} */
export const getOverview = (digest) => call("ring", {have: digest});

/** @type {() => Promise<KeyCounts>} */
export const getKeyCounts = () => call("keys", {});

/** @type {(token: string) => Promise<Fingers>} */
export const getFingers = (token) => call("fingers", {token});

/** @type {(key: string, route: string, token: string) => Promise<Lookup>} */
export const lookUp = (key, route, token) =>
  call("lookup", {route, token}, {method: "POST", body: key});

/** @type {(error: unknown) => string} */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
