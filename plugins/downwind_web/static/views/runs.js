// Lists of runs: of all DAGs, and of one.

import { shortMoment, took, words } from "../lib/format.js";
import { useQuery } from "../lib/query.js";
import { link, linkTo } from "../lib/route.js";
import { html } from "../lib/view.js";
import { Ago, Heading, Table } from "../parts/content.js";
import { Filter, offsetOf, PAGE, Pager, Search } from "../parts/controls.js";
import { Empty, Loaded } from "../parts/feedback.js";
import { State } from "../parts/state.js";

const STATES = [
  [undefined, "All"],
  ...["failed", "running", "queued", "success"].map((state) => [state, words(state)]),
];

export function AllRuns({ query }) {
  return html`<div class="page">
    <${Heading} title="Runs" about="Of all DAGs, newest first." /> <${Runs} query=${query} />
  </div>`;
}

export function Runs({ dag, query }) {
  const offset = offsetOf(query);
  const runs = useQuery(
    "ui/runs",
    { dag_id: dag?.dag_id, states: query.state, search: query.search, limit: PAGE, offset },
    { keep: true },
  );
  const columns = {
    State: (run) => html`<${State} state=${run.state} />`,
    ...(!dag && {
      DAG: (run) => html`<a class="strong" href=${link(["dags", run.dag_id])}>${run.dag_id}</a>`,
    }),
    Run: (run) => html`<a class="clipped" href=${linkTo(run)}>${run.run_id}</a>`,
    Type: (run) => words(run.run_type),
    "Logical date": (run) => run.logical_date && shortMoment(run.logical_date),
    Started: (run) => html`<${Ago} time=${run.started} />`,
    Duration: (run) => run.ended && took(run),
  };
  return html`<div class="toolbar">
      <${Search} label="Search run ids" query=${query} />
      <${Filter} label="State" name="state" options=${STATES} query=${query} />
    </div>
    <div class="scrolling">
      <${Loaded} query=${runs}>
        ${({ items, total }) =>
          total
            ? html`<${Table}
                  columns=${columns}
                  rows=${items}
                  keyOf=${(run) => `${run.dag_id} ${run.run_id}`}
                />
                <${Pager} offset=${offset} shown=${items.length} total=${total} />`
            : html`<${Empty} title="No runs match" />`}
      <//>
    </div>`;
}
