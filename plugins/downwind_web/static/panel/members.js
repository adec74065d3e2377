// The instances of a mapped task, and the tasks of a group.

import { instanceName, took } from "../lib/format.js";
import { useQuery } from "../lib/query.js";
import { go, here } from "../lib/route.js";
import { cellOf, memberCount } from "../lib/tree.js";
import { html } from "../lib/view.js";
import { Table } from "../parts/content.js";
import { Links, offsetOf, PAGE, Pager } from "../parts/controls.js";
import { Loaded } from "../parts/feedback.js";
import { State, stateName } from "../parts/state.js";
import { selecting } from "../parts/task-tools.js";

const OUTCOME = {
  State: (task) => html`<${State} state=${task.state} />`,
  Duration: (task) => task.ended && took(task),
};

export function Members({ ids, cell, query }) {
  const offset = offsetOf({ offset: query.from });
  const members = useQuery(
    "ui/instances",
    { ...ids, states: query.members, limit: PAGE, offset },
    { keep: true },
  );
  const total = memberCount(cell);
  const option = (state, name, count) => [
    state,
    html`${name} <span class="count">${count.toLocaleString()}</span>`,
  ];
  const options = [
    option(undefined, "All", total),
    ...Object.entries(cell.mapped).map(([state, count]) => option(state, stateName(state), count)),
  ];
  const columns = {
    Instance: (task) =>
      html`<a href=${here({ index: task.map_index, from: null })}>${instanceName(task)}</a>
        <p class="muted clipped narrow" title=${task.error}>${task.error}</p>`,
    ...OUTCOME,
  };
  function jump(event) {
    event.preventDefault();
    go(here({ index: event.target.elements.index.valueAsNumber, from: null }));
  }
  return html`<div class="toolbar">
      <${Links}
        label="State"
        options=${options}
        current=${query.members}
        href=${(state) => here({ members: state, from: null })}
      />
      <form onSubmit=${jump}>
        <input
          name="index"
          type="number"
          min="0"
          max=${total - 1}
          required
          placeholder="Index"
          aria-label="Go to a map index"
        />
      </form>
    </div>
    <${Loaded} query=${members}>
      ${({ items, total }) =>
        html`<${Table} columns=${columns} rows=${items} />
          <${Pager} name="from" offset=${offset} shown=${items.length} total=${total} />`}
    <//>`;
}

export function GroupMembers({ group, run, cells }) {
  const rows = group.children.map((item) => ({ ...item, state: "none", ...cellOf(item, cells) }));
  const columns = { Task: (item) => html`<a href=${selecting(run, item.id)}>${item.label}</a>`, ...OUTCOME };
  return html`${group.tooltip && html`<p class="doc">${group.tooltip}</p>`}<${Table}
      columns=${columns}
      rows=${rows}
    />`;
}
