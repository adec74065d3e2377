// Short notes on what a change did.

import { html, useEffect, useState } from "../lib/view.js";

const SHOWN_MS = 5000;

export function toast(text) {
  dispatchEvent(new CustomEvent("toast", { detail: text }));
}

export function Toasts() {
  const [text, setText] = useState();
  useEffect(() => {
    let timer;
    addEventListener("toast", ({ detail }) => {
      setText(detail);
      clearTimeout(timer);
      timer = setTimeout(setText, SHOWN_MS);
    });
  }, []);
  return html`<div role="status">${text && html`<p class="toast">${text}</p>`}</div>`;
}
