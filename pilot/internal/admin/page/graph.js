// @ts-check
// The service graph. It draws a bounded part of any mesh: the edges that fail, then the busiest, or those of one chosen node.

import { el, matching, shape, show } from "./dom.js";

/**
 * @typedef {{workload: string, namespace: string, service: string, calls: number, errors: number, drops: number}} Edge
 * @typedef {{from: string, to: string, calls: number, failing: number}} Link
 * @typedef {{x: number, y: number}} Place
 */

const MOST_LINKS = 40;
const MOST_COLUMNS = 5;
const [BOX_WIDTH, BOX_HEIGHT, COLUMN, ROW] = [170, 22, 250, 30];

/** The node whose links alone are shown, or "". */
let focus = "";

/** A Service has the name of the workload that is called as it is, so that a chain of calls is drawn as one. @param {Edge} edge @returns {Link} */
function linkOf(edge) {
  return {
    from: `${edge.workload}.${edge.namespace}`, to: edge.service.replace(/\.svc\..*$/, ""),
    calls: edge.calls, failing: (edge.errors + edge.drops) / edge.calls,
  };
}

/** @param {Link} link */
const health = (link) => (link.failing >= 0.05 ? "error" : link.failing > 0 ? "warning" : "good");

/** @param {Link} link */
const describe = (link) => `${link.from} → ${link.to}: ${Number(link.calls.toPrecision(3))} calls/s, ${Number((100 * link.failing).toPrecision(3))}% fail`;

/** Puts each node to the right of its callers, as far as cycles and the width allow. @param {Link[]} links */
function arrange(links) {
  /** @type {Map<string, number>} */
  const columns = new Map(links.flatMap((link) => [[link.from, 0], [link.to, 0]]));
  const columnOf = (/** @type {string} */ node) => columns.get(node) ?? 0;
  if (columns.has(focus)) {
    for (const link of links) if (link.from === focus) columns.set(link.to, 2);
    columns.set(focus, 1);
  } else {
    for (let round = 1; round < MOST_COLUMNS; round++) {
      const before = new Map(columns);
      for (const link of links) if (link.from !== link.to) columns.set(link.to, Math.max(columnOf(link.to), (before.get(link.from) ?? 0) + 1));
    }
  }
  const used = [...new Set(columns.values())].sort();
  const rows = used.map(() => 0);
  /** @type {Map<string, Place>} */
  const places = new Map();
  for (const node of columns.keys()) {
    const column = used.indexOf(columnOf(node));
    places.set(node, { x: 1 + column * COLUMN, y: 1 + rows[column]++ * ROW });
  }
  return { places, width: used.length * COLUMN, height: Math.max(...rows) * ROW };
}

/** @param {Link} link @param {Place} from @param {Place} to @param {number} busiest */
function curve(link, from, to, busiest) {
  const [x1, y1, x2, y2] = [from.x + BOX_WIDTH, from.y + BOX_HEIGHT / 2, to.x, to.y + BOX_HEIGHT / 2];
  const bend = (COLUMN - BOX_WIDTH) / 2;
  return shape("path", {
    class: health(link), d: `M${x1},${y1} C${x1 + bend},${y1} ${x2 - bend},${y2} ${x2},${y2}`, "stroke-width": 1 + 4 * Math.sqrt(link.calls / busiest),
  }, shape("title", {}, describe(link)));
}

/** @param {string} node @param {Place} place @param {() => void} choose */
function box(node, place, choose) {
  const longest = 26;
  const group = shape("g", { class: node === focus ? "node focus" : "node", transform: `translate(${place.x},${place.y})`, tabindex: 0, role: "button" },
    shape("title", {}, node), shape("rect", { width: BOX_WIDTH, height: BOX_HEIGHT, rx: 4 }),
    shape("text", { x: 6, y: 15 }, node.length > longest ? `${node.slice(0, longest - 1)}…` : node));
  group.addEventListener("click", choose);
  group.addEventListener("keydown", (event) => event.key === "Enter" && choose());
  return group;
}

/** @param {Edge[]} edges the busiest first */
export function renderGraph(edges) {
  const section = /** @type {HTMLElement} */ (document.getElementById("graph")?.parentElement);
  section.hidden = edges.length === 0;
  const all = edges.map(linkOf);
  const own = all.filter((link) => link.from === focus || link.to === focus);
  const found = own.length > 0 ? own : matching(all, (link) => `${link.from} ${link.to}`);
  const links = found.toSorted((a, b) => b.calls * b.failing - a.calls * a.failing).slice(0, MOST_LINKS);
  if (links.length === 0) return show("graph", el("p", "quiet", "No call matches."));

  const choose = (/** @type {string} */ node) => () => {
    focus = node === focus ? "" : node;
    renderGraph(edges);
  };
  const { places, width, height } = arrange(links);
  const at = (/** @type {string} */ node) => /** @type {Place} */ (places.get(node));
  const busiest = Math.max(...links.map((link) => link.calls));
  const back = el("button", "link", "Show all");
  back.addEventListener("click", choose(""));
  const shown = links.length < found.length ? `${links.length} of ${found.length} connections: those that fail, then the busiest. ` : "";
  show("graph",
    el("p", "quiet", own.length > 0 ? back : "", `${shown}Choose a service to see its callers and what it calls.`),
    shape("svg", { width, height, role: "img", "aria-label": "Calls between services" },
      ...links.map((link) => curve(link, at(link.from), at(link.to), busiest)), ...[...places].map(([node, place]) => box(node, place, choose(node)))),
    ...links.filter((link) => own.length > 0 || link.failing > 0).slice(0, 10).map((link) => el("p", health(link), describe(link))));
}
