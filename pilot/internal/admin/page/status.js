// @ts-check
// Names and messages come from clients and users, so they only ever become text nodes.

/**
 * @typedef {Node | string} Content
 * @typedef {{severity: string, object: Record<string, string | number>, field?: string, cause: string, effect: string}} Finding
 * @typedef {{name: string, up: boolean, staleSeconds: number, error?: string}} Source
 * @typedef {{node: string, address: string, type: string, behindSeconds?: number, rejection?: string}} StreamIssue
 * @typedef {{version: string, notReady?: string, sources: Source[], streams: number, troubled: StreamIssue[], findings: Finding[]}} Status
 * @typedef {{shard: string, zone: string, ready: number, notReady?: number}} Group
 * @typedef {{host: string, ports: number[], groups: Group[]}} Service
 * @typedef {{proxy: string, address: string}} Stream
 * @typedef {{start: string, count: number, p50: number, p99: number}} Point
 * @typedef {{rule: string, lostBecause?: string}} Verdict
 * @typedef {{name?: string, match: string, targets: {cluster: string, percent: number}[], policy?: string[]}} Route
 * @typedef {{address: string, shard: string, workload?: string, locality?: string, priority: number, weight: number, leftOut?: string, transport?: string}} Endpoint
 * @typedef {{name: string, balancer: string, transport: string, destinationRules?: Verdict[], endpoints: Endpoint[] | null}} Cluster
 * @typedef {Route & {gateway: string, listener: string, host: string, url: string, rule?: string, endpoints: number[]}} GatewayRoute
 * @typedef {{problem?: string, path?: {of: string, chosen: string}[], service?: string, virtualServices?: Verdict[], routes?: Route[], clusters?: Cluster[]}} Explanation
 */

/** Lists are cut here, and search finds the rest. That keeps a large mesh quick. */
const MOST_ROWS = 100;
const REFRESH_MS = 10_000;
const HISTORY_MS = 30 * 60_000;
const ZONE_COLOURS = ["#2f6fd0", "#17855b", "#a5620c", "#8250c8", "#0d7f91", "#b8407e", "#667516", "#7a5a48"];

const search = /** @type {HTMLInputElement} */ (document.getElementById("search"));
const question = /** @type {HTMLFormElement} */ (document.getElementById("question"));

/** @type {{status: Status, services: Service[], streams: Stream[], latency: Point[], gateways: GatewayRoute[]} | undefined} */
let state;

/** @param {string} tag @param {string} className @param {...Content} content */
function el(tag, className, ...content) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...content);
  return element;
}

/** @param {string} id @param {...Content} content */
function show(id, ...content) {
  document.getElementById(id)?.replaceChildren(...content);
}

/** @template T @param {string[]} headings @param {T[]} items @param {(item: T) => Content[]} cells @param {string} none */
function table(headings, items, cells, none) {
  if (items.length === 0) return el("p", "quiet", none);
  const row = (/** @type {string} */ tag, /** @type {Content[]} */ all) => el("tr", "", ...all.map((cell) => el(tag, "", cell)));
  const rows = items.slice(0, MOST_ROWS).map((item) => row("td", cells(item)));
  const rest = items.length > MOST_ROWS ? el("p", "quiet", `and ${items.length - MOST_ROWS} more`) : "";
  return el("div", "", el("table", "", row("th", headings), ...rows), rest);
}

/** @template T @param {T[]} items @param {(item: T) => string} text */
function matching(items, text) {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  return words.length === 0 ? items : items.filter((item) => words.every((word) => text(item).toLowerCase().includes(word)));
}

