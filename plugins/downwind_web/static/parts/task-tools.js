// The toolbar of the grid, the graph and the timeline.

import { runDate } from "../lib/format.js";
import { go, here } from "../lib/route.js";
import { visibleItems } from "../lib/tree.js";
import { html } from "../lib/view.js";
import { Search } from "./controls.js";
import { stateName } from "./state.js";

export const NO_PANEL = "closed";
export const showsPanel = (query) => Boolean(query.run) && query.panel !== NO_PANEL;

export function TaskTools({ tree, groups, query, children }) {
  const areAllOpen = [...tree.groups.keys()].every(groups.isOpen);
  return html`<div class="toolbar">
    <${Search} label="Find a task" query=${query} />
    ${
      tree.groups.size > 0 &&
      html`<button onClick=${() => groups.setAll(!areAllOpen)}>
        ${areAllOpen ? "Collapse" : "Expand"} groups
      </button>`
    }
    ${children}
  </div>`;
}

export function RunPicker({ dag, run, query }) {
  if (!run) return null;
  const runs = dag.recent_runs.some(({ run_id }) => run_id === run.run_id)
    ? dag.recent_runs
    : [run, ...dag.recent_runs];
  return html`<select
      aria-label="Run"
      value=${run.run_id}
      onChange=${({ target }) =>
        go(here({ run: target.value, try: null, panel: query.run ? query.panel : NO_PANEL }))}
    >
      ${runs.map(
        (each) =>
          html`<option value=${each.run_id}>
            ${runDate(each)} · ${stateName(each.state)} · ${each.run_id}
          </option>`,
      )}
    </select>
    ${!showsPanel(query) && html`<a class="button" href=${selecting(run)}>Open the run</a>`}`;
}

// The tasks that match the search. Without a search, the tasks and groups that are unfolded.
export function foundItems(tree, groups, search) {
  if (!search) return visibleItems(tree.root, groups.isOpen);
  const matches = ({ id, label }) => `${id} ${label}`.toLowerCase().includes(search.toLowerCase());
  return [...tree.tasks.values()].filter(matches).map((task) => ({ ...task, label: task.id, depth: 0 }));
}

// A link that selects a run, or a task in it, and keeps the rest of the view as it is.
export function selecting(run, task = null, panel = null) {
  return here({ run: run.run_id, task, index: null, panel, try: null, members: null, from: null });
}
