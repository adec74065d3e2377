// Controls that change the address.

import { here, replace } from "../lib/route.js";
import { html, useState } from "../lib/view.js";
import { Icon } from "./icon.js";

export const PAGE = 50;

export const offsetOf = (query) => Math.max(parseInt(query.offset) || 0, 0);

// Each option is [value, label]. `look` is "tabs" or "choices".
export function Links({ label, options, current, href, look = "choices" }) {
  return html`<nav class=${look} aria-label=${label}>
    ${options.map(
      ([value, text]) =>
        html`<a href=${href(value)} aria-current=${value === current ? "page" : null}>${text}</a>`,
    )}
  </nav>`;
}

// Chooses the value of one parameter. An option whose value is undefined removes it.
export function Filter({ label, name, options, query }) {
  const href = (value) => here({ [name]: value, offset: null });
  return html`<${Links} label=${label} options=${options} current=${query[name]} href=${href} />`;
}

export function Search({ label, query }) {
  const [typed, setTyped] = useState(null);
  function onInput({ target }) {
    setTyped(target.value);
    replace(here({ search: target.value || null, offset: null }));
  }
  return html`<label class="search">
    <${Icon} name="search" />
    <input
      type="search"
      aria-label=${label}
      placeholder=${label}
      maxlength="250"
      value=${typed ?? query.search ?? ""}
      onInput=${onInput}
      onBlur=${() => setTyped(null)}
    />
  </label>`;
}

export function Pager({ offset, shown, total, size = PAGE, name = "offset" }) {
  if (!offset && shown >= total) return null;
  const range = shown ? `${(offset + 1).toLocaleString()}–${(offset + shown).toLocaleString()}` : "None";
  const step = (icon, label, to, isThere) =>
    isThere
      ? html`<a class="button square" href=${here({ [name]: to || null })} aria-label=${label}
          ><${Icon} name=${icon}
        /></a>`
      : html`<button class="square" disabled aria-label=${label}><${Icon} name=${icon} /></button>`;
  return html`<nav class="pager" aria-label="Pages">
    <span>${range} of ${total.toLocaleString()}</span>
    ${step("left", "Previous page", Math.max(offset - size, 0), offset > 0)}
    ${step("right", "Next page", offset + shown, offset + shown < total)}
  </nav>`;
}
