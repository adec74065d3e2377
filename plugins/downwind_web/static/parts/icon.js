// Line drawings on a square of 16.

import { html } from "../lib/view.js";

const RING = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2Z";

export const SHAPES = {
  // States. Each has a shape of its own, so that none is told by colour alone.
  success: "m4 8.5 2.8 2.8L12 5.2",
  failed: "m4.8 4.8 6.4 6.4m0-6.4-6.4 6.4",
  running: "M5.5 4v8l6.5-4Z",
  deferred: "M4.8 3.5h6.4M4.8 12.5h6.4M5.5 3.5c0 4.5 5 4.5 5 9m0-9c0 4.5-5 4.5-5 9",
  up_for_retry: "M12 8.5a4 4 0 1 1-1.2-3.3L12 6.3M12 3.3v3H9",
  upstream_failed: "M2.8 8h6.4M6.7 5.2 9.5 8l-2.8 2.8M12.3 4v8",
  scheduled: "M4 8h.01M8 8h.01M12 8h.01",
  queued: "M4 8h.01M8 8h.01M12 8h.01",
  skipped: "m5 11.5 6-7",
  interrupted: "M8 4v5m0 3v.01",
  cleared: "M4.5 8h7",
  none: "",

  dags: "M2 6h3.5v4H2ZM10.5 2H14v4h-3.5ZM10.5 10H14v4h-3.5ZM5.5 8H8m2.5-4H8v8h2.5",
  runs: `${RING}M6.7 5.7v4.6L10.3 8Z`,
  waiting: "M4 2h8M4 14h8M5 2c0 6 6 6 6 12m0-12c0 6-6 6-6 12",
  dependencies: "m6.5 9.5 3-3M7 4.5l1-1a3.2 3.2 0 0 1 4.5 4.5l-1 1M9 11.5l-1 1A3.2 3.2 0 0 1 3.5 8l1-1",
  pools: "m8 2 6 3-6 3-6-3ZM2 8l6 3 6-3M2 11l6 3 6-3",
  health: "M1.5 8h3l2-5 3 10 2-5h3",
  asset: "M3 4c0-2.7 10-2.7 10 0S3 6.7 3 4v8c0 2.7 10 2.7 10 0V4M3 8c0 2.7 10 2.7 10 0",
  light:
    "M8 5.3a2.7 2.7 0 1 0 0 5.4 2.7 2.7 0 0 0 0-5.4ZM8 1.5v1m0 11v1M1.5 8h1m11 0h1M3.4 3.4l.7.7m7.8 7.8.7.7m0-9.2-.7.7m-7.8 7.8-.7.7",
  dark: "M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7Z",
  leave: "M6 2.5H3v11h3M6.5 8H14m-3-3 3 3-3 3",
  live: `${RING}M5.5 8.2l1.8 1.8 3.2-3.7`,
  warning: "M8 2.2 14.3 13.3H1.7ZM8 6.5v3m0 1.9v.01",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9Zm3.3 7.8 3.2 3.2",
  right: "m6 4 4 4-4 4",
  left: "m10 4-4 4 4 4",
  down: "m4 6 4 4 4-4",
  plus: "M3.5 8h9M8 3.5v9",
  minus: "M3.5 8h9",
  fit: "M2.5 6V2.5H6m4 0h3.5V6m0 4v3.5H10m-4 0H2.5V10",
};

export function Icon({ name, class: extra = "" }) {
  return html`<svg class=${`icon ${extra}`} viewBox="0 0 16 16" aria-hidden="true">
    <path d=${SHAPES[name]} />
  </svg>`;
}