/** @param {string} path */
async function get(path) {
  const response = await fetch(`debug/${path}`);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** @param {string} text @param {string} target */
function explainLink(text, target) {
  const button = el("button", "link", text);
  button.title = "Explain this target";
  button.addEventListener("click", () => {
    /** @type {HTMLInputElement} */ (question.elements.namedItem("target")).value = target;
    question.requestSubmit();
  });
  return button;
}

/** A box, with lines to the boxes that follow it. @param {HTMLElement} box @param {HTMLElement[]} next */
function fork(box, next) {
  return el("div", "fork", box, next.length > 0 ? el("div", "prongs", ...next) : "");
}

/** @param {GatewayRoute[]} all */
function renderGateways(all) {
  const section = /** @type {HTMLElement} */ (document.getElementById("gateways")?.parentElement);
  section.hidden = all.length === 0;
  const found = matching(all, (r) => [r.gateway, r.host, r.rule, r.match, ...r.targets.map((t) => t.cluster)].join(" "));
  const route = (/** @type {GatewayRoute} */ r) => fork(
    el("div", "box route", explainLink(r.host, r.url), r.match, el("div", "quiet", [r.rule, ...(r.targets.length > 0 ? [] : r.policy ?? [])].filter(Boolean).join("; "))),
    r.targets.map((t, i) => fork(el("div", "box backend", `${Number(t.percent.toFixed(2))}% ${t.cluster} `,
      el("span", r.endpoints[i] > 0 ? "good" : "error", `endpoints: ${r.endpoints[i]}`)), [])));
  /** @type {Map<string, GatewayRoute[]>} */
  const listeners = new Map();
  for (const r of found.slice(0, MOST_ROWS)) listeners.set(r.gateway + r.listener, [...(listeners.get(r.gateway + r.listener) ?? []), r]);
  show("gateways",
    ...[...listeners.values()].map((routes) => fork(el("div", "box gateway", routes[0].gateway, el("div", "quiet", routes[0].listener)), routes.map(route))),
    el("p", "quiet", found.length > MOST_ROWS ? `and ${found.length - MOST_ROWS} more` : found.length > 0 ? "" : "No route matches."));
}

/** @param {Service[]} services */
function renderServices(services) {
  const zones = [...new Set(services.flatMap((s) => s.groups.map((g) => g.zone)))].sort();
  const bar = (/** @type {string} */ zone, /** @type {string} */ text) => {
    const element = el("span", "bar", text);
    element.style.background = zone ? ZONE_COLOURS[zones.filter(Boolean).indexOf(zone) % ZONE_COLOURS.length] : "#6b7482";
    return element;
  };
  const bars = (/** @type {Group} */ group) =>
    [group.ready, group.notReady ?? 0].flatMap((count, out) => {
      if (count === 0) return [];
      const element = out ? el("span", "bar out", String(count)) : bar(group.zone, String(count));
      element.style.minWidth = `${Math.min(Math.sqrt(count) * 16, 240)}px`;
      element.title = `${count} ${out ? "not ready" : "ready"} in ${group.zone || "no zone"}`;
      return [element];
    });
  const picture = (/** @type {Service} */ service) => {
    const shards = [...new Set(service.groups.map((g) => g.shard))].map((shard) =>
      el("span", "shard", el("span", "quiet", shard), ...service.groups.filter((g) => g.shard === shard).flatMap(bars)));
    return shards.length > 0 ? el("div", "", ...shards) : el("span", "quiet", "no endpoints");
  };
  const ports = (/** @type {Service} */ service) => el("span", "", ...service.ports.map((port) => explainLink(String(port), `${service.host}:${port}`)));
  const found = matching(services, (s) => [s.host, ...s.groups.flatMap((g) => [g.shard, g.zone])].join(" "));
  const legend = zones.slice(0, 24).map((zone) => bar(zone, zone || "no zone"));
  show("services",
    el("p", "legend", ...legend, el("span", "bar out", "not ready")),
    table(["Host", "Ports", "Workloads"], found, (s) => [s.host, ports(s), picture(s)], "No service matches."));
}

/** @param {Point[]} points */
function renderLatency(points) {
  if (points.length === 0) return show("latency", el("p", "quiet", "No change has reached a client in the last 30 minutes."));
  const shape = (/** @type {string} */ tag, /** @type {Record<string, string | number>} */ attributes, /** @type {Content[]} */ ...content) => {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
    element.append(...content);
    return element;
  };
  const [left, right, floor, now] = [48, 600, 112, Date.now()];
  const span = Math.min(HISTORY_MS, Math.max(120_000, now - Date.parse(points[0].start)));
  const y = (/** @type {number} */ seconds) => floor - (Math.log10(seconds) + 4) * 20;
  const width = ((right - left) * 10_000) / span;
  const chart = shape("svg", { viewBox: "0 0 620 132", role: "img", "aria-label": "Latency percentiles over time" });
  for (const [seconds, label] of /** @type {[number, string][]} */ ([[0.001, "1 ms"], [0.01, "10 ms"], [0.1, "100 ms"], [1, "1 s"], [10, "10 s"]])) {
    chart.append(shape("line", { x1: left, x2: right, y1: y(seconds), y2: y(seconds) }), shape("text", { x: 0, y: y(seconds) + 4 }, label));
  }
  for (const point of points) {
    const x = right - ((right - left) * (now - Date.parse(point.start))) / span;
    const title = `${point.count} ACKs: half within ${point.p50 * 1000} ms, 99% within ${point.p99 * 1000} ms`;
    for (const key of /** @type {const} */ (["p99", "p50"])) {
      chart.append(shape("rect", { class: key, x, y: y(point[key]), width: Math.min(width * 0.85, right - x), height: floor - y(point[key]) }, shape("title", {}, title)));
    }
  }
  chart.append(
    shape("text", { x: left, y: 128 }, `${Math.round(span / 60_000)} min ago`),
    shape("text", { x: right, y: 128, "text-anchor": "end" }, "dark: median, light: 99th percentile"));
  show("latency", chart);
}

/** @param {Status} status @param {Stream[]} streams */
function renderClients(status, streams) {
  /** @type {Map<string, string>} */
  const problems = new Map();
  for (const t of status.troubled) {
    problems.set(t.node + t.address, t.rejection ? `rejected ${t.type}: ${t.rejection}` : `${Math.round(t.behindSeconds ?? 0)} s behind on ${t.type}`);
  }
  const problem = (/** @type {Stream} */ s) => problems.get(s.proxy + s.address) ?? "";
  const found = matching(streams, (s) => `${s.proxy} ${s.address} ${problem(s)}`).toSorted((a, b) => Number(!problem(a)) - Number(!problem(b)));
  show("clients", table(["Node", "State"], found,
    (s) => [s.proxy, problem(s) ? el("span", "error", problem(s)) : el("span", "good", "in\u00a0sync")], "No client matches."));
}

/** @param {Finding} finding */
function findingText({ object: o, field, cause, effect }) {
  const place = [o.file, o.line].filter(Boolean).join(":");
  const name = [o.kind, [o.namespace, o.name].filter(Boolean).join("/")].filter(Boolean).join(" ");
  return `${[place, name, field, cause].filter(Boolean).join(": ")}; ${effect}`;
}

function render() {
  if (!state) return;
  const { status, services, streams, latency, gateways } = state;
  show("summary", status.notReady ? el("span", "error", status.notReady) : el("span", "good", "ready"),
    el("span", "quiet", ` · ${status.version} · services: ${services.length} · streams: ${status.streams}`));
  show("sources", table(["Source", "State", ""], status.sources, (s) => [
    s.name, s.up ? el("span", "good", "up") : el("span", "error", `stale for ${Math.round(s.staleSeconds)} s`), s.error ?? "",
  ], "None."));
  renderLatency(latency);
  renderServices(services);
  renderGateways(gateways);
  renderClients(status, streams);
  show("findings", table(["Severity", "Finding"], matching(status.findings, findingText),
    (f) => [el("span", f.severity === "error" ? "error" : "warning", f.severity), findingText(f)], "None."));
}

/** @param {Verdict[] | undefined} verdicts */
function verdictLines(verdicts = []) {
  return verdicts.map((v) => (v.lostBecause ? el("p", "quiet", `Not by ${v.rule}: ${v.lostBecause}`) : el("p", "", `By ${v.rule}`)));
}

/** @param {Explanation} e @returns {Content[]} */
function explanation(e) {
  if (e.problem) return [el("p", "error", e.problem)];
  return [
    el("h3", "", e.path ? e.path.map((step) => step.chosen).join(" → ") : `Routes of ${e.service ?? "a host without a service"}`), ...verdictLines(e.virtualServices),
    table(["Match", "Goes to", "Policy"], e.routes ?? [], (r) => [
      r.match, el("div", "", ...r.targets.map((t) => el("div", "", `${Number(t.percent.toFixed(2))}% ${t.cluster}`))), (r.policy ?? []).join("; "),
    ], "None, so every call fails."),
    ...(e.clusters ?? []).flatMap((c) => [
      el("h3", "", `${c.name}: ${c.balancer}, ${c.transport}`), ...verdictLines(c.destinationRules),
      table(["Address", "Shard", "Workload", "Locality", "Traffic"], c.endpoints ?? [], (p) => [
        p.address, p.shard, p.workload ?? "", p.locality ?? "",
        p.leftOut ? el("span", "quiet", `none: ${p.leftOut}`) : el("span", "good", [`priority ${p.priority}, weight ${p.weight}`, p.transport].filter(Boolean).join(", ")),
      ], "No endpoints, so its calls fail."),
    ]),
  ];
}

async function refresh() {
  try {
    if (!state || !document.hidden) {
      const [status, services, streams, latency, gateways] = await Promise.all(["status", "services", "syncz", "latency", "gateways"].map(get));
      state = { status, services, streams, latency, gateways };
      render();
    }
  } catch (error) {
    show("summary", el("span", "error", `Cannot reach pilotd, so what is shown is old. ${error}`));
  }
  setTimeout(refresh, REFRESH_MS);
}

search.addEventListener("input", render);
question.addEventListener("submit", async (event) => {
  event.preventDefault();
  const query = new URLSearchParams([...new FormData(question)].map(([name, value]) => [name, String(value).trim()]));
  try {
    show("explanation", ...explanation(await get(`explain?${query}`)));
  } catch (error) {
    show("explanation", el("p", "error", error instanceof Error ? error.message : String(error)));
  }
});
refresh();
