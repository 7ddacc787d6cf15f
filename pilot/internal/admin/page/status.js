// @ts-check

import { MOST_ROWS, el, matching, search, shape, show, table } from "./dom.js";
import { renderGraph } from "./graph.js";

/**
 * @typedef {Node | string} Content
 * @typedef {{severity: string, code: string, object: Record<string, string | number>, field?: string, cause: string, effect: string}} Finding
 * @typedef {{name: string, up: boolean, staleSeconds: number, error?: string, notes?: string[]}} Source
 * @typedef {{name: string, error?: string, version?: string, notReady?: string, streams: number, sources?: Source[]}} Replica
 * @typedef {{node: string, address: string, type: string, behindSeconds?: number, rejection?: string}} StreamIssue
 * @typedef {{role: string, subject: string, at: string, note?: string}} Expiry
 * @typedef {{version: string, notReady?: string, sources: Source[], expiries?: Expiry[], streams: number, troubled: StreamIssue[], findings: Finding[], replicas: Replica[]}} Status
 * @typedef {{shard: string, zone: string, ready: number, notReady?: number}} Group
 * @typedef {{host: string, ports: number[], groups: Group[]}} Service
 * @typedef {{proxy: string, address: string, replica: string}} Stream
 * @typedef {{start: string, count: number, p50: number, p99: number}} Point
 * @typedef {{rule: string, lostBecause?: string}} Candidate
 * @typedef {{name?: string, match: string, targets: {cluster: string, percent: number}[], policy?: string[], taken?: boolean}} Route
 * @typedef {{address: string, shard: string, workload?: string, locality?: string, priority: number, weight: number, leftOut?: string, transport?: string}} Endpoint
 * @typedef {{name: string, balancer: string, transport: string, destinationRules?: Candidate[], endpoints: Endpoint[] | null}} Cluster
 * @typedef {Route & {gateway: string, listener: string, host: string, url: string, rule?: string, endpoints: number[]}} GatewayRoute
 * @typedef {{workloads: string[], count: number, percent: number, kind: string, clientSends: string, serverTakes?: string, authorization?: string}} Servers
 * @typedef {{request: string, identity?: string, route?: string, servers?: Servers[]}} Call
 * @typedef {{percent: number, cause: string, object?: Finding["object"], field?: string}} Cause
 * @typedef {{outcome: string, failingPercent: number, causes?: Cause[], assumptions?: string[]}} Verdict
 * @typedef {{call?: Call, verdict: Verdict, problem?: string, path?: {of: string, chosen: string}[], service?: string, virtualServices?: Candidate[], routes?: Route[], clusters?: Cluster[]}} Explanation
 */

const REFRESH_MS = 10_000;
const HISTORY_MS = 30 * 60_000;
const ZONE_COLOURS = ["#2f6fd0", "#17855b", "#a5620c", "#8250c8", "#0d7f91", "#b8407e", "#667516", "#7a5a48"];

const question = /** @type {HTMLFormElement} */ (document.getElementById("question"));

