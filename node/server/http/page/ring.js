// Draws the ring.

import {ARC_STATES} from "./api.js";
import {byId, counted, fill, html, percent, svg, whole} from "./dom.js";
import {Lens, arcPath, at, chordPath, point, spread, wrap} from "./geometry.js";
import {answers, nodeLabel, tint} from "./model.js";

/** @typedef {import("./model.js").Ring} Ring */
/** @typedef {import("./api.js").RingNode} RingNode */
/** @typedef {import("./api.js").Lookup & {key: string}} Trail */

const RADIUS = {
  label: 487,
  scale: 466,
  trouble: 454,
  owner: 423,
  replicas: 398,
  chord: 362,
  stop: 326,
};
const OWNER_WIDTH = 44;
const REPLICAS_WIDTH = 28;
const MOST_EXACT_ARCS = 900;
const THINNEST = 1 / 720;
const MOST_LABELLED_TOKENS = 32;
const MOST_NUMBERED_STOPS = 24;
const STOP_TURNS = 0.028;
const MAGNIFIED_TURNS = 0.56;
const ZOOM_MS = 550;

/** @param {Ring} ring @param {Trail} trail */
function lensFor(ring, trail) {
  const predecessor = ring.tokens.at((ring.indexes.get(trail.owner) ?? 0) - 1) ?? trail.id;
  const before = ring.distance(
    trail.path[0] === trail.owner ? predecessor : trail.path[0],
    trail.id,
  );
  const after = ring.distance(trail.id, trail.owner);
  // With some neighbours, and no finer than a number can tell places apart.
  const span = Math.max(1.3 * (before + after) + 1 / ring.tokens.length, 1e-12);
  return span > MAGNIFIED_TURNS / 2
    ? Lens.NONE
    : new Lens(ring.placeOf(trail.id) + (after - before) / 2, span, MAGNIFIED_TURNS);
}

export class RingView {
  #lens = Lens.NONE;
  #zooming = 0;
  #troubles = "";
  /** @type {import("./api.js").Fingers | undefined} */ #fingers;
  /** @type {Trail | undefined} */ #trail;
  /** @type {number | undefined} */ #pointedArc;
  /** @type {string | undefined} */ #spotlit;
  #ring;

