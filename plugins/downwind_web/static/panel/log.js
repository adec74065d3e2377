// One try's log, followed while it is written.

import { get } from "../lib/api.js";
import { clock } from "../lib/format.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../lib/view.js";
import { Problem } from "../parts/feedback.js";

const FOLLOW_MS = 500;
const RETRY_MS = 3000;
const LINES_SHOWN = 2000;
const LINE = /^(\d{4}-\S+Z) (?:(DEBUG|INFO|WARNING|ERROR|CRITICAL) )?(.*)$/s;

export function Log({ ids, number }) {
  const { lines, ended, error } = useLog(ids, number);
  const [room, setRoom] = useState(LINES_SHOWN);
  const scroller = useRef();
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (isAtEnd.current) scroller.current.scrollTop = scroller.current.scrollHeight;
  }, [lines]);
  const onScroll = ({ target }) =>
    (isAtEnd.current = target.scrollHeight - target.scrollTop - target.clientHeight < 40);
  const first = Math.max(lines.length - room, 0);
  return html`${error && html`<${Problem}>${error.message}<//>`}
    <div
      class="log"
      role="log"
      aria-label=${`Log of try ${number}`}
      tabindex="0"
      ref=${scroller}
      onScroll=${onScroll}
    >
      ${
        first > 0 &&
        html`<button onClick=${() => setRoom(room * 2)}>
          Show earlier lines (${first.toLocaleString()})
        </button>`
      }
      ${lines.slice(first).map((line, position) => drawLine(line, first + position))}
      ${
        !ended
          ? html`<p class="end">Following…</p>`
          : !lines.length && html`<p class="end">This try logged nothing.</p>`
      }
    </div>`;
}

function drawLine(line, key) {
  const [, time, level, text = line] = line.match(LINE) ?? [];
  return html`<p key=${key} data-level=${level}>
    <time title=${time}>${Date.parse(time) ? clock(time) : time}</time
    ><span>${level && html`<b>${level} </b>`}${text}</span>
  </p>`;
}

function useLog(ids, try_number) {
  const [log, setLog] = useState({ lines: [], ended: false });
  useEffect(() => {
    let isWanted = true;
    async function follow(offset) {
      if (!isWanted) return;
      try {
        const page = await get("ui/log", { ...ids, try_number, offset });
        const added = page.text ? page.text.replace(/\n$/, "").split("\n") : [];
        setLog((last) =>
          added.length || page.ended || last.error
            ? { lines: last.lines.concat(added), ended: page.ended }
            : last,
        );
        if (!page.ended) setTimeout(follow, page.more ? 0 : FOLLOW_MS, page.offset);
      } catch (error) {
        setLog((last) => ({ ...last, error }));
        setTimeout(follow, RETRY_MS, offset);
      }
    }
    follow(0);
    return () => (isWanted = false);
  }, []);
  return log;
}
