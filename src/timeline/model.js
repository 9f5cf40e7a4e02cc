"use strict";
// What an episode's times mean. Times are microseconds since 1970.

const STAGES = ["installed", "started", "hydrated", "blocked", "unblocked", "written", "dropped"];
const PHASES = ["queued", "hydrating", "hydrated", "blocked", "writing", "written"];
const MARKS = { dropped: "■", lost: "✕", superseded: "↻" };

const keyOf = (e) => JSON.stringify([e.replica, e.run, e.export_id, e.dataflow_id]);
const isoTime = (micros) =>
  new Date(micros / 1000).toISOString().replace("T", " ").replace("Z", " UTC");

function duration(micros) {
  const short = (value) => String(Number(value.toPrecision(4)));
  const two = (big, bigName, small, smallName) => {
    const rest = Math.floor((micros % big) / small);
    return Math.floor(micros / big) + bigName + (rest ? ` ${rest}${smallName}` : "");
  };
  if (micros === 0) return "0";
  if (micros < 1e3) return `${Math.round(micros)}µs`;
  if (micros < 1e6) return `${short(micros / 1e3)}ms`;
  if (micros < 6e7) return `${short(micros / 1e6)}s`;
  if (micros < 36e8) return two(6e7, "m", 1e6, "s");
  return micros < 864e8 ? two(36e8, "h", 6e7, "m") : two(864e8, "d", 36e8, "h");
}

// Adds the episode's `start`, its `last` event, its `end`, and the phases between.
function measure(episode, now) {
  const times = (stage) => episode.workers.map(([, at]) => at[stage]).filter((at) => at !== null);
  const starts = [];
  PHASES.forEach((phase, stage) => {
    if (!times(stage).length || (stage >= 2 && episode.hydrated_at === null)) return;
    const earliest = Math.min(...times(stage));
    starts.push([phase, stage >= 2 ? Math.max(earliest, episode.hydrated_at) : earliest]);
  });
  const last = STAGES.reduce((latest, _, stage) => Math.max(latest, ...times(stage)), -Infinity);
  const end = episode.fate === "live" ? Math.max(now, last) : last;
  const phases = starts.map(([name, from], at) => ({ name, from, to: starts[at + 1]?.[1] ?? end }));
  return { ...episode, start: starts[0][1], last, end, phases };
}

// Round steps for an axis that spans `span`.
function tickStep(span) {
  const steps = [1e6, 2e6, 5e6, 1e7, 3e7, 6e7, 12e7, 3e8, 6e8, 18e8, 36e8, 108e8, 216e8, 864e8];
  const power = 10 ** Math.floor(Math.log10(Math.max(span / 7, 1)));
  const decimal = [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= span / 7);
  if (decimal <= 1e6) return decimal;
  return steps.find((step) => step >= span / 7) ?? Math.ceil(span / 7 / 864e8) * 864e8;
}
