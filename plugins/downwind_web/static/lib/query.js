// Data that keeps itself up to date.

import { address, fetchText, parseJson } from "./api.js";
import { useEffect, useState } from "./view.js";

const EVERY_MS = 1500;
// An answer that was slow to give is asked for less often, so that open pages cost the engine little.
const REST_PER_MS_SPENT = 20;
const MAX_REST_MS = 15000;

export function refreshAll() {
  dispatchEvent(new Event("refresh"));
}

document.addEventListener("visibilitychange", () => document.hidden || refreshAll());

// Gives {data, error}, neither of them while it loads. A null path asks nothing.
// With `keep`, the last answer stays until that to the new question has come.
export function useQuery(path, params, { live = true, keep = false } = {}) {
  const url = path && address(path, params);
  const [answer, setAnswer] = useState({});
  useEffect(() => {
    if (!url) return;
    let timer, lastText;
    let turn = 0;
    async function load() {
      clearTimeout(timer);
      const [ownTurn, began] = [++turn, performance.now()];
      const { text, error } = await fetchText(url).then(
        (text) => ({ text }),
        (error) => ({ error }),
      );
      if (ownTurn !== turn) return;
      if (error) setAnswer((last) => ({ url, error, data: last.url === url ? last.data : undefined }));
      else if (text !== lastText) setAnswer({ url, data: parseJson(text) });
      lastText = text;
      const rest = Math.min(EVERY_MS + REST_PER_MS_SPENT * (performance.now() - began), MAX_REST_MS);
      if ((live || error) && !document.hidden) timer = setTimeout(load, rest);
    }
    load();
    addEventListener("refresh", load);
    return () => {
      turn++;
      clearTimeout(timer);
      removeEventListener("refresh", load);
    };
  }, [url, live]);
  return answer.url === url || (keep && url) ? answer : {};
}
