// The side panel: for a run, for a group or a mapped task in it, or for one task instance.

import { Action } from "../dialogs/dialog.js";
import { Cancel, Clear, MarkAs } from "../dialogs/repair.js";
import { instanceName, moment, took, words } from "../lib/format.js";
import { go, here } from "../lib/route.js";
import { cellOf } from "../lib/tree.js";
import { html, useEffect } from "../lib/view.js";
import { Facts, Value } from "../parts/content.js";
import { Loaded } from "../parts/feedback.js";
import { Icon } from "../parts/icon.js";
import { State } from "../parts/state.js";
import { NO_PANEL, selecting } from "../parts/task-tools.js";
import { Explanation } from "./explanation.js";
import { GroupMembers, Members } from "./members.js";
import { Task } from "./task.js";

export function Panel({ dag, tab, tree, column, query }) {
  const ids = {
    dag_id: dag.dag_id,
    run_id: query.run,
    task_id: query.task,
    map_index: query.index && Number(query.index),
  };
  const closed = selecting(ids, null, NO_PANEL);
  useEffect(() => {
    const onKeyDown = ({ key }) => key === "Escape" && !document.querySelector("dialog") && go(closed);
    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  }, [closed]);

  function content({ run, cells }) {
    if (!ids.task_id) return html`<${Run} ids=${ids} run=${run} tab=${tab} />`;
    const group = tree.groups.get(ids.task_id);
    const cell = cellOf(group ?? { id: ids.task_id }, cells);
    if (!group && !(cell?.mapped && query.index === undefined)) {
      return html`<${Task}
        key=${selecting(run, instanceName(ids))}
        ids=${ids}
        tab=${tab}
        spec=${tree.tasks.get(ids.task_id)?.spec}
        query=${query}
      />`;
    }
    return html`<div class="actions">
        <${State} state=${cell?.state ?? "none"} />
        <${Action}
          label="Clear"
          icon="up_for_retry"
          dialog=${Clear}
          ids=${ids}
          hasFailed=${cell?.state === "failed"}
        />
        <${Action} label="Mark as…" dialog=${MarkAs} ids=${ids} />
      </div>
      <div class="scrolling stacked">
        ${
          group
            ? html`<${GroupMembers} group=${group} run=${run} cells=${cells} />`
            : html`<${Members} ids=${ids} cell=${cell} query=${query} />`
        }
      </div>`;
  }
  return html`<aside class="panel" aria-label=${ids.task_id ? "Task" : "Run"}>
    <header>
      <div>
        <p class="muted clipped">
          ${ids.task_id ? html`<a href=${selecting(ids)}>${ids.run_id}</a>` : "Run"}
          ${
            query.index &&
            html` / <a href=${here({ index: null, try: null, panel: null })}>${ids.task_id}</a>`
          }
        </p>
        <h2>${ids.task_id ? instanceName(ids) : ids.run_id}</h2>
      </div>
      <a class="button square plain" href=${closed} aria-label="Close the panel" title="Close (Esc)"
        ><${Icon} name="failed"
      /></a>
    </header>
    <${Loaded} query=${column}>${content}<//>
  </aside>`;
}

function Run({ ids, run, tab }) {
  const facts = {
    Type: words(run.run_type),
    "Failed because": run.reason && words(run.reason),
    "Logical date": run.logical_date && moment(run.logical_date),
    "Data interval":
      run.data_interval_start !== run.data_interval_end &&
      `${moment(run.data_interval_start)} to ${moment(run.data_interval_end)}`,
    Started: run.started && moment(run.started),
    Ended: run.ended && moment(run.ended),
    Duration: run.ended && took(run),
    Version: run.version,
  };
  return html`<div class="actions">
      <${State} state=${run.state} />
      <${Action}
        label="Clear"
        icon="up_for_retry"
        dialog=${Clear}
        ids=${ids}
        hasFailed=${run.reason === "task_failure"}
      />
      ${!run.ended && html`<${Action} label="Cancel" dialog=${Cancel} ids=${ids} />`}
    </div>
    <div class="scrolling stacked">
      ${run.state !== "success" && html`<${Explanation} ids=${ids} tab=${tab} />`}
      <${Facts} facts=${facts} />
      ${
        Object.keys(run.conf ?? {}).length > 0 &&
        html`<div>
          <h3>Conf</h3>
          <${Value} value=${run.conf} />
        </div>`
      }
    </div>`;
}
