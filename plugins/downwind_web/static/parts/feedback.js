// What shows when there is nothing, not yet anything, or something wrong.

import { html } from "../lib/view.js";
import { Icon } from "./icon.js";

export function Empty({ title, children }) {
  return html`<div class="empty">
    <h3>${title}</h3>
    <p>${children}</p>
  </div>`;
}

export function Problem({ children }) {
  return html`<div class="problem" role="alert">
    <${Icon} name="warning" />
    <div>${children}</div>
  </div>`;
}

// Its child is a function of the query's data. Data that has gone stale stays, under the error.
export function Loaded({ query: { data, error }, children }) {
  if (data === undefined && !error) return html`<p class="loading" role="status">Loading…</p>`;
  return [error && html`<${Problem}>${error.message}<//>`, data !== undefined && children(data)];
}
