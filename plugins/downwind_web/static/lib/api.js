// Requests. Every address is relative, so that the app works under any prefix.

export function address(path, params = {}) {
  const query = new URLSearchParams();
  for (const [name, given] of Object.entries(params)) {
    for (const value of [given].flat()) if (value != null) query.append(name, value);
  }
  return query.size ? `${path}?${query}` : path;
}

export async function fetchText(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  const text = await response.text();
  if (response.ok) return text;
  if (response.status === 401) throw new Error("You are signed out. Reload the page to sign in.");
  const isOurs = response.headers.get("content-type") === "application/json";
  throw new Error(isOurs ? JSON.parse(text).detail : `The server answered with status ${response.status}.`);
}

export async function get(path, params) {
  return parseJson(await fetchText(address(path, params)));
}

export async function send(method, path, body, params) {
  const options = { method, headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  return parseJson((await fetchText(address(`api/v2/${path}`, params), options)) || "null");
}

// Ids of 64 bits are common in confs and XComs, and a JavaScript number would round them.
export function parseJson(text) {
  if (!JSON.rawJSON || !/(?<![.\d])\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source }) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value,
  );
}

export const dagPath = ({ dag_id }) => `dags/${encodeURIComponent(dag_id)}`;
export const runPath = (ids) => `${dagPath(ids)}/dagRuns/${encodeURIComponent(ids.run_id)}`;
export const taskPath = (ids) => `${runPath(ids)}/taskInstances/${encodeURIComponent(ids.task_id)}`;
