// What is on the page is in the address, so that every view has a link.

import { address } from "./api.js";
import { useEffect, useState } from "./view.js";

function current() {
  const [path, search] = location.hash.slice(1).split(/\?(.*)/);
  const decode = (part) => new URLSearchParams(`part=${part}`).get("part"); // which never throws
  return {
    path: path.split("/").filter(Boolean).map(decode),
    query: Object.fromEntries(new URLSearchParams(search)),
  };
}

export function useRoute() {
  const [route, setRoute] = useState(current);
  useEffect(() => {
    const update = () => setRoute(current());
    update();
    addEventListener("hashchange", update);
    return () => removeEventListener("hashchange", update);
  }, []);
  return route;
}

export function link(path, query) {
  return address(`#/${path.map(encodeURIComponent).join("/")}`, query);
}

// This page, with some parameters changed. Null removes one.
export function here(changes) {
  const { path, query } = current();
  return link(path, { ...query, ...changes });
}

// A run or a task instance, in one of its DAG's views.
export function linkTo({ dag_id, run_id, task_id, map_index }, tab = "grid") {
  return link(["dags", dag_id, tab], {
    run: run_id,
    task: task_id || null,
    index: map_index >= 0 ? map_index : null,
  });
}

export function go(href) {
  location.hash = href;
}

export function replace(href) {
  location.replace(href);
}
