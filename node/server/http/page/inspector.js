// The chosen token's fingers, and lookups that start at its node.

import {getFingers, lookUp, messageOf} from "./api.js";
import {byId, counted, fill, html, inputById, percent} from "./dom.js";
import {answers, nodeLabel, tint} from "./model.js";
import {RingView} from "./ring.js";

/** @typedef {import("./model.js").Ring} Ring */

const TYPING_PAUSE_MS = 250;

/** @param {Ring} ring @param {import("./api.js").Fingers} table */
function fingerRows(ring, {token, fingers}) {
  return fingers.map(({first, last, token: to}) =>
    html(
      "tr",
      {"data-token": to},
      html("td", {}, first === last ? String(first) : `${first}–${last}`),
      html("td", {class: "muted"}, percent(ring.distance(token, to) || 1)),
      html("td", {class: "number id"}, html("button", {}, to)),
      html("td", {}, nodeLabel(ring.holderOf(to))),
    ),
  );
}

/** @param {Ring} ring @param {import("./api.js").Lookup} lookup */
function hopRows(ring, {id, path, owner, replicas}) {
  /** @type {(badge: string, token: string, role: string) => HTMLElement} */
  const row = (badge, token, role) =>
    html(
      "li",
      {class: "step"},
      html("span", {class: "badge", ...tint(ring.holderOf(token))}, badge),
      ring.holderOf(token)?.address ?? "a new node",
      html("span", {class: "muted"}, role),
      html("span", {class: "id"}, token),
    );
  const asked = path.at(-1) === owner ? path.slice(0, -1) : path;
  return [
    ...asked.map((token, hop) =>
      row(
        String(hop),
        token,
        hop + 1 < asked.length ? "knows a closer token" : "its successor is the owner",
      ),
    ),
    row("✓", owner, `owns id ${id}`),
    html(
      "li",
      {class: "verdict"},
      html("span", {class: "muted"}, "Replicas"),
      ...replicas.map((token) => nodeLabel(ring.holderOf(token))),
    ),
  ];
}

export class Inspector {
  token = "";
  #ring;
  #view;
  #onChoice;
  // An answer counts only if nothing has been asked since.
  #asked = {fingers: 0, lookup: 0};
  #outdated = true;

  /** @param {Ring} ring @param {() => void} onChoice */
  constructor(ring, onChoice) {
    this.#ring = ring;
    this.#onChoice = onChoice;
    this.#view = new RingView(ring, (token) => this.#showFingersOf(token));

    let typing = 0;
    inputById("key").addEventListener("input", () => {
      clearTimeout(typing);
      typing = setTimeout(() => this.#lookUp(), TYPING_PAUSE_MS);
    });
    byId("route").addEventListener("change", () => this.#lookUp());
    document.addEventListener("submit", (event) => event.preventDefault());
    byId("token-form").addEventListener("submit", () =>
      this.#showFingersOf(
        this.#ring.ownerOf(BigInt.asUintN(this.#ring.bits, BigInt(inputById("token").value))),
      ),
    );
    byId("previous-token").addEventListener("click", () => this.#step(-1));
    byId("next-token").addEventListener("click", () => this.#step(1));

    /** @type {(event: Event) => DOMStringMap} */
    const rowOf = ({target}) => (target instanceof Element && target.closest("tr")?.dataset) || {};
    byId("fingers").addEventListener("click", (event) => this.#showFingersOf(rowOf(event).token));
    byId("nodes").addEventListener("click", (event) => this.#choose(rowOf(event).token));
    byId("nodes").addEventListener("pointerover", (event) =>
      this.#view.spotlight(rowOf(event).node),
    );
    byId("nodes").addEventListener("pointerleave", () => this.#view.spotlight(undefined));
  }

  /** @param {Ring} ring @param {import("./api.js").Overview} overview */
  update(ring, {arcs, self, status}) {
    const changed = ring !== this.#ring;
    this.#ring = ring;
    this.#view.show(ring, arcs);
    const holder = ring.holderOf(this.token);
    if (!holder || (changed && !answers(holder)))
      this.#choose(ring.holdings.get(self)?.tokens[0] ?? ring.tokens[0]);
    else if (changed || this.#outdated) this.#ask();
    // Until the ring has settled, fingers may change although its tokens don't.
    this.#outdated = !status.healthy;
  }

  /** @param {string | undefined} token */
  #choose(token) {
    if (token === undefined) return;
    this.token = inputById("token").value = token;
    this.#onChoice();
    this.#ask();
  }

  /** Ends the lookup, which would hide them. @param {string | undefined} token */
  #showFingersOf(token) {
    inputById("key").value = "";
    this.#choose(token);
  }

  /** @param {number} by */
  #step(by) {
    const tokens = this.#ring.holdings.get(this.#ring.holderOf(this.token)?.id ?? "")?.tokens ?? [];
    this.#showFingersOf(tokens.at((tokens.indexOf(this.token) + by) % tokens.length));
  }

  #ask() {
    fill(byId("lookup-from"), ["starting at ", nodeLabel(this.#ring.holderOf(this.token))]);
    this.#fetchFingers();
    this.#lookUp();
  }

  async #fetchFingers() {
    const asked = ++this.#asked.fingers;
    const answer = await getFingers(this.token).catch(messageOf);
    if (asked !== this.#asked.fingers) return;
    const failed = typeof answer === "string";
    this.#outdated ||= failed;
    this.#view.showFingers(failed ? undefined : answer);
    fill(byId("fingers"), failed ? [] : fingerRows(this.#ring, answer));
    fill(
      byId("neighbours"),
      failed
        ? [answer]
        : [
            "Its predecessor is ",
            html("span", {class: "id"}, answer.predecessor),
            `, and it lists ${counted(answer.successors.length, "successor")}.`,
          ],
    );
  }

  async #lookUp() {
    const asked = ++this.#asked.lookup;
    const key = inputById("key").value;
    const answer =
      key && (await lookUp(key, inputById("route").value, this.token).catch(messageOf));
    if (asked !== this.#asked.lookup) return;
    const found = typeof answer !== "string";
    this.#view.showLookup(found ? {...answer, key} : undefined);
    fill(
      byId("hops"),
      found ? hopRows(this.#ring, answer) : answer ? [html("li", {class: "muted"}, answer)] : [],
    );
  }
}
