// A button that opens a form, and the form.

import { parseJson } from "../lib/api.js";
import { refreshAll } from "../lib/query.js";
import { useUser } from "../lib/session.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/view.js";
import { Problem } from "../parts/feedback.js";
import { Icon } from "../parts/icon.js";
import { toast } from "../parts/toasts.js";

// `dialog` is a component, which gets `close` and the other properties. Those who can only read see no button.
export function Action({ label, icon, look, dialog: Form, ...properties }) {
  const [isOpen, setOpen] = useState(false);
  if (useUser().read_only) return null;
  return html`<button class=${look} onClick=${() => setOpen(true)}>
      ${icon && html`<${Icon} name=${icon} />`}${label}
    </button>
    ${isOpen && html`<${Form} ...${properties} close=${() => setOpen(false)} />`}`;
}

// `submit` gets the form's data, and gives the sentence to show once it has worked.
export function Dialog({ title, verb, look = "primary", disabled, submit, close, children }) {
  const dialog = useRef();
  const [{ isBusy, error }, setProgress] = useState({});
  useLayoutEffect(() => dialog.current.showModal(), []);
  async function onSubmit(event) {
    event.preventDefault();
    setProgress({ isBusy: true });
    try {
      toast(await submit(new FormData(event.target)));
      dialog.current?.close();
      refreshAll();
    } catch (error) {
      setProgress({ error });
    }
  }
  return html`<dialog ref=${dialog} onClose=${close} aria-label=${title}>
    <form onSubmit=${onSubmit}>
      <h2>${title}</h2>
      <div class="fields">${children}</div>
      ${error && html`<${Problem}>${error.message}<//>`}
      <footer>
        <button type="button" onClick=${() => dialog.current.close()}>Close</button>
        <button class=${look} disabled=${disabled || isBusy}>${verb}</button>
      </footer>
    </form>
  </dialog>`;
}

export function Field({ label, help, children }) {
  return html`<label class="field"
    ><span>${label}</span>${children}${help && html`<small>${help}</small>`}</label
  >`;
}

export function readJson(what, text) {
  try {
    return parseJson(text);
  } catch (error) {
    throw new Error(`${what} is not valid JSON. ${error.message}`);
  }
}
