// Everything that only shows the ring's status.

import {ARC_STATES} from "./api.js";
import {byId, compact, counted, fill, html, percent, svg, whole} from "./dom.js";
import {answers, nodeLabel, tint} from "./model.js";

/** @typedef {import("./api.js").Overview} Overview */
/** @typedef {import("./api.js").KeyCounts} KeyCounts */
/** @typedef {import("./model.js").Ring} Ring */

const SAMPLES_KEPT = 60;
/** @type {Record<string, string | undefined>} */
const STATE_TONES = {up: "good", leaving: "busy", down: "bad"};

/** @param {number} bytes */
function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {string} text @param {string} tone */
export function showHealth(text, tone) {
  byId("health").className = `pill ${tone}`;
  fill(byId("health"), [text]);
  document.title = `${text} · ChordKV`;
}

/** Rates, from the differences between overviews. */
export class Trends {
  /** @type {number[]} */ requestRates = [];
  /** @type {number | undefined} */ meanMs;
  /** The present handover, as far as this page has seen it. */
  handover = {mostArcs: 0, bytes: 0, rate: 0};
  /** @type {Overview | undefined} */ #last;

  /** @param {Overview} now */
  add(now) {
    const last = this.#last ?? now;
    this.#last = now;
    const {arcs_left: arcsLeft, bytes_copied: bytesCopied} = now.status.handover;
    if (arcsLeft === 0) this.handover = {mostArcs: 0, bytes: 0, rate: 0};
    this.handover.mostArcs = Math.max(this.handover.mostArcs, arcsLeft);
    const seconds = (now.traffic.at_ms - last.traffic.at_ms) / 1000;
    // Counters start again when a node does.
    if (seconds <= 0 || now.traffic.requests < last.traffic.requests) return;
    const copied = Math.max(0, bytesCopied - last.status.handover.bytes_copied);
    this.handover.bytes += copied;
    this.handover.rate = copied / seconds;
    const requests = now.traffic.requests - last.traffic.requests;
    this.requestRates = [...this.requestRates, requests / seconds].slice(-SAMPLES_KEPT);
    this.meanMs =
      requests > 0
        ? (now.traffic.microseconds - last.traffic.microseconds) / requests / 1000
        : undefined;
  }
}

/** In words, and as a tone. @param {Overview} overview */
function healthOf({status, arcs}) {
  /** @type {(state: string) => boolean} */
  const some = (state) => arcs.includes(String(ARC_STATES.indexOf(state)));
  if (status.healthy) return ["Healthy", "good"];
  if (some("leaderless")) return ["Some keys unavailable", "bad"];
  if (some("short")) return ["Short of replicas", "warn"];
  return status.handover.arcs_left > 0 ? ["Rebalancing", "busy"] : ["Not healthy", "warn"];
}

/** @param {Overview} overview @param {Ring} ring */
function showHeader(overview, ring) {
  const {status, self} = overview;
  const {id, bits, replicas, partitioner} = status.ring;
  fill(byId("settings"), [
    `ring ${id} · ${bits} bits · ${counted(replicas, "replica")} · ${partitioner} · seen from ${ring.node(self)?.address}`,
  ]);
  const [health, severity] = healthOf(overview);
  showHealth(health, severity);

  /** Commands come in backquotes. @type {(tone: string) => (text: string) => HTMLElement} */
  const note = (tone) => (text) =>
    html(
      "li",
      {class: tone},
      ...text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part)),
    );
  const notes = [...status.problems.map(note(severity)), ...status.warnings.map(note("warn"))];
  byId("problems").hidden = notes.length === 0;
  fill(byId("problems"), notes);
}

/** @param {number[]} values */
function sparkline(values) {
  const top = Math.max(1, ...values);
  const last = Math.max(1, values.length - 1);
  const points = values.map((value, index) => `L${index} ${(1 - value / top).toFixed(3)}`).join("");
  return svg(
    "svg",
    {viewBox: `0 0 ${last} 1`, preserveAspectRatio: "none", "aria-hidden": "true"},
    svg("path", {d: `M0 1${points}V1Z`}),
  );
}

