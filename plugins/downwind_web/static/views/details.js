// What a DAG says about itself.

import { duration, moment } from "../lib/format.js";
import { html } from "../lib/view.js";
import { Facts } from "../parts/content.js";

export function Details({ dag, plan }) {
  const facts = {
    "DAG id": dag.dag_id,
    File: dag.file,
    Version: dag.version,
    Owners: dag.owners.join(", "),
    Schedule: dag.schedule,
    "Time zone": plan.schedule?.zone ?? "UTC",
    "Catches up": plan.schedule?.catchup ? "Yes" : "No",
    "Next run": dag.next_run_after && moment(dag.next_run_after),
    "Held because": dag.held,
    "Next interval": dag.next_data_interval?.map(moment).join(" to "),
    Tasks: dag.task_count,
    "Active runs": dag.active_runs,
    "Run limit": dag.max_active_runs,
    "Run timeout": plan.dagrun_timeout && duration(plan.dagrun_timeout),
  };
  return html`<div class="scrolling stacked">
    <div class="card"><${Facts} facts=${facts} /></div>
    ${
      plan.doc &&
      html`<div class="card">
        <h3>Documentation</h3>
        <p class="doc">${plan.doc.trim()}</p>
      </div>`
    }
  </div>`;
}
