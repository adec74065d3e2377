// The four signals over the last minutes.

import { roughDuration, round, words } from "../lib/format.js";
import { useQuery } from "../lib/query.js";
import { html } from "../lib/view.js";
import { Chart } from "../parts/chart.js";
import { Heading } from "../parts/content.js";
import { Filter } from "../parts/controls.js";
import { Empty, Loaded } from "../parts/feedback.js";

const POINTS = 60;
const RANGES = [
  ["60", "1 min"],
  [undefined, "5 min"],
  ["900", "15 min"],
];
const LATENCIES = ["task_duration", "queue_wait", "schedule_delay", "commit", "loop_delay"];

export function Health({ query }) {
  const history = useQuery("ui/history", { last: query.seconds ?? 300 }, { keep: true });
  return html`<div class="page">
    <${Heading}
      title="Health"
      about="Load, errors, saturation and latency. Prometheus can scrape the same at /metrics."
    >
      <${Filter} label="Range" name="seconds" options=${RANGES} query=${query} />
    <//>
    <${Loaded} query=${history}>
      ${(samples) =>
        samples.length > 1
          ? html`<${Charts} samples=${samples} />`
          : html`<${Empty} title="The engine has just started" />`}
    <//>
  </div>`;
}

function Charts({ samples }) {
  const size = Math.ceil(samples.length / POINTS);
  const buckets = [...Map.groupBy(samples, ({ at }) => Math.floor(new Date(at) / 1000 / size)).values()];
  const times = buckets.map(([first]) => first.at);
  const sum = (bucket, read) => bucket.reduce((total, sample) => total + (read(sample) ?? 0), 0);
  const rate = (signal, name) =>
    buckets.map((bucket) => sum(bucket, (s) => s[signal][name]) / (sum(bucket, (s) => s.seconds) || 1));
  const peak = (read) =>
    buckets.map((bucket) =>
      bucket.map(read).reduce((most, value) => (value >= (most ?? 0) ? value : most), null),
    );
  const named = (names, values) => Object.fromEntries(names.map((name) => [words(name), values(name)]));
  const seen = (signal) => [...new Set(samples.flatMap((sample) => Object.keys(sample[signal])))].sort();
  const chart = (title, series, format = round, least = 1) =>
    html`<${Chart} title=${title} times=${times} series=${series} format=${format} least=${least} />`;
  const errors = seen("errors");
  const signals = {
    Load: [
      chart("Tasks a second", {
        Started: rate("load", "tasks_started"),
        Finished: rate("load", "tasks_finished"),
      }),
      chart("Runs a second", {
        Started: rate("load", "runs_started"),
        Finished: rate("load", "runs_finished"),
      }),
      chart(
        "Waits and polls a second",
        named(["waits", "polls"], (name) => rate("load", name)),
      ),
    ],
    "Errors and saturation": [
      chart(
        "Errors a second",
        errors.length ? named(errors, (name) => rate("errors", name)) : { "No errors": times.map(() => 0) },
      ),
      chart(
        "Share in use of the fullest",
        named(seen("saturation"), (name) => peak((s) => s.saturation[name])),
        (share) => `${round(share * 100)}%`,
      ),
      chart("Unfinished tasks", {
        Running: peak((s) => s.tasks.running),
        Scheduled: peak((s) => s.tasks.scheduled),
        Waiting: peak((s) => s.tasks.deferred),
      }),
    ],
    Latency: LATENCIES.map((name) =>
      chart(
        words(name),
        { Median: peak((s) => s.latency[name]?.[0]), p99: peak((s) => s.latency[name]?.[1]) },
        roughDuration,
        0.001,
      ),
    ),
  };
  return Object.entries(signals).map(
    ([title, charts]) =>
      html`<section class="signal">
        <h2>${title}</h2>
        <div class="charts">${charts}</div>
      </section>`,
  );
}
