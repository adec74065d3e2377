// Clearing, marking and cancelling. `ids` names a run, and perhaps a task or a group, and a map index.

import { dagPath, runPath, send, taskPath } from "../lib/api.js";
import { counted, instanceName } from "../lib/format.js";
import { html, useEffect, useState } from "../lib/view.js";
import { Loaded } from "../parts/feedback.js";
import { State } from "../parts/state.js";
import { Dialog } from "./dialog.js";

const PREVIEWED = 50;
const CLEAR_OPTIONS = {
  include_downstream: "Downstream",
  include_upstream: "Upstream",
  only_failed: "Only failed",
};

export function Clear({ ids, hasFailed, close }) {
  // Of a whole run or a mapped task that has failed, what has succeeded is seldom wanted again.
  const [options, setOptions] = useState(
    ids.task_id
      ? { include_downstream: true, include_upstream: false, only_failed: !!hasFailed }
      : { only_failed: !!hasFailed },
  );
  const [preview, setPreview] = useState({});
  function clear(dry_run) {
    const task_ids = ids.task_id ? [ids.map_index >= 0 ? [ids.task_id, ids.map_index] : ids.task_id] : null;
    const body = { ...options, task_ids, dag_run_id: ids.run_id, dry_run };
    return send("POST", `${dagPath(ids)}/clearTaskInstances`, body, { limit: dry_run ? PREVIEWED : 0 });
  }
  useEffect(() => {
    let isWanted = true;
    clear(true)
      .then(
        (data) => ({ data }),
        (error) => ({ error }),
      )
      .then((answer) => isWanted && setPreview({ ...answer, options }));
    return () => (isWanted = false);
  }, [options]);

  const total = preview.data?.total_entries;
  const submit = async () => `Cleared ${counted((await clear(false)).total_entries, "task")}.`;
  return html`<${Dialog}
    title=${`Clear ${ids.task_id ? instanceName(ids) : "this run"}`}
    verb=${total ? `Clear ${counted(total, "task")}` : "Clear"}
    disabled=${!total || preview.options !== options}
    submit=${submit}
    close=${close}
  >
    <div class="checks">
      ${Object.entries(options).map(
        ([name, checked]) =>
          html`<label>
            <input
              type="checkbox"
              checked=${checked}
              onChange=${() => setOptions({ ...options, [name]: !checked })}
            />${CLEAR_OPTIONS[name]}
          </label>`,
      )}
    </div>
    <${Loaded} query=${preview}>
      ${({ task_instances: listed }) =>
        html`<p class="muted">
            ${total ? "These will run again. All others keep their results." : "No task matches."}
          </p>
          <ul class="preview" aria-label="Tasks to clear">
            ${listed.map(
              (task) =>
                html`<li><span>${instanceName(task)}</span><${State} state=${task.state ?? "none"} /></li>`,
            )}
            ${
              total > listed.length &&
              html`<li class="muted">and ${(total - listed.length).toLocaleString()} more</li>`
            }
          </ul>`}
    <//>
  <//>`;
}

export function MarkAs({ ids, close }) {
  async function submit(form) {
    const new_state = form.get("state");
    const { total_entries } = await send(
      "PATCH",
      taskPath(ids),
      { new_state },
      { map_index: ids.map_index, limit: 0 },
    );
    return `Marked ${counted(total_entries, "task")} ${new_state}.`;
  }
  return html`<${Dialog} title=${`Mark ${instanceName(ids)}`} verb="Mark" submit=${submit} close=${close}>
    <div class="checks">
      ${["success", "failed", "skipped"].map(
        (state) =>
          html`<label>
            <input type="radio" name="state" value=${state} defaultChecked=${state === "success"} />
            <${State} state=${state} />
          </label>`,
      )}
    </div>
    <p class="muted">
      If it is running, it is stopped. Unless you mark it failed, what failed downstream is judged again.
    </p>
  <//>`;
}

export function Cancel({ ids, close }) {
  async function submit() {
    await send("PATCH", runPath(ids), { state: "failed" });
    return `Cancelled ${ids.run_id}.`;
  }
  return html`<${Dialog}
    title="Cancel this run"
    verb="Cancel the run"
    look="danger"
    submit=${submit}
    close=${close}
  >
    <p>
      Its running tasks are stopped and the rest are skipped. Teardowns still run. The run ends as failed.
    </p>
  <//>`;
}
