// One DAG: its heading, the view that is chosen, and the panel for the run or task that is selected.

import { TriggerButton } from "../dialogs/trigger.js";
import { useQuery } from "../lib/query.js";
import { link } from "../lib/route.js";
import { buildTree } from "../lib/tree.js";
import { html, useMemo, useState } from "../lib/view.js";
import { Panel } from "../panel/panel.js";
import { Ago } from "../parts/content.js";
import { Links } from "../parts/controls.js";
import { Loaded, Problem } from "../parts/feedback.js";
import { PauseSwitch } from "../parts/pause.js";
import { showsPanel } from "../parts/task-tools.js";
import { Tags } from "./dags.js";
import { Details } from "./details.js";
import { Graph } from "./graph.js";
import { Grid } from "./grid.js";
import { Runs } from "./runs.js";
import { Timeline } from "./timeline.js";

const VIEWS = { grid: Grid, graph: Graph, timeline: Timeline, runs: Runs, details: Details };
const TABS = [
  ["grid", "Grid"],
  ["graph", "Graph"],
  ["timeline", "Timeline"],
  ["runs", "Runs"],
  ["details", "Details"],
];
const MAX_TASKS_UNFOLDED = 60;

export function Dag({ dagId, tab, query }) {
  const dag = useQuery("ui/dag", { dag_id: dagId });
  return html`<${Loaded} query=${dag}>
    ${(data) =>
      html`<${Workspace} dag=${data} tab=${Object.hasOwn(VIEWS, tab) ? tab : "grid"} query=${query} />`}
  <//>`;
}

function Workspace({ dag, tab, query }) {
  const { dag_id } = dag;
  const showsOneRun = tab === "graph" || tab === "timeline";
  const run_id = query.run ?? (showsOneRun ? dag.recent_runs[0]?.run_id : null);
  const column = useQuery(run_id && "ui/column", { dag_id, run_id }, { keep: true });
  const isCurrent = column.error || column.data?.run.run_id === run_id;
  // A run keeps the graph that it started with, and the grid shows today's.
  const version = (showsOneRun && column.data?.run.version) || dag.version;
  const plan = useQuery("ui/plan", { dag_id, version }, { live: false, keep: true });
  const tree = useMemo(() => plan.data && buildTree(plan.data), [plan.data]);
  const groups = useGroups(tree, query.task);
  // A large graph should not be drawn twice, first without its states.
  const isAwaited = showsOneRun && run_id && !column.data && !column.error;
  const selection = { run: query.run, task: query.task, index: query.index, panel: query.panel };
  const shared = { dag, tab, query, tree, groups, column: column.data };

  return html`<div class="workspace">
    <section>
      <header class="heading">
        <div>
          <div class="titled">
            <h1>${dag.display_name}</h1>
            <${Tags} tags=${dag.tags} />
          </div>
          <p class="clipped">
            ${dag.schedule || "When triggered"}
            ${dag.next_run_after && !dag.paused && html` · next <${Ago} time=${dag.next_run_after} />`}
            ${dag.description && ` · ${dag.description}`}
          </p>
        </div>
        <div class="actions">
          <${PauseSwitch} dag=${dag} />
          ${dag.active && html`<${TriggerButton} dag=${dag} tab=${tab} look="primary" />`}
        </div>
      </header>
      <${Links}
        look="tabs"
        label="Views"
        options=${TABS}
        current=${tab}
        href=${(name) => link(["dags", dag_id, name], selection)}
      />
      ${!dag.active && html`<p class="note">${dag.held}</p>`}
      ${dag.errors.map((error) => html`<${Problem}><pre>${error}</pre><//>`)}
      <${Loaded} query=${isAwaited ? {} : plan}>
        ${(data) => html`<${VIEWS[tab]} ...${shared} plan=${data} />`}
      <//>
    </section>
    ${showsPanel(query) && tree && html`<${Panel} ...${shared} column=${isCurrent ? column : {}} />`}
  </div>`;
}

// Which groups are open. In a large DAG they start closed, except those around the selected task.
function useGroups(tree, selected) {
  const [choices, setChoices] = useState(new Map());
  const around = [];
  for (let above = tree?.tasks.get(selected)?.parent; above?.id; above = above.parent) around.push(above.id);
  const startsOpen = tree?.tasks.size <= MAX_TASKS_UNFOLDED;
  return useMemo(() => {
    const isOpen = (id) => choices.get(id) ?? (startsOpen || around.includes(id));
    return {
      isOpen,
      toggle: (id) => setChoices(new Map(choices).set(id, !isOpen(id))),
      setAll: (open) => setChoices(new Map([...tree.groups.keys()].map((id) => [id, open]))),
    };
  }, [tree, choices, startsOpen || around.join()]);
}
