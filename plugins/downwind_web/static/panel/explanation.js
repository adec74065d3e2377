// Why a task or a run is not running, down to the root cause, and what to do about it.

import { ApprovalButtons } from "../dialogs/answer.js";
import { useQuery } from "../lib/query.js";
import { linkTo } from "../lib/route.js";
import { html } from "../lib/view.js";
import { Loaded } from "../parts/feedback.js";

const MAX_INDENT = 4;

export function Explanation({ ids, tab }) {
  function step({ subject, depth, text, cause, fix, command, is_root }) {
    const href = linkTo(subject, tab);
    return html`<li
      key=${href + cause}
      class=${is_root ? "root" : null}
      style=${{ marginLeft: `${Math.min(depth, MAX_INDENT) * 14}px` }}
    >
      <p>${text} ${depth > 0 && html`<a href=${href}>Open</a>`}</p>
      ${
        fix &&
        (is_root || cause === "circular") &&
        html`<p class="muted">${fix}</p>
          ${command && html`<code>${command}</code>`}`
      }
      ${
        cause === "approval" &&
        html`<div class="actions"><${ApprovalButtons} ids=${subject} question=${text} /></div>`
      }
    </li>`;
  }
  return html`<section class="explanation">
    <h3>Why</h3>
    <${Loaded} query=${useQuery("ui/explain", ids)}>
      ${({ steps }) =>
        html`<ul>
          ${steps.map(step)}
        </ul>`}
    <//>
  </section>`;
}
