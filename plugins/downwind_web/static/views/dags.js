// The list of DAGs, under the files that failed to load.

import { TriggerButton } from "../dialogs/trigger.js";
import { counted, runDate } from "../lib/format.js";
import { useQuery } from "../lib/query.js";
import { here, link, linkTo } from "../lib/route.js";
import { html } from "../lib/view.js";
import { Ago, Heading, Table } from "../parts/content.js";
import { Filter, offsetOf, PAGE, Pager, Search } from "../parts/controls.js";
import { Empty, Loaded, Problem } from "../parts/feedback.js";
import { Icon } from "../parts/icon.js";
import { PauseSwitch } from "../parts/pause.js";
import { Mark, State, stateName } from "../parts/state.js";

const COLUMNS = {
  DAG: (dag) =>
    html`<div class="titled">
        <a class="strong" href=${link(["dags", dag.dag_id])}>${dag.display_name}</a>
        ${dag.errors.length > 0 && html`<span class="tag bad" title=${dag.errors[0]}>Has errors</span>`}
        ${!dag.active && html`<span class="tag bad">Code removed</span>`}
        <${Tags} tags=${dag.tags} />
      </div>
      <p class="muted clipped">${dag.description || counted(dag.task_count, "task")}</p>`,
  "Recent runs": (dag) => html`<div class="marks">${dag.recent_runs.map(runMark)}</div>`,
  "Last run": ({ recent_runs: [run] }) =>
    run
      ? html`<a href=${linkTo(run)}><${State} state=${run.state} /></a>
          <p class="muted"><${Ago} time=${run.started ?? run.created} /></p>`
      : html`<span class="muted">Never</span>`,
  "Next run": (dag) =>
    html`${dag.next_run_after && !dag.paused && html`<${Ago} time=${dag.next_run_after} />`}
      <p class="muted clipped narrow">${dag.schedule || "When triggered"}</p>`,
  Status: (dag) => html`<${PauseSwitch} dag=${dag} />`,
  "": (dag) => dag.active && html`<${TriggerButton} dag=${dag} />`,
};

export function Dags({ query }) {
  const offset = offsetOf(query);
  const filters = { search: query.search, tags: query.tag, paused: query.paused };
  const dags = useQuery("ui/dags", { ...filters, limit: PAGE, offset }, { keep: true });
  const isFiltered = Object.values(filters).some(Boolean);
  return html`<div class="page">
    <${Heading} title="DAGs" />
    <${Overview} />
    <${ImportErrors} />
    <div class="toolbar">
      <${Search} label="Search DAGs" query=${query} />
      <${Filter}
        label="Status"
        name="paused"
        query=${query}
        options=${[
          [undefined, "All"],
          ["false", "Active"],
          ["true", "Paused"],
        ]}
      />
      ${
        query.tag &&
        html`<a class="button" href=${here({ tag: null, offset: null })} title="Show all tags"
          >Tag: ${query.tag}<${Icon} name="failed"
        /></a>`
      }
    </div>
    <${Loaded} query=${dags}>
      ${({ items, total }) =>
        total
          ? html`<${Table} columns=${COLUMNS} rows=${items} keyOf=${(dag) => dag.dag_id} />
              <${Pager} offset=${offset} shown=${items.length} total=${total} />`
          : html`<${Empty} title=${isFiltered ? "No DAG matches" : "No DAGs yet"}>
              ${
                isFiltered
                  ? "Try another search."
                  : "Add a Python file with a DAG to the folder that is served."
              }
            <//>`}
    <//>
  </div>`;
}

export function Tags({ tags }) {
  return tags.map((tag) => html`<a class="tag" href=${link(["dags"], { tag })}>${tag}</a>`);
}

function runMark(run) {
  const label = `${stateName(run.state)}: ${run.run_id}, ${runDate(run)}`;
  return html`<a href=${linkTo(run)} title=${label} aria-label=${label} tabindex="-1"
    ><${Mark} state=${run.state}
  /></a>`;
}

function Overview() {
  const stats = useQuery("ui/stats").data;
  const failed = useQuery("ui/runs", { states: "failed", limit: 0 }).data;
  const tiles = [
    ["failed", "Failed runs", failed?.total, link(["runs"], { state: "failed" })],
    ["running", "Running runs", stats?.runs.running, link(["runs"], { state: "running" })],
    ["queued", "Queued runs", stats?.runs.queued, link(["runs"], { state: "queued" })],
    ["deferred", "Waiting tasks", stats?.tasks.deferred, link(["waiting"])],
  ];
  return html`<div class="tiles">
    ${tiles.map(
      ([state, label, count, href]) =>
        html`<a class="card" href=${href}>
          <span class="muted"><${Mark} state=${state} />${label}</span
          ><b>${count?.toLocaleString() ?? "–"}</b>
        </a>`,
    )}
  </div>`;
}

function ImportErrors() {
  const { items, total } = useQuery("ui/import-errors").data ?? {};
  const files = [...new Set(items?.map(({ file }) => file))].slice(0, 5);
  return (
    total > 0 &&
    html`<${Problem}
      ><details>
        <summary><b>${counted(total, "import error")}</b> in ${files.join(", ")}</summary>
        ${items.map(
          ({ file, error }) =>
            html`<h3>${file}</h3>
              <pre class="value">${error}</pre>`,
        )}
      </details>
    <//>`
  );
}
