import {getKeyCounts, getOverview, messageOf} from "./api.js";
import {byId, fill} from "./dom.js";
import {Inspector} from "./inspector.js";
import {Ring} from "./model.js";
import {Trends, showHealth, showStatus} from "./panels.js";

const REFRESH_MS = 1000;

/** @type {import("./api.js").Overview | undefined} */ let overview;
/** @type {Ring | undefined} */ let ring;
/** @type {Inspector | undefined} */ let inspector;
/** @type {import("./api.js").KeyCounts} */ let counts = {};
const trends = new Trends();

function show() {
  if (overview && ring && inspector) showStatus(overview, ring, counts, trends, inspector.token);
}

async function refresh() {
  const answer = await getOverview(ring?.digest ?? "").catch(messageOf);
  const failed = typeof answer === "string";
  const main = /** @type {HTMLElement} */ (document.querySelector("main"));
  byId("outage").hidden = !failed;
  main.classList.toggle("stale", failed);
  if (failed) {
    overview = undefined;
    fill(byId("outage"), [
      `Waiting: ${answer}.${ring ? " Below is the ring as it was last seen." : ""}`,
    ]);
    return showHealth("Waiting", "warn");
  }
  overview = answer;
  if (answer.placement) ring = new Ring(answer, answer.placement);
  if (!ring) return;
  main.hidden = false;
  trends.add(answer);
  inspector ??= new Inspector(ring, show);
  inspector.update(ring, answer);
  show();
}

// Counting may be slow, so nothing else waits for it.
async function recount() {
  counts = await getKeyCounts().catch(() => counts);
  show();
}

/** The node surveys the ring only when asked, so a hidden page doesn't ask. @param {() => Promise<void>} task */
async function repeat(task) {
  try {
    if (!document.hidden) await task();
  } finally {
    setTimeout(repeat, REFRESH_MS, task);
  }
}

repeat(refresh);
repeat(recount);
