// The frame around every view, and which view an address shows.

import { useQuery } from "./lib/query.js";
import { link, useRoute } from "./lib/route.js";
import { Session } from "./lib/session.js";
import { useTheme } from "./lib/theme.js";
import { html, render, useEffect } from "./lib/view.js";
import { Empty } from "./parts/feedback.js";
import { Icon } from "./parts/icon.js";
import { Toasts } from "./parts/toasts.js";
import { Dag } from "./views/dag.js";
import { Dags } from "./views/dags.js";
import { Dependencies } from "./views/dependencies.js";
import { Health } from "./views/health.js";
import { Pools } from "./views/pools.js";
import { AllRuns } from "./views/runs.js";
import { Waiting } from "./views/waiting.js";

const SECTIONS = {
  dags: { title: "DAGs", View: Dags },
  runs: { title: "Runs", View: AllRuns },
  waiting: { title: "Waiting", View: Waiting },
  dependencies: { title: "Dependencies", View: Dependencies },
  pools: { title: "Pools", View: Pools },
  health: { title: "Health", View: Health },
};

function App() {
  const { path, query } = useRoute();
  const [name = "dags", dagId, tab] = path;
  const session = useQuery("ui/session", {}, { live: false }).data;
  const section = Object.hasOwn(SECTIONS, name) ? SECTIONS[name] : null;
  useEffect(() => {
    document.title = `${dagId ?? section?.title ?? "Not found"} · downwind`;
  }, [dagId, section]);

  let view = html`<${Empty} title="There is no such page"><a href="#/dags">Go to the DAGs</a><//>`;
  if (name === "dags" && dagId) view = html`<${Dag} key=${dagId} dagId=${dagId} tab=${tab} query=${query} />`;
  else if (section) view = html`<${section.View} query=${query} />`;
  return html`<${Session.Provider} value=${session}>
    <button class="skip" onClick=${() => document.querySelector("main").focus()}>Skip to the content</button>
    <${Sidebar} current=${name} session=${session} />
    <main tabindex="-1">${view}</main>
    <${Toasts} />
  <//>`;
}

function Sidebar({ current, session }) {
  const stats = useQuery("ui/stats");
  const [theme, toggleTheme] = useTheme();
  const counts = { runs: stats.data?.runs.running, waiting: stats.data?.tasks.deferred };
  const otherTheme = theme === "dark" ? "light" : "dark";
  return html`<nav class="sidebar" aria-label="Sections">
    <a class="brand" href="#/dags"><img src="static/icon.svg" alt="" /> <span>downwind</span></a>
    ${Object.entries(SECTIONS).map(
      ([name, { title }]) =>
        html`<a
          class="item"
          href=${link([name])}
          title=${title}
          aria-current=${name === current ? "page" : null}
        >
          <${Icon} name=${name} />
          <span>${title}</span>
          ${counts[name] > 0 && html`<span class="count">${counts[name].toLocaleString()}</span>`}
        </a>`,
    )}
    <footer>
      <button class="item" onClick=${toggleTheme} title=${`Use the ${otherTheme} theme`}>
        <${Icon} name=${otherTheme} />
        <span>Use the ${otherTheme} theme</span>
      </button>
      ${
        session?.can_sign_out &&
        html`<form method="post" action="sign-out">
          <button class="item" title="Sign out"><${Icon} name="leave" /> <span>Sign out</span></button>
        </form>`
      }
      <p class="item" role="status">
        <${Icon} name=${stats.error ? "warning" : "live"} class=${stats.error ? "bad" : "good"} />
        <span>${stats.error ? "Not connected" : "Live"}${session?.user.read_only && ", read-only"}</span>
      </p>
    </footer>
  </nav>`;
}

render(html`<${App} />`, document.body);
