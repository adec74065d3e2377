// States, as a mark alone or with its name.

import { words } from "../lib/format.js";
import { html } from "../lib/view.js";
import { Icon } from "./icon.js";

const NAMES = { none: "Not started", deferred: "Waiting" };

export const stateName = (state) => NAMES[state] ?? words(state);

// Whatever holds it must name the state for those who cannot see it.
export function Mark({ state }) {
  return html`<span class="mark" data-state=${state}><${Icon} name=${state} /></span>`;
}

export function State({ state }) {
  return html`<span class="state" data-state=${state}><${Mark} state=${state} />${stateName(state)}</span>`;
}

export function Legend({ states }) {
  return html`<p class="legend">${states.map((state) => html`<${State} state=${state} />`)}</p>`;
}
