import { dagPath, send } from "../lib/api.js";
import { refreshAll } from "../lib/query.js";
import { useUser } from "../lib/session.js";
import { html } from "../lib/view.js";
import { toast } from "./toasts.js";

export function PauseSwitch({ dag }) {
  async function toggle() {
    try {
      await send("PATCH", dagPath(dag), { is_paused: !dag.paused });
      toast(`${dag.paused ? "Unpaused" : "Paused"} ${dag.dag_id}.`);
    } catch (error) {
      toast(error.message);
    }
    refreshAll();
  }
  return html`<button
    class="switch"
    role="switch"
    aria-checked=${!dag.paused}
    aria-label=${`${dag.dag_id} is active`}
    title=${dag.paused ? "Unpause" : "Pause"}
    disabled=${useUser().read_only}
    onClick=${toggle}
  >
    <span class="track" />${dag.paused ? "Paused" : "Active"}
  </button>`;
}
