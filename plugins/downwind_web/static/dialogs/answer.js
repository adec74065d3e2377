// Ending a wait: with an approval, or with a signal.

import { send, taskPath } from "../lib/api.js";
import { instanceName } from "../lib/format.js";
import { useUser } from "../lib/session.js";
import { html } from "../lib/view.js";
import { Action, Dialog, Field, readJson } from "./dialog.js";

const NAME_KEY = "downwind-approver";

export function ApprovalButtons({ ids, question }) {
  const common = { dialog: Approval, ids, question };
  return html`<${Action} label="Approve" icon="success" look="primary" approved ...${common} />
    <${Action} label="Reject" approved=${false} ...${common} />`;
}

function Approval({ ids, question, approved, close }) {
  const { name } = useUser();
  const verb = approved ? "Approve" : "Reject";
  async function submit(form) {
    const by = name ?? form.get("by");
    await send(
      "POST",
      `${taskPath(ids)}/approval`,
      { approved, by, comment: form.get("comment") },
      { map_index: ids.map_index },
    );
    localStorage.setItem(NAME_KEY, by);
    return `${approved ? "Approved" : "Rejected"} ${instanceName(ids)}.`;
  }
  return html`<${Dialog}
    title=${`${verb} ${instanceName(ids)}`}
    verb=${verb}
    look=${approved ? "primary" : "danger"}
    submit=${submit}
    close=${close}
  >
    <p class="note">${question}</p>
    ${
      !name &&
      html`<${Field} label="Your name"
        ><input name="by" required maxlength="250" defaultValue=${localStorage.getItem(NAME_KEY) ?? ""}
      /><//>`
    }
    <${Field} label="Comment"><textarea name="comment" rows="2" /><//>
  <//>`;
}

export function Signal({ close }) {
  async function submit(form) {
    const key = form.get("key");
    await send("POST", "signals", { key, payload: readJson("The payload", form.get("payload") || "null") });
    return `Sent ${key}.`;
  }
  return html`<${Dialog} title="Send a signal" verb="Send" submit=${submit} close=${close}>
    <${Field} label="Key" help="It wakes every sensor on this key, now or later. A key can be sent only once."
      ><input name="key" required maxlength="250"
    /><//>
    <${Field} label="Payload (JSON)"><textarea name="payload" class="mono" rows="3" placeholder="null" /><//>
  <//>`;
}