/** @type {{status: Status, services: Service[], streams: Stream[], latency: Point[], gateways: GatewayRoute[], traffic: import("./graph.js").Edge[]} | undefined} */
let state;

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
    r.targets.map((t, i) => fork(el("div", "box backend", `${percent(t.percent)} ${t.cluster} `,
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
  const found = matching(streams, (s) => `${s.proxy} ${s.address} ${s.replica} ${problem(s)}`).toSorted((a, b) => Number(!problem(a)) - Number(!problem(b)));
  show("clients", table(["Node", "State", "Replica"], found,
    (s) => [s.proxy, problem(s) ? el("span", "error", problem(s)) : el("span", "good", "in\u00a0sync"), s.replica], "No client matches."));
}

/** @param {Finding["object"]} o @param {...(string | undefined)} more */
function placeText(o, ...more) {
  const name = [o.kind, [o.namespace, o.name].filter(Boolean).join("/")].filter(Boolean).join(" ");
  return [[o.file, o.line].filter(Boolean).join(":"), name, ...more].filter(Boolean).join(": ");
}

/** @param {Finding} finding */
function findingText({ object, field, cause, effect, code }) {
  return `${placeText(object, field, cause)}; ${effect} [${code}]`;
}

/** @param {Replica} replica */
function replicaState({ error, notReady, sources = [] }) {
  const stale = sources.filter((source) => !source.up).map((source) => `${source.name} is stale`);
  const trouble = error ?? notReady ?? stale.join(", ");
  return trouble ? el("span", "error", trouble) : el("span", "good", "ready");
}

function render() {
  if (!state) return;
  const { status, services, streams, latency, gateways, traffic } = state;
  show("summary", status.notReady ? el("span", "error", status.notReady) : el("span", "good", "ready"),
    el("span", "quiet", ` · ${status.version} · services: ${services.length} · streams: ${status.streams}`));
  show("expiries", table(["Role", "Subject", "Expires", ""], status.expiries ?? [], (e) => [e.role, e.subject, e.at, e.note ?? ""], "This pilotd has no CA."));
  show("sources", table(["Source", "State", ""], status.sources, (s) => [
    s.name, s.up ? el("span", "good", "up") : el("span", "error", `stale for ${Math.round(s.staleSeconds)} s`), [s.error, ...(s.notes ?? [])].filter(Boolean).join("; "),
  ], "None."));
  show("replicas", table(["Replica", "Version", "Streams", "State"], status.replicas, (r) => [r.name, r.version ?? "", String(r.streams), replicaState(r)], "None."));
  renderGraph(traffic);
  renderLatency(latency);
  renderServices(services);
  renderGateways(gateways);
  renderClients(status, streams);
  show("findings", table(["Severity", "Finding"], matching(status.findings, findingText),
    (f) => [el("span", f.severity === "error" ? "error" : "warning", f.severity), findingText(f)], "None."));
}

/** @param {Candidate[] | undefined} candidates */
function candidateLines(candidates = []) {
  return candidates.map((v) => (v.lostBecause ? el("p", "quiet", `Not by ${v.rule}: ${v.lostBecause}`) : el("p", "", `By ${v.rule}`)));
}

/** @param {number} value */
const percent = (value) => `${Number(value.toFixed(2))}%`;

/** @param {Verdict} verdict */
function verdictLines({ outcome, failingPercent, causes = [], assumptions = [] }) {
  const colour = failingPercent === 0 ? "good" : failingPercent === 100 ? "error" : "warning";
  return [
    el("h3", colour, `The call ${outcome}${colour === "warning" ? `: ${percent(failingPercent)} of the time` : ""}`),
    ...causes.map((c) => el("p", "", c.cause, c.object ? el("span", "quiet", ` (change ${placeText(c.object, c.field)})`) : "")),
    ...assumptions.map((text) => el("p", "quiet", `Assuming that ${text}`)),
  ];
}

/** @param {Call} call */
function callLines({ request, identity, route, servers = [] }) {
  const names = (/** @type {Servers} */ s) => s.workloads.join(", ") + (s.count > s.workloads.length ? ` and ${s.count - s.workloads.length} more` : "");
  return [
    el("h3", "", [request, identity].filter(Boolean).join(" as ")), route ? el("p", "", `By ${route}`) : "",
    table(["Share", "Servers", "Client sends", "Server takes", "Authorization"], servers,
      (s) => [percent(s.percent), `${names(s)} (${s.kind})`, s.clientSends, s.serverTakes ?? "", s.authorization ?? ""], "It reaches no server."),
  ];
}

/** @param {Explanation} e @returns {Content[]} */
function explanation(e) {
  if (e.problem) return [el("p", "error", e.problem)];
  return [
    ...verdictLines(e.verdict), ...(e.call ? callLines(e.call) : []),
    el("h3", "", e.path ? e.path.map((step) => step.chosen).join(" → ") : `Routes of ${e.service ?? "a host without a service"}`), ...candidateLines(e.virtualServices),
    table(["Match", "Goes to", "Policy"], e.routes ?? [], (r) => [
      el(r.taken ? "b" : "span", "", r.match), el("div", "", ...r.targets.map((t) => el("div", "", `${percent(t.percent)} ${t.cluster}`))), (r.policy ?? []).join("; "),
    ], "None, so every call fails."),
    ...(e.clusters ?? []).flatMap((c) => [
      el("h3", "", `${c.name}: ${c.balancer}, ${c.transport}`), ...candidateLines(c.destinationRules),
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
      const [status, services, streams, latency, gateways, traffic] = await Promise.all(["status", "services", "clients", "latency", "gateways", "traffic"].map(get));
      state = { status, services, streams, latency, gateways, traffic };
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
