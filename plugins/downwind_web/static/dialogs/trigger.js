// Starting a run, with a form made from the DAG's params.

import { dagPath, send } from "../lib/api.js";
import { useQuery } from "../lib/query.js";
import { go, linkTo } from "../lib/route.js";
import { html } from "../lib/view.js";
import { Loaded } from "../parts/feedback.js";
import { Action, Dialog, Field, readJson } from "./dialog.js";

export function TriggerButton({ dag, tab, look }) {
  return html`<${Action}
    label="Trigger"
    icon="running"
    look=${look}
    dialog=${Trigger}
    dag=${dag}
    tab=${tab}
  />`;
}

function Trigger({ dag, tab, close }) {
  const details = useQuery(`api/v2/${dagPath(dag)}/details`, {}, { live: false });
  const inputs = Object.entries(details.data?.params ?? {}).map(([name, param]) => inputFor(name, param));

  async function submit(form) {
    const conf = readJson("The other conf", form.get("conf") || "{}");
    if (conf?.constructor !== Object)
      throw new Error('The other conf must be an object, such as {"size": 3}.');
    // A default is not repeated in the conf, since it may be of a type that JSON does not have.
    for (const { name, key, initial, isRequired, read } of inputs) {
      const text = (form.get(key) ?? "").replaceAll("\r\n", "\n");
      if (isRequired || text !== initial) conf[name] = read(text);
    }
    const date = form.get("date");
    const body = {
      conf,
      dag_run_id: form.get("run") || null,
      logical_date: date ? `${date.padEnd(19, ":00")}Z` : null,
    };
    const run = await send("POST", `${dagPath(dag)}/dagRuns`, body);
    go(linkTo({ dag_id: dag.dag_id, run_id: run.dag_run_id }, tab));
    return `Triggered ${run.dag_run_id}.`;
  }
  return html`<${Dialog}
    title=${`Trigger ${dag.display_name}`}
    verb="Trigger"
    disabled=${!details.data}
    submit=${submit}
    close=${close}
  >
    ${dag.paused && html`<p class="note">This DAG is paused. The run will wait until you unpause it.</p>`}
    <${Loaded} query=${details}>
      ${() =>
        inputs.map((input) => html`<${Field} label=${input.title} help=${input.help}>${input.control}<//>`)}
    <//>
    <details open=${details.data && !inputs.length}>
      <summary>Run id, date and other conf</summary>
      <div class="fields">
        <${Field} label="Run id" help="One is made up if you leave this empty."
          ><input name="run" maxlength="250"
        /><//>
        <${Field} label="Logical date (UTC)"><input name="date" type="datetime-local" step="1" /><//>
        <${Field} label="Other conf (JSON)">
          <textarea name="conf" class="mono" rows="3" placeholder="{}" />
        <//>
      </div>
    </details>
  <//>`;
}

// A param's control, the text that it starts with, and how to read a value from its text.
function inputFor(name, { value, schema, description, required: isRequired }) {
  const key = `param:${name}`;
  const types = [schema.type ?? (isRequired || value === null ? [] : typeof value)].flat();
  const canBeNull = types.includes("null");
  const kinds = types.filter((type) => type !== "null");
  const kind = kinds.length === 1 ? kinds[0] : "json";
  const json = isRequired ? "" : JSON.stringify(value, null, 2);
  const input = { name, key, isRequired, title: schema.title ?? name, help: description, initial: json };
  const fromJson = (text) => (text === "" && canBeNull ? null : readJson(input.title, text));

  const choices = schema.enum ?? (kind === "boolean" && canBeNull ? [true, false, null] : null);
  if (choices) {
    const options = choices.map((choice) => [
      JSON.stringify(choice, null, 2),
      typeof choice === "string" ? choice : JSON.stringify(choice),
    ]);
    const control = html`<select name=${key} required>
      ${!options.some(([text]) => text === json) && html`<option value="">Choose…</option>`}
      ${options.map(
        ([text, label]) => html`<option value=${text} defaultSelected=${text === json}>${label}</option>`,
      )}
    </select>`;
    return { ...input, control, read: fromJson };
  }
  if (kind === "boolean") {
    const control = html`<input type="checkbox" name=${key} defaultChecked=${value === true} />`;
    return { ...input, control, initial: value ? "on" : "", read: Boolean };
  }
  if (kind === "integer" || kind === "number") {
    const initial = value === null ? "" : json;
    const control = html`<input
      type="number"
      name=${key}
      defaultValue=${initial}
      required=${!canBeNull}
      min=${schema.minimum}
      max=${schema.maximum}
      step=${kind === "integer" ? 1 : "any"}
    />`;
    const read = (text) => fromJson(/^(-?[1-9]\d*)?$/.test(text) ? text : `${Number(text)}`);
    return { ...input, control, initial, read };
  }
  if (kind === "string") {
    const initial = value ?? "";
    const Tag = schema.format === "multiline" || String(initial).includes("\n") ? "textarea" : "input";
    const control = html`<${Tag}
      name=${key}
      type=${schema.format === "date" ? "date" : null}
      defaultValue=${initial}
      required=${isRequired && !canBeNull}
    />`;
    return { ...input, control, initial, read: (text) => (text === "" && canBeNull ? null : text) };
  }
  const control = html`<textarea
    name=${key}
    class="mono"
    rows=${Math.min(json.split("\n").length, 8)}
    defaultValue=${json}
    placeholder="JSON"
    required=${!canBeNull}
  />`;
  return { ...input, control, read: fromJson };
}
