// The toolbar of the grid, the graph and the timeline.

import { shortMoment } from "../lib/format.js";
import { go, here } from "../lib/route.js";
import { visibleItems } from "../lib/tree.js";
import { html } from "../lib/view.js";
import { Search } from "./controls.js";
import { stateName } from "./state.js";

export function TaskTools({ tree, groups, query, children }) {
  const areAllOpen = [...tree.groups.keys()].every(groups.isOpen);
  return html`<div class="toolbar">
    <${Search} label="Find a task" query=${query} />
    ${tree.groups.size > 0 && html`<button onClick=${() => groups.setAll(!areAllOpen)}>${areAllOpen ? "Collapse" : "Expand"} groups</button>`}
    ${children}
  </div>`;
}

export function RunPicker({ dag, run }) {
  if (!run) return null;
  const runs = dag.recent_runs.some(({ run_id }) => run_id === run.run_id) ? dag.recent_runs : [run, ...dag.recent_runs];
  return html`<select aria-label="Run" value=${run.run_id} onChange=${({ target }) => go(here({ run: target.value, try: null }))}>
    ${runs.map(({ run_id, run_after, state }) => html`<option value=${run_id}>${shortMoment(run_after)} · ${stateName(state)} · ${run_id}</option>`)}
  </select>`;
}

// The tasks that match the search. Without a search, the tasks and groups that are unfolded.
export function foundItems(tree, groups, search) {
  if (!search) return visibleItems(tree.root, groups.isOpen);
  const matches = ({ id, label }) => `${id} ${label}`.toLowerCase().includes(search.toLowerCase());
  return [...tree.tasks.values()].filter(matches).map((task) => ({ ...task, label: task.id, depth: 0 }));
}

// A link that selects a run, or a task in it, and keeps the rest of the view as it is.
export function selecting(run, task = null) {
  return here({ run: run.run_id, task, index: null, panel: null, try: null, members: null, from: null });
}
