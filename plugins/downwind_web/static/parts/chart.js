// A small line chart over time. Lines differ in their dashes as well as their colours.

import { clock } from "../lib/format.js";
import { html, useRef, useState } from "../lib/view.js";
import { useSize } from "../lib/window.js";

const [HEIGHT, LEFT, TOP, BOTTOM] = [128, 52, 8, 20];

// `series` maps each name to a value for each of `times`; null is a gap.
export function Chart({ title, times, series, format, least = 0 }) {
  const frame = useRef();
  const { width } = useSize(frame);
  const [pointed, setPointed] = useState(null);
  const lines = Object.entries(series);
  const top = roundUp(Math.max(least, ...lines.flatMap(([, values]) => values)) || 1);
  const step = (width - LEFT - 4) / Math.max(times.length - 1, 1);
  const x = (position) => LEFT + position * step;
  const y = (value) => HEIGHT - BOTTOM - (value / top) * (HEIGHT - BOTTOM - TOP);
  // "h0" makes a dot of a value that has gaps on both sides.
  const path = (values) =>
    values
      .map((value, i) => (value == null ? "" : `${values[i - 1] == null ? "M" : "L"}${x(i)} ${y(value)}h0`))
      .join("");
  const reading = (values) =>
    pointed === null ? values.findLast((value) => value != null) : values[pointed];
  function onPointerMove({ clientX }) {
    const position = Math.round((clientX - frame.current.getBoundingClientRect().left - LEFT) / step);
    setPointed(position >= 0 && position < times.length ? position : null);
  }
  return html`<figure class="chart card">
    <h3>${title}${pointed !== null && html`<span class="muted">${clock(times[pointed])}</span>`}</h3>
    <div ref=${frame}>
      <svg
        width=${width}
        height=${HEIGHT}
        aria-hidden="true"
        onPointerMove=${onPointerMove}
        onPointerLeave=${() => setPointed(null)}
      >
        ${[0, top / 2, top].map(
          (value) =>
            html`<path class="rule" d=${`M${LEFT} ${y(value)}H${width}`} />
              <text x=${LEFT - 8} y=${y(value) + 4} text-anchor="end">${format(value)}</text>`,
        )}
        <text x=${LEFT} y=${HEIGHT - 2}>${clock(times[0])}</text>
        <text x=${width} y=${HEIGHT - 2} text-anchor="end">${clock(times.at(-1))}</text>
        ${pointed !== null && html`<path class="rule" d=${`M${x(pointed)} ${TOP}V${y(0)}`} />`}
        ${lines.map(
          ([, values], number) => html`<path class=${`line line-${number % 5}`} d=${path(values)} />`,
        )}
      </svg>
    </div>
    <figcaption>
      ${lines.map(
        ([name, values], number) =>
          html`<span>
            <svg width="18" height="8" aria-hidden="true">
              <path class=${`line line-${number % 5}`} d="M1 4h16" />
            </svg>
            ${name} <b>${reading(values) == null ? "–" : format(reading(values))}</b>
          </span>`,
      )}
    </figcaption>
  </figure>`;
}

export function roundUp(number) {
  const unit = 10 ** Math.floor(Math.log10(number));
  return [1, 2, 4, 6, 10].find((step) => step * unit >= number) * unit;
}
