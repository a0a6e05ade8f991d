// Angles are in turns, clockwise from the top.

/** @type {(turns: number) => number} */
export const wrap = (turns) => turns - Math.floor(turns);

/** @type {(angle: number, radius: number) => {x: number, y: number}} */
export const point = (angle, radius) => ({
  x: Math.round(100 * radius * Math.sin(2 * Math.PI * angle)) / 100,
  y: Math.round(-100 * radius * Math.cos(2 * Math.PI * angle)) / 100,
});

/** @param {number} angle @param {number} radius */
export function at(angle, radius) {
  const {x, y} = point(angle, radius);
  return `${x} ${y}`;
}

/** @param {number} from @param {number} to @param {number} radius */
export function arcPath(from, to, radius) {
  // An SVG arc can't be a whole circle.
  const ends = to - from > 0.4 ? [from + (to - from) / 3, to - (to - from) / 3, to] : [to];
  return (
    `M${at(from, radius)}` +
    ends.map((end) => `A${radius} ${radius} 0 0 1 ${at(end, radius)}`).join("")
  );
}

/** A curve inside the ring, which dips further the longer it is. @type {(from: number, to: number, radius: number) => string} */
export function chordPath(from, to, radius) {
  const apart = Math.min(wrap(to - from), wrap(from - to));
  const pull = radius * (1 - 0.72 * (2 * apart) ** 0.62);
  return `M${at(from, radius)}C${at(from, pull)} ${at(to, pull)} ${at(to, radius)}`;
}

/**
 * Moves angles back until each is at least `gap` before the next.
 * @param {number[]} angles In clockwise order.
 * @param {number} gap
 */
export function spread(angles, gap) {
  const moved = [...angles];
  for (let index = angles.length - 2, shift = 0; index >= 0; index--) {
    shift = Math.max(0, shift + gap - wrap(angles[index + 1] - angles[index]));
    moved[index] -= shift;
  }
  return moved;
}

/** Magnifies one stretch of the ring about its middle, and squeezes the rest to make room. */
export class Lens {
  static NONE = new Lens(0, 0.5, 0.5);

  /** @param {number} middle @param {number} span Of the ring. @param {number} shown Of the circle. */
  constructor(middle, span, shown) {
    this.middle = middle;
    this.span = span;
    this.shown = shown;
  }

  get power() {
    return this.shown / this.span;
  }

  /** @param {number} part From 0, for no magnification, to 1. */
  partly(part) {
    return new Lens(this.middle, this.span, this.span + (this.shown - this.span) * part);
  }

  /** Grows with `place`, also beyond 0 and 1. @param {number} place */
  angleOf(place) {
    const turns = Math.round(place - this.middle);
    const off = place - this.middle - turns;
    const inside = Math.min(Math.abs(off), this.span / 2);
    const outside = Math.abs(off) - inside;
    return (
      turns +
      this.middle +
      Math.sign(off) * (inside * this.power + (outside * (1 - this.shown)) / (1 - this.span))
    );
  }

  /** @param {number} angle */
  placeAt(angle) {
    return wrap(new Lens(this.middle, this.shown, this.span).angleOf(angle));
  }
}
