import {html} from "./dom.js";

/** @typedef {import("./api.js").RingNode} RingNode */

const PALETTE = [
  "#7583ff",
  "#19c3b1",
  "#f062a6",
  "#f6c453",
  "#4db8ff",
  "#b57bff",
  "#ff8f5e",
  "#8fd14f",
];
const GOLDEN_ANGLE = 137.508;

/** A node keeps its colour for as long as the page is open. @type {Map<string, string>} */
const colours = new Map();

/** @param {RingNode} node */
export function colourOf(node) {
  const seen = colours.size;
  const colour =
    colours.get(node.id) ??
    PALETTE[seen] ??
    `oklch(${68 + (seen % 3) * 7}% 0.15 ${(seen * GOLDEN_ANGLE) % 360})`;
  colours.set(node.id, colour);
  return colour;
}

/** @type {(node: RingNode) => boolean} */
export const answers = (node) => node.state !== "down" && node.state !== "dead";

/** @type {(node: RingNode | undefined) => import("./dom.js").Attributes} */
export const tint = (node) => (node ? {"--colour": colourOf(node)} : {});

/** @type {(node: RingNode | undefined) => HTMLElement} */
export const nodeLabel = (node) =>
  html("span", {class: "node", ...tint(node)}, node?.address ?? "a new node");

/** The tokens, and the nodes that hold their arcs. Arc i ends at token i. */
export class Ring {
  /**
   * @param {import("./api.js").Overview} overview
   * @param {import("./api.js").Placement} placement
   */
  constructor({status, digest}, placement) {
    this.digest = digest;
    this.nodes = status.nodes;
    this.nodes.forEach(colourOf);
    this.bits = status.ring.bits;
    this.tokens = placement.tokens;
    this.indexes = new Map(this.tokens.map((token, index) => [token, index]));
    this.places = this.tokens.map((token) => this.placeOf(token));
    this.replicas = placement.nodes.map((indexes) => indexes.map((index) => this.nodes[index]));
    /** @type {Map<string, {tokens: string[], share: number}>} */
    this.holdings = new Map();
    this.replicas.forEach(([holder], index) => {
      const holding = this.holdings.get(holder.id) ?? {tokens: [], share: 0};
      holding.tokens.push(this.tokens[index]);
      holding.share += this.places[index] - this.startOf(index);
      this.holdings.set(holder.id, holding);
    });
  }

  /** How far round the ring an id is, from 0 to 1. @param {string} id */
  placeOf(id) {
    return Number(id) / 2 ** this.bits;
  }

  /** The first arc starts below 0. @param {number} arc */
  startOf(arc) {
    return arc === 0 ? this.places[this.places.length - 1] - 1 : this.places[arc - 1];
  }

  /** Clockwise, as a fraction of the ring. @param {string} from @param {string} to */
  distance(from, to) {
    return Number(BigInt.asUintN(this.bits, BigInt(to) - BigInt(from))) / 2 ** this.bits;
  }

  /** @param {number} place */
  arcAt(place) {
    return Math.max(
      0,
      this.places.findIndex((end) => end >= place),
    );
  }

  /** The first token at or after it. @param {bigint} id */
  ownerOf(id) {
    return this.tokens.find((token) => BigInt(token) >= id) ?? this.tokens[0];
  }

  /** @param {string} token @returns {RingNode | undefined} */
  holderOf(token) {
    return this.replicas[this.indexes.get(token) ?? -1]?.[0];
  }

  /** @param {string} id */
  node(id) {
    return this.nodes.find((node) => node.id === id);
  }
}
