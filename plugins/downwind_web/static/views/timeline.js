// When each task of one run ran.

import { duration, elapsed, took } from "../lib/format.js";
import { cellOf } from "../lib/tree.js";
import { html, useMemo, useRef } from "../lib/view.js";
import { useWindow } from "../lib/window.js";
import { roundUp } from "../parts/chart.js";
import { useTicks } from "../parts/content.js";
import { Empty } from "../parts/feedback.js";
import { Mark, stateName } from "../parts/state.js";
import { TaskName } from "../parts/task-name.js";
import { foundItems, RunPicker, selecting, TaskTools } from "../parts/task-tools.js";

const TICKS = [0, 0.25, 0.5, 0.75, 1];

export function Timeline({ dag, tree, groups, column, query }) {
  if (!dag.recent_runs.length) return html`<${Empty} title="No runs">Trigger one to see its timeline.<//>`;
  return html`<${TaskTools} tree=${tree} groups=${groups} query=${query}
      ><${RunPicker} dag=${dag} run=${column?.run} query=${query}
    /><//>
    ${column && html`<${Bars} tree=${tree} groups=${groups} column=${column} query=${query} />`}`;
}

function Bars({ tree, groups, column: { run, cells }, query }) {
  const scroller = useRef();
  const items = useMemo(() => foundItems(tree, groups, query.search), [tree, groups, query.search]);
  const { shown, style } = useWindow(
    scroller,
    items,
    items.findIndex(({ id }) => id === query.task),
  );
  useTicks(run.ended ? 0 : 1000);
  const whole = cellOf(tree.root, cells) ?? {};
  const seconds = elapsed(whole) || 1;
  const unit = seconds > 7200 ? 3600 : seconds > 120 ? 60 : 1;
  const span = roundUp(seconds / unit) * unit;
  const percent = (part) => `${(100 * part) / span}%`;

  function row(item) {
    const cell = cellOf(item, cells) ?? { state: "none" };
    const label = `${stateName(cell.state)} ${took(cell)}`.trim();
    const left = cell.started ? percent(elapsed({ started: whole.started, ended: cell.started })) : 0;
    return html`<div key=${item.id} class=${item.id === query.task ? "row chosen" : "row"}>
      <div class="name">
        <${TaskName} item=${item} groups=${groups} href=${selecting(run, item.id)} />
        <${Mark} state=${cell.state} />
      </div>
      <a
        class="lane"
        href=${selecting(run, item.id)}
        tabindex="-1"
        aria-label=${label}
        data-state=${cell.state}
      >
        ${
          cell.started &&
          html`<span
            class=${item.children ? "bar thin" : "bar"}
            style=${{ marginLeft: left, width: percent(elapsed(cell)) }}
          />`
        }
        <span class="muted">${cell.state === "success" && cell.started ? took(cell) : label}</span>
      </a>
    </div>`;
  }
  return html`<div class="rows timeline" ref=${scroller}>
    <div class="row head">
      <div class="name"><span class="muted">Each task's latest try</span></div>
      <div class="lane">
        ${TICKS.map(
          (share) => html`<time style=${{ left: percent(share * span) }}>${duration(share * span)}</time>`,
        )}
      </div>
    </div>
    <div style=${style}>${shown.map(row)}</div>
  </div>`;
}
