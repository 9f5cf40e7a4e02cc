"use strict";
// The data, as `insight/page` writes it, and its figures in words.
// Times are microseconds since 1970.

/**
 * @typedef {{replica: string, run: string, export_id: string, dataflow_id: string}} Key
 * @typedef {{name: string, from: number, to: number}} Phase
 * @typedef {{operator: string, address: ?string, location: ?string, busy_micros: number,
 *   workers: [number, number][]}} Operator
 * @typedef {{episode: Key, hydrated_at: number, took_micros: number}} Hydration
 * @typedef {{kind: string, address: ?string, explanation: string, advice: string,
 *   is_of_hydration: boolean}} Finding
 * @typedef {{why: string[], dependencies: {export_id: string, episode: ?Key}[],
 *   operators: Operator[], earlier: Hydration[], findings: Finding[], interior: ?Interior}} Explanation
 * @typedef {Key & {name: ?string, population: string, stage: string, fate: string,
 *   superseded: boolean, hydrated_at: ?number, details: ?string, cause: ?string,
 *   workers: [number, (?number)[]][], place: number, health: string, trouble: number,
 *   is_in_trouble: boolean, findings: string[], has_current_finding: boolean, clock_offset: ?number,
 *   took: ?number, installed_at: number, run_began_at: number,
 *   critical_step: ?number, silent_workers: number[], phases: Phase[], last_event_at: number,
 *   explanation: ?Explanation}} Episode
 * @typedef {{now: number, replicas: string[], matching: number, healths: Record<string, number>,
 *   has_expired: boolean, episodes: Episode[], opened?: Episode}} Timeline
 *
 * @typedef {{graph: ?Graph, focus: ?string, samples: Sample[]}} Interior
 * @typedef {{at: number, busy_millicores?: number, records?: number, bytes?: number,
 *   lag_millis?: number, process_memory?: number, memory_limit?: number}} Sample
 * @typedef {{operators: GraphOperator[], channels: Channel[],
 *   unlisted: Pick<GraphOperator, "now" | "hydration">, period: ?{until: number, micros: number}}} Graph
 * @typedef {{operator: string, address: string, location?: string, context?: string,
 *   callers?: string[], now?: Share[], hydration?: Share[], holds?: Hold[]}} GraphOperator
 * @typedef {{worker: number, busy_micros: number, records_in: number, records_out: ?number,
 *   records: ?number, bytes: ?number}} Share
 * @typedef {{cause: string, worker: ?number, explanation: ?string, worker_at: string[]}} Hold
 * @typedef {{from: number, to: number, from_port?: number, to_port?: number, records: ?number}} Channel
 */

const STAGES = ["installed", "started", "hydrated", "blocked", "unblocked", "written", "dropped"];
/** @type {[number, string][]} */
const UNITS = [
  [864e8, "d"],
  [36e8, "h"],
  [6e7, "m"],
];

/** @type {(key: Key) => string} */
const keyOf = (key) => JSON.stringify([key.replica, key.run, key.export_id, key.dataflow_id]);

/** @type {(episode: Episode) => number} */
const endOf = (episode) => episode.phases.at(-1)?.to ?? episode.installed_at;

/** @type {(count: number) => string} */
const grouped = (count) => count.toLocaleString("en");

const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** As `912M`. @type {(count: number) => string} */
const inShort = (count) => SHORT.format(count);

/** In powers of a thousand, as `why` has them. @type {(bytes: number) => string} */
function inBytes(bytes) {
  const units = ["B", "kB", "MB", "GB", "TB"];
  for (; bytes >= 999.5 && units.length > 1; units.shift()) bytes /= 1000;
  return `${bytes.toFixed(bytes < 9.95 && units[0] !== "B" ? 1 : 0)} ${units[0]}`;
}

/** @type {(kind: string) => string} */
const kindInWords = (kind) => kind.replaceAll("_", " ");

/** To the second, in UTC. @type {(micros: number) => string} */
const dateTime = (micros) => new Date(micros / 1000).toISOString().replace("T", " ").slice(0, -5);

/** With every digit, so that no two lengths read alike. @type {(micros: number) => string} */
function exactDuration(micros) {
  if (micros < 1e3) return micros ? `${micros}µs` : "0";
  if (micros < 1e6) return `${micros / 1e3}ms`;
  const parts = [];
  for (const [unit, name] of UNITS) {
    if (micros >= unit) parts.push(Math.floor(micros / unit) + name);
    micros %= unit;
  }
  return [...parts, ...(micros ? [`${micros / 1e6}s`] : [])].join(" ");
}

/** To four digits, or to two units. @type {(micros: number) => string} */
function duration(micros) {
  if (micros < 6e7) return exactDuration(Number(micros.toPrecision(4)));
  const unit = micros < 36e8 ? 1e6 : micros < 864e8 ? 6e7 : 36e8;
  return exactDuration(micros - (micros % unit));
}

/** To three digits, or to two units. @type {(micros: number) => string} */
const roughly = (micros) => duration(Number(micros.toPrecision(3)));

/**
 * Nobody saw the end of a lost episode's last phase.
 * @type {(episode: Episode, phase: Phase) => string}
 */
function phaseLength(episode, phase) {
  const isCut = episode.fate === "lost" && phase === episode.phases.at(-1);
  return (isCut ? "at least " : "") + duration(phase.to - phase.from);
}

/** How long it took to hydrate, or has tried. @type {(episode: Episode) => string} */
function tookInWords({ took, hydrated_at, fate }) {
  if (took === null) return "never";
  if (hydrated_at !== null) return duration(took);
  if (fate === "live") return `${duration(took)} so far`;
  return fate === "lost" ? `at least ${duration(took)}` : `not in ${duration(took)}`;
}
