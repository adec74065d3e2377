// Pools, and who holds their slots.

import { instanceName } from "../lib/format.js";
import { useQuery } from "../lib/query.js";
import { linkTo } from "../lib/route.js";
import { html } from "../lib/view.js";
import { Heading, Table } from "../parts/content.js";
import { offsetOf, PAGE, Pager } from "../parts/controls.js";
import { Loaded } from "../parts/feedback.js";

const HOLDERS_SHOWN = 4;

function holder(task) {
  return html`<p class="titled">
    <a href=${linkTo(task)}>${task.dag_id} / ${instanceName(task)}</a>
    <span class="muted">${task.run_id}</span>
  </p>`;
}

const COLUMNS = {
  Pool: (pool) =>
    html`<b class="strong">${pool.name}</b>
      <p class="muted clipped">${pool.description}</p>`,
  "Slots in use": ({ used, slots }) =>
    slots === null
      ? `${used.toLocaleString()}, with no limit`
      : html`<div class="titled">
          <progress max=${slots || 1} value=${used} aria-hidden="true" />${used} of ${slots}
        </div>`,
  Queued: (pool) => pool.queued.toLocaleString(),
  Rate: (pool) => (pool.rate ? `${pool.rate} a second` : "Any"),
  "Held longest by": (pool) => pool.holders.slice(0, HOLDERS_SHOWN).map(holder),
};

export function Pools({ query }) {
  const offset = offsetOf(query);
  return html`<div class="page">
    <${Heading} title="Pools" about="Limits that tasks share across DAGs." />
    <${Loaded} query=${useQuery("ui/pools", { limit: PAGE, offset })}>
      ${({ items, total }) =>
        html`<${Table} columns=${COLUMNS} rows=${items} />
          <${Pager} offset=${offset} shown=${items.length} total=${total} />`}
    <//>
  </div>`;
}
