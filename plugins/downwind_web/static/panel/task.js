// One task instance: why it is as it is, its tries, its log and its values.

import { Action } from "../dialogs/dialog.js";
import { Clear, MarkAs } from "../dialogs/repair.js";
import { duration, moment, took } from "../lib/format.js";
import { useQuery } from "../lib/query.js";
import { here } from "../lib/route.js";
import { html, useState } from "../lib/view.js";
import { Ago, Facts, Table } from "../parts/content.js";
import { Links } from "../parts/controls.js";
import { Empty, Loaded, Problem } from "../parts/feedback.js";
import { Mark, State, stateName } from "../parts/state.js";
import { Explanation } from "./explanation.js";
import { Log } from "./log.js";
import { Rendered, XComs } from "./values.js";

const TABS = [
  ["overview", "Overview"],
  ["log", "Log"],
  ["xcoms", "XComs"],
  ["rendered", "Rendered fields"],
];
const TRIES_OFFERED = 8;

export function Task({ ids, ...rest }) {
  const instance = useQuery("ui/instance", ids);
  return html`<${Loaded} query=${instance}>
    ${(task) => html`<${Instance} ids=${ids} task=${task} ...${rest} />`}
  <//>`;
}

function Instance({ ids, task, spec, tab, query }) {
  // It opens on the log if that is where the news is, and does not jump when the state changes.
  const [first] = useState(["failed", "running", "up_for_retry"].includes(task.state) ? "log" : "overview");
  const current = TABS.some(([name]) => name === query.panel) ? query.panel : first;
  const tries = useQuery("ui/tries", ids).data ?? [];
  const pages = {
    overview: html`<${Overview} ids=${ids} task=${task} spec=${spec} tab=${tab} tries=${tries} />`,
    log: html`<${Logs} ids=${ids} tries=${tries} number=${Number(query.try) || task.try_number} />`,
    xcoms: html`<${XComs} ids=${ids} query=${query} />`,
    rendered: html`<${Rendered} ids=${ids} />`,
  };
  return html`<div class="actions">
      <${State} state=${task.state} />
      <${Action}
        label="Clear"
        icon="up_for_retry"
        look=${task.state === "failed" ? "primary" : null}
        dialog=${Clear}
        ids=${ids}
      />
      <${Action} label="Mark as…" dialog=${MarkAs} ids=${ids} />
    </div>
    ${task.error && html`<${Problem}><pre>${task.error}</pre><//>`}
    <${Links}
      look="tabs"
      label="About the task"
      options=${TABS}
      current=${current}
      href=${(panel) => here({ panel })}
    />
    ${pages[current]}`;
}

function Overview({ ids, task, spec = {}, tab, tries }) {
  const facts = {
    Operator: task.operator,
    Started: task.started && moment(task.started),
    Duration: task.ended && took(task),
    "Next try": task.retry_at && moment(task.retry_at),
    Retries: spec.retries,
    Timeout: spec.execution_timeout && duration(spec.execution_timeout),
    "Trigger rule": spec.trigger_rule ?? "all_success",
    Executor: task.executor,
    Pool: task.pool,
  };
  const columns = {
    Try: ({ try_number }) =>
      html`<a href=${here({ panel: "log", try: try_number })}>Log of try ${try_number}</a>`,
    State: (attempt) => html`<span title=${attempt.error}><${State} state=${attempt.state} /></span>`,
    Started: (attempt) => html`<${Ago} time=${attempt.started} />`,
    Duration: (attempt) => attempt.ended && took(attempt),
  };
  return html`<div class="scrolling stacked">
    ${task.state !== "success" && html`<${Explanation} ids=${ids} tab=${tab} />`}
    <${Facts} facts=${facts} />
    ${tries.length > 0 && html`<${Table} columns=${columns} rows=${tries.toReversed()} />`}
    ${
      spec.doc &&
      html`<div>
        <h3>Documentation</h3>
        <p class="doc">${spec.doc.trim()}</p>
      </div>`
    }
  </div>`;
}

function Logs({ ids, tries, number }) {
  if (!number) return html`<${Empty} title="No log yet">This task has not started.<//>`;
  const options = tries
    .slice(-TRIES_OFFERED)
    .map(({ try_number, state }) => [
      try_number,
      html`<span title=${stateName(state)}><${Mark} state=${state} /></span>Try ${try_number}`,
    ]);
  return html`${
      tries.length > 1 &&
      html`<${Links}
        label="Try"
        options=${options}
        current=${number}
        href=${(chosen) => here({ panel: "log", try: chosen })}
      />`
    } <${Log} key=${number} ids=${ids} number=${number} />`;
}