  /** @param {Ring} ring @param {(token: string) => void} choose */
  constructor(ring, choose) {
    this.#ring = ring;
    const drawing = byId("ring");
    drawing.addEventListener("pointermove", (event) => this.#pointAt(this.#arcUnder(event)));
    drawing.addEventListener("pointerleave", () => this.#pointAt(undefined));
    drawing.addEventListener("click", (event) => {
      const arc = this.#arcUnder(event);
      if (arc !== undefined) choose(this.#ring.tokens[arc]);
    });
  }

  /** @param {Ring} ring @param {string} troubles */
  show(ring, troubles) {
    if (ring === this.#ring && troubles === this.#troubles) return;
    if (ring !== this.#ring) this.#pointedArc = undefined;
    this.#ring = ring;
    this.#troubles = troubles;
    this.#draw();
  }

  /** @param {import("./api.js").Fingers | undefined} fingers */
  showFingers(fingers) {
    this.#fingers = fingers;
    this.#draw();
  }

  /** A lookup takes the place of the chosen token's fingers. @param {Trail | undefined} trail */
  showLookup(trail) {
    if (JSON.stringify(trail) === JSON.stringify(this.#trail)) return;
    this.#trail = trail;
    const lens = trail ? lensFor(this.#ring, trail) : this.#lens;
    const began = performance.now();
    const still = lens.power === 1 || matchMedia("(prefers-reduced-motion: reduce)").matches;
    const frame = () => {
      const done = still ? 1 : Math.min(1, (performance.now() - began) / ZOOM_MS);
      const eased = 1 - (1 - done) ** 3;
      this.#lens = lens.partly(trail ? eased : 1 - eased);
      this.#zooming = done < 1 ? requestAnimationFrame(frame) : 0;
      this.#draw();
    };
    cancelAnimationFrame(this.#zooming);
    frame();
  }

  /** Fades all arcs but this node's. @param {string | undefined} node */
  spotlight(node) {
    this.#spotlit = node;
    const owned = this.#arcsWhere((arc) => this.#ring.replicas[arc][0].id === node, RADIUS.owner);
    const copied = this.#arcsWhere(
      (arc) => this.#ring.replicas[arc].some((holder, rank) => rank > 0 && holder.id === node),
      RADIUS.replicas - REPLICAS_WIDTH / 2,
    );
    const colour = tint(this.#ring.node(node ?? ""));
    byId("bands").classList.toggle("dimmed", owned !== "");
    fill(byId("spotlight"), [
      svg("path", {d: owned, "stroke-width": OWNER_WIDTH, ...colour}),
      svg("path", {d: copied, "stroke-width": REPLICAS_WIDTH - 6, opacity: 0.6, ...colour}),
    ]);
  }

  #draw() {
    fill(byId("scale"), this.#scale());
    fill(byId("bands"), this.#bands());
    fill(
      byId("troubles"),
      ARC_STATES.map((name, digit) =>
        svg("path", {
          class: name,
          "stroke-width": 9,
          d:
            name && this.#arcsWhere((arc) => this.#troubles[arc] === String(digit), RADIUS.trouble),
        }),
      ).slice(1),
    );
    const fingers = this.#zooming ? undefined : this.#fingers;
    const trail = this.#zooming ? undefined : this.#trail;
    byId("web").classList.toggle("faint", trail !== undefined);
    fill(byId("web"), fingers ? this.#web(fingers) : []);
    fill(byId("overlay"), trail ? this.#hops(trail) : fingers ? this.#fingersOf(fingers) : []);
    this.spotlight(this.#spotlit);
    this.#pointAt(this.#pointedArc);
  }

  /** @param {string} id */
  #angleOf(id) {
    return this.#lens.angleOf(this.#ring.placeOf(id));
  }

  /** @param {number} arc */
  #endsOf(arc) {
    return [this.#ring.startOf(arc), this.#ring.places[arc]].map((place) =>
      this.#lens.angleOf(place),
    );
  }

  /** Every one of them is wide enough to see. @param {(arc: number) => boolean} wanted @param {number} radius */
  #arcsWhere(wanted, radius) {
    return this.#ring.tokens.reduce((path, _, arc) => {
      if (!wanted(arc)) return path;
      const [from, to] = this.#endsOf(arc);
      return path + arcPath(Math.min(from, to - THINNEST / 2), to, radius);
    }, "");
  }

  #scale() {
    const {tokens, bits} = this.#ring;
    const lens = this.#lens;
    const labelled = tokens.length <= MOST_LABELLED_TOKENS && bits <= 10;
    /** @type {[number, string][]} */
    const labels = labelled
      ? tokens.map((token) => [this.#ring.placeOf(token), token])
      : [
          [0, "0"],
          [0.25, "¼"],
          [0.5, "½"],
          [0.75, "¾"],
        ];
    const ticks = Array.from({length: 64}, (_, tick) => lens.angleOf(tick / 64));
    const marks = [
      svg("path", {
        d: ticks
          .map((angle) => `M${at(angle, RADIUS.scale - 3)}L${at(angle, RADIUS.scale + 4)}`)
          .join(""),
      }),
      ...labels.map(([place, text]) => svg("text", point(lens.angleOf(place), RADIUS.label), text)),
    ];
    if (lens.power > 1)
      marks.push(
        svg("path", {
          class: "lens",
          d: arcPath(lens.middle - lens.shown / 2, lens.middle + lens.shown / 2, RADIUS.scale),
        }),
      );
    return marks;
  }

  // Where arcs are thinner than a pixel their colours would blend to grey, so there each spoke
  // takes the colour of the arc that it ends in.
  #bands() {
    const {replicas, tokens} = this.#ring;
    const thinnest = tokens.length > MOST_EXACT_ARCS ? THINNEST : THINNEST / 10;
    const ranks = replicas.reduce((most, nodes) => Math.max(most, nodes.length), 1);
    const step = REPLICAS_WIDTH / Math.max(2, ranks - 1);
    return Array.from({length: ranks}, (_, rank) => {
      const radius = rank === 0 ? RADIUS.owner : RADIUS.replicas - (rank - 0.5) * step;
      /** @type {Map<RingNode, string>} */
      const paths = new Map();
      let from = this.#endsOf(0)[0];
      replicas.forEach((nodes, arc) => {
        const to = this.#endsOf(arc)[1];
        if (to - from < thinnest) return;
        const gap = Math.min((to - from) / 9, 0.001);
        if (nodes[rank])
          paths.set(nodes[rank], (paths.get(nodes[rank]) ?? "") + arcPath(from + gap, to, radius));
        from = to;
      });
      return [...paths].map(([node, d]) =>
        svg("path", {
          d,
          class: `${rank === 0 ? "owner" : "replica"}${answers(node) ? "" : " absent"}`,
          "stroke-width": rank === 0 ? OWNER_WIDTH : step * 0.75,
          ...tint(node),
        }),
      );
    }).flat();
  }

  /** @param {string} from @param {string} to @param {number} radius */
  #chord(from, to, radius) {
    return chordPath(this.#angleOf(from), this.#angleOf(to), radius);
  }

  /** @param {import("./api.js").Fingers} fingers */
  #web({web}) {
    /** @type {Map<RingNode | undefined, string>} */
    const paths = new Map();
    for (const [from, ...fingers] of web) {
      for (const to of fingers) {
        const node = this.#ring.holderOf(to);
        paths.set(node, (paths.get(node) ?? "") + this.#chord(from, to, RADIUS.chord));
      }
    }
    return [...paths].map(([node, d]) => svg("path", {d, ...tint(node)}));
  }

  /** @param {import("./api.js").Fingers} table */
  #fingersOf({token, fingers}) {
    /** @type {(id: string, attributes: import("./dom.js").Attributes) => SVGElement} */
    const dot = (id, attributes) =>
      svg("circle", {
        transform: `translate(${at(this.#angleOf(id), RADIUS.chord)})`,
        ...attributes,
        ...tint(this.#ring.holderOf(id)),
      });
    const others = fingers.map((finger) => finger.token).filter((other) => other !== token);
    return [
      ...others.map((other) =>
        svg("path", {class: "finger", d: this.#chord(token, other, RADIUS.chord)}),
      ),
      ...others.reverse().map((other) => dot(other, {r: 9})),
      dot(token, {r: 11, class: "origin"}),
    ];
  }

  /** @param {Trail} trail */
  #hops({id, path, owner}) {
    const stops = path.at(-1) === owner ? path : [...path, owner];
    const numbered = stops.length <= MOST_NUMBERED_STOPS;
    /** @type {(index: number) => import("./dom.js").Attributes} */
    const look = (index) => ({
      "--order": index * Math.min(1, 6 / stops.length),
      ...tint(this.#ring.holderOf(stops[index])),
    });
    const key = this.#angleOf(id);
    const angles = stops.map((token) => this.#angleOf(token));
    const shown = numbered ? spread(angles, STOP_TURNS) : angles;
    return [
      ...shown.slice(1).map((to, index) =>
        svg("path", {
          d: chordPath(shown[index], to, RADIUS.stop),
          ...look(index),
          ...(index + 1 < path.length ? {class: "hop", pathLength: 1} : {class: "answer"}),
        }),
      ),
      ...shown.map((angle, index) =>
        svg(
          "g",
          {class: "stop", ...look(index)},
          svg("path", {
            class: "tether",
            d: `M${at(angle, RADIUS.stop)}L${at(angles[index], RADIUS.chord + 8)}`,
          }),
          svg(
            "g",
            {transform: `translate(${at(angle, RADIUS.stop)})`},
            svg("circle", {r: numbered ? 19 : 7}),
            svg("text", {}, !numbered ? "" : index === stops.length - 1 ? "✓" : String(index)),
          ),
        ),
      ),
      svg("path", {
        class: "pin",
        d: `M${at(key, RADIUS.replicas - REPLICAS_WIDTH)}L${at(key, 460)}L${at(key - 0.004, 484)}L${at(key + 0.004, 484)}L${at(key, 460)}`,
      }),
    ];
  }

  /** @param {MouseEvent} event */
  #arcUnder({clientX, clientY}) {
    const box = byId("ring").getBoundingClientRect();
    const [x, y] = [(clientX - box.x) / box.width - 0.5, (clientY - box.y) / box.height - 0.5];
    const radius = 1000 * Math.hypot(x, y);
    if (radius < RADIUS.chord || radius > RADIUS.scale) return undefined;
    return this.#ring.arcAt(this.#lens.placeAt(wrap(Math.atan2(x, -y) / (2 * Math.PI))));
  }

  /** @param {number | undefined} arc */
  #pointAt(arc) {
    this.#pointedArc = arc;
    byId("ring").classList.toggle("pointing", arc !== undefined);
    fill(byId("pointer"), [
      svg("path", {
        "stroke-width": 14,
        d: this.#arcsWhere((other) => other === arc, RADIUS.trouble),
      }),
    ]);
    fill(byId("hub"), this.#caption());
  }

  #caption() {
    const ring = this.#ring;
    /** @type {(...children: import("./dom.js").Child[]) => HTMLElement} */
    const line = (...children) => html("p", {}, ...children);
    if (this.#pointedArc !== undefined) {
      const arc = this.#pointedArc;
      return [
        html("strong", {}, nodeLabel(ring.replicas[arc][0])),
        line(`owns ${percent(ring.places[arc] - ring.startOf(arc))} of the ring here, up to`),
        html("p", {class: "id"}, ring.tokens[arc]),
      ];
    }
    if (this.#trail) {
      return [
        html("strong", {}, html("bdi", {}, this.#trail.key)),
        line(`found in ${counted(this.#trail.path.length - 1, "hop")}`),
        line(
          this.#lens.power > 1 ? `this stretch is magnified ${whole(this.#lens.power)} times` : "",
        ),
      ];
    }
    const holder = ring.holderOf(this.#fingers?.token ?? "");
    return [
      html("strong", {}, counted(ring.tokens.length, "token")),
      ...(holder ? [line("with the fingers of"), line(nodeLabel(holder))] : []),
    ];
  }
}
