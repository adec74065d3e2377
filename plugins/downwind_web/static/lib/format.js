// Numbers, times and names as people read them. Times are in the browser's zone.

const formatter = (options) => {
  const { format } = new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options });
  return (time) => format(new Date(time));
};
const [WHOLE, TENTHS] = [0, 1].map(
  (maximumFractionDigits) => new Intl.NumberFormat(undefined, { maximumFractionDigits }),
);
const TIME = { hour: "2-digit", minute: "2-digit", second: "2-digit" };
const DAY = { month: "short", day: "numeric" };

export const clock = formatter(TIME);
export const moment = formatter({ year: "numeric", ...DAY, ...TIME, timeZoneName: "short" });
export const shortMoment = formatter({ ...DAY, hour: "2-digit", minute: "2-digit" });

export const runDate = (run) => shortMoment(run.logical_date ?? run.run_after);

export function duration(seconds) {
  if (seconds === 0) return "0 s";
  if (seconds < 0.001) return `${round(seconds * 1e6)} µs`;
  if (seconds < 1) return `${round(seconds * 1000)} ms`;
  if (seconds < 60) return `${round(seconds)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  const hours = Math.floor(minutes / 60);
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} days`;
}

export function relative(time) {
  const seconds = (new Date(time) - Date.now()) / 1000;
  const size = Math.abs(seconds);
  if (size < 1) return "just now";
  const [unit, name] = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
    [1, "s"],
  ].find(([unit]) => size >= unit);
  const span = `${Math.floor(size / unit)} ${name}`;
  return seconds < 0 ? `${span} ago` : `in ${span}`;
}

// How long a run, an instance or a try took or has taken so far, in seconds.
export function elapsed({ started, ended }) {
  return started ? Math.max(((ended ? new Date(ended) : Date.now()) - new Date(started)) / 1000, 0) : null;
}

export const roughDuration = (seconds) => (seconds < 100 ? duration(seconds) : `${round(seconds / 60)} min`);
export const took = (item) => (item.started ? duration(elapsed(item)) : "");
export const round = (number) => (number < 10 ? TENTHS : WHOLE).format(number);
export const counted = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
export const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
export const instanceName = ({ task_id, map_index }) =>
  map_index >= 0 ? `${task_id}[${map_index}]` : task_id;
