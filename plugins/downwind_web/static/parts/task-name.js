// The first cell of a row in the grid and in the timeline.

import { html } from "../lib/view.js";
import { Icon } from "./icon.js";

export function TaskName({ item, groups, href, ...rest }) {
  const style = { paddingLeft: `${item.depth * 16 + 12}px` };
  if (!item.children) {
    return html`<a class="task-name" style=${style} href=${href} title=${item.id} ...${rest}>
      <span>${item.label}</span>${item.spec.length && html`<span class="muted" title="Mapped">[ ]</span>`}
    </a>`;
  }
  const isOpen = groups.isOpen(item.id);
  return html`<button
    class="task-name"
    style=${style}
    title=${item.tooltip}
    aria-expanded=${isOpen}
    onClick=${() => groups.toggle(item.id)}
    ...${rest}
  >
    <${Icon} name=${isOpen ? "down" : "right"} />
    <span>${item.label}</span><span class="muted">${item.taskIds.length}</span>
  </button>`;
}