/** @param {Overview} overview @param {KeyCounts} counts @param {Trends} trends */
function showTiles({status: {nodes, tolerates}}, counts, {requestRates, meanMs}) {
  /** @type {(name: string, value: string, note: string, tone?: string, ...behind: Node[]) => HTMLElement} */
  const tile = (name, value, note, tone = "", ...behind) =>
    html(
      "div",
      {class: "card"},
      ...behind,
      html("p", {class: "muted"}, name),
      html("p", {class: `value ${tone}`}, value),
      html("p", {class: "muted"}, note),
    );
  const up = nodes.filter(answers);
  const down = nodes.filter((node) => node.state === "down").length;
  const known = up.some((node) => counts[node.id]);
  /** @type {(field: "keys" | "replica_keys") => string} */
  const total = (field) =>
    known ? compact(up.reduce((sum, node) => sum + (counts[node.id]?.[field] ?? 0), 0)) : "–";
  const dead = nodes.length - up.length - down;
  const rate = requestRates.at(-1);
  fill(byId("tiles"), [
    tile(
      "Nodes up",
      `${up.length} of ${nodes.length}`,
      [down && `${down} down`, dead && `${dead} dead`].filter(Boolean).join(", ") ||
        "all answering",
      down ? "bad" : "",
    ),
    tile("Keys", total("keys"), `${total("replica_keys")} copies`),
    tile(
      "Can lose",
      counted(tolerates.nodes, "node"),
      tolerates.zones ? `or ${counted(tolerates.zones, "zone")}` : "and serve every key",
      tolerates.nodes ? "" : "warn",
    ),
    tile(
      "Requests here",
      rate === undefined ? "–" : `${compact(rate)}/s`,
      meanMs === undefined
        ? "none just now"
        : `${meanMs.toFixed(meanMs < 10 ? 2 : 0)} ms on average`,
      "",
      sparkline(requestRates),
    ),
  ]);
}

/** @param {Overview} overview @param {Ring} ring @param {Trends} trends */
function showHandover({status: {handover}, transfers}, ring, {handover: seen}) {
  byId("handover").hidden = transfers.length === 0;
  byId("handover").classList.toggle("paused", handover.paused);
  const limit = handover.bytes_per_second_limit
    ? ` (limit ${size(handover.bytes_per_second_limit)}/s a node)`
    : "";
  fill(byId("handover-summary"), [
    `${counted(handover.arcs_left, "arc")} left · ${size(seen.bytes)} copied · ${handover.paused ? "paused" : `${size(seen.rate)}/s${limit}`}`,
  ]);
  byId("handover-progress").setAttribute(
    "value",
    String(1 - handover.arcs_left / Math.max(1, seen.mostArcs)),
  );
  fill(
    byId("transfers"),
    transfers.map(({from, to, arcs}) =>
      html(
        "li",
        {},
        nodeLabel(ring.node(from)),
        html("span", {class: "flow", role: "img", "aria-label": "to"}),
        nodeLabel(ring.node(to)),
        html("span", {class: "muted"}, counted(arcs, "arc")),
      ),
    ),
  );
}

/** @param {Overview} overview @param {Ring} ring @param {KeyCounts} counts @param {string} chosen */
function showNodes({status: {nodes}}, ring, counts, chosen) {
  const largest = Math.max(...[...ring.holdings.values()].map((holding) => holding.share));
  byId("nodes").parentElement?.classList.toggle(
    "zoned",
    nodes.some((node) => node.zone),
  );
  fill(
    byId("nodes"),
    // In a long list, those that need attention would be out of sight.
    nodes
      .toSorted((a, b) => Number(a.state === "up") - Number(b.state === "up"))
      .map((node) => {
        const {tokens: [token] = [], share = 0} = ring.holdings.get(node.id) ?? {};
        const count = answers(node) ? counts[node.id] : undefined;
        return html(
          "tr",
          {
            "data-node": node.id,
            ...(token && {"data-token": token}),
            class: ring.holderOf(chosen)?.id === node.id ? "chosen" : "",
          },
          html(
            "td",
            {},
            html(
              "button",
              {title: `node ${node.id}, with ${counted(node.tokens, "token")}`},
              nodeLabel(node),
            ),
          ),
          html(
            "td",
            {},
            html("span", {class: `pill ${STATE_TONES[node.state] ?? ""}`}, node.state),
          ),
          html("td", {class: "zone muted"}, html("bdi", {title: node.zone}, node.zone)),
          html(
            "td",
            {},
            html("span", {class: "bar", "--filled": `${(100 * share) / largest}%`, ...tint(node)}),
            `${(100 * share).toFixed(1)}%`,
          ),
          html("td", {class: "number"}, count ? whole(count.keys) : "–"),
          html("td", {class: "number"}, count ? whole(count.replica_keys) : "–"),
        );
      }),
  );
}

/** @param {import("./api.js").HotKey[]} keys */
function showHotKeys(keys) {
  byId("hot").hidden = keys.length === 0;
  fill(
    byId("hot-keys"),
    keys.map((hot) =>
      html(
        "li",
        {},
        html("bdi", {class: "id"}, (hot.key ?? `in base64: ${hot.key_base64}`).slice(0, 200)),
        html("span", {class: "muted"}, `${whole(hot.requests_per_second)} requests/s`),
      ),
    ),
  );
}

/** @param {Overview} overview @param {Ring} ring @param {KeyCounts} counts @param {Trends} trends @param {string} chosen A token. */
export function showStatus(overview, ring, counts, trends, chosen) {
  showHeader(overview, ring);
  showTiles(overview, counts, trends);
  showHandover(overview, ring, trends);
  showNodes(overview, ring, counts, chosen);
  showHotKeys(overview.status.hot_keys);
}
