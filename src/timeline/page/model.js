"use strict";
// The data, as `insight/page` writes it, and its times in words.
// Times are microseconds since 1970.

/**
 * @typedef {{replica: string, run: string, export_id: string, dataflow_id: string}} Key
 * @typedef {{name: string, from: number, to: number}} Phase
 * @typedef {{operator: string, address: ?string, location: ?string, busy_micros: number,
 *   workers: [number, number][]}} Operator
 * @typedef {{episode: Key, hydrated_at: number, took_micros: number}} Hydration
 * @typedef {{why: string[], dependencies: {export_id: string, episode: ?Key}[],
 *   operators: Operator[], earlier: Hydration[]}} Explanation
 * @typedef {Key & {name: ?string, population: string, stage: string, fate: string,
 *   superseded: boolean, hydrated_at: ?number, details: ?string, cause: ?string,
 *   workers: [number, (?number)[]][], place: number, health: string, trouble: number,
 *   is_in_trouble: boolean, took: ?number, installed_at: number, run_began_at: number,
 *   critical_step: ?number, silent_workers: number[], phases: Phase[], last_event_at: number,
 *   explanation: ?Explanation}} Episode
 * @typedef {{now: number, replicas: string[], matching: number, healths: Record<string, number>,
 *   episodes: Episode[]}} Timeline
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
