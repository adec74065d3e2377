// Where the boxes and lines of a graph go.
//
// A node has `id`, `width` and `height`, and may have the id of a `parent`; an open group has `isFrame`.
// An edge has `from`, `to` and perhaps a `label`. Nodes get the `x` and `y` of their top left corner.

import { Graph, layout } from "../vendor/dagre.js";

// Dagre adds a node wherever an edge crosses a column. Past this many it takes seconds, and it recurses.
const MAX_DAGRE_NODES = 900;
const LETTER_WIDTH = 6.4;
const GAP = { x: 80, y: 14 };

export function layOut(nodes, edges) {
  const boxes = nodes.filter((node) => !node.isFrame);
  const depths = depthsOf(boxes, edges);
  const crossings = edges.reduce((sum, { from, to }) => sum + Math.abs(depths.get(to) - depths.get(from)), 0);
  const placed =
    boxes.length + crossings > MAX_DAGRE_NODES ? inColumns(boxes, edges, depths) : withDagre(nodes, edges);
  const extent = (far) => placed.nodes.reduce((most, node) => Math.max(most, far(node)), 1);
  return {
    ...placed,
    width: extent((node) => node.x + node.width),
    height: extent((node) => node.y + node.height),
  };
}

function withDagre(nodes, edges) {
  // Dagre keeps nodes in plain objects, where an id such as "constructor" would mean something else.
  const key = (id) => `:${id}`;
  const graph = new Graph({ compound: true, multigraph: true });
  graph.setGraph({ rankdir: "LR", nodesep: 26, ranksep: 48, edgesep: 22 });
  for (const { id, width, height, isFrame } of nodes)
    graph.setNode(key(id), isFrame ? {} : { width, height });
  for (const { id, parent } of nodes) if (parent) graph.setParent(key(id), key(parent));
  edges.forEach(({ from, to, label }, name) => {
    const room = label ? { width: labelWidth(label), height: 20, labelpos: "c" } : {};
    graph.setEdge(key(from), key(to), room, `${name}`);
  });
  layout(graph);
  const placed = nodes.map((node) => {
    const { x, y, width, height } = graph.node(key(node.id));
    return { ...node, x: x - width / 2, y: y - height / 2, width, height };
  });
  return {
    nodes: placed,
    edges: connect(placed, edges, ({ from, to }, name) =>
      graph.edge(key(from), key(to), `${name}`).points.slice(1, -1),
    ),
  };
}

// Each node stands to the right of its upstreams.
function inColumns(nodes, edges, depths) {
  const placed = [];
  let x = 0;
  const layers = Map.groupBy(nodes, (node) => depths.get(node.id));
  for (const [, layer] of [...layers].sort(([a], [b]) => a - b)) {
    layer.forEach((node, row) => placed.push({ ...node, x, y: row * (node.height + GAP.y) }));
    x += layer.reduce((widest, node) => Math.max(widest, node.width), 0) + GAP.x;
  }
  return { nodes: placed, edges: connect(placed, edges, () => []) };
}

function connect(nodes, edges, bendsOf) {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  return edges.map((edge, position) => {
    const [from, to] = [byId.get(edge.from), byId.get(edge.to)];
    const start = { x: from.x + from.width, y: from.y + from.height / 2 };
    const end = { x: to.x, y: to.y + to.height / 2 };
    const bends = bendsOf(edge, position);
    const middle = bends[bends.length >> 1] ?? { x: (start.x + end.x) / 2, y: (start.y + end.y) / 2 };
    // A lone bend only keeps room for a label. Without one, a single curve is easier to follow.
    const points =
      bends.length === 1 && !edge.label && start.x < end.x ? [start, end] : [start, ...bends, end];
    return { ...edge, middle, path: curve(points) };
  });
}

function curve([first, ...rest]) {
  let last = first;
  const pieces = rest.map((next) => {
    const [x, y] = [(last.x + next.x) / 2, last.y];
    last = next;
    return `C${x} ${y} ${x} ${next.y} ${next.x} ${next.y}`;
  });
  const back = last.x < (rest.at(-2) ?? first).x ? 5 : -5;
  const arrowhead = `m${back} -4l${-back} 4l${back} 4`;
  return `M${first.x} ${first.y}${pieces.join("")}${arrowhead}`;
}

// The longest path to each node. On a circle, which closed groups and DAGs can form, it is a lower bound.
function depthsOf(nodes, edges) {
  const depths = new Map(nodes.map((node) => [node.id, 0]));
  const outgoing = Map.groupBy(edges, (edge) => edge.from);
  const unseen = new Map([...Map.groupBy(edges, (edge) => edge.to)].map(([id, list]) => [id, list.length]));
  const ready = nodes.map((node) => node.id).filter((id) => !unseen.has(id));
  for (const id of ready) {
    for (const { to } of outgoing.get(id) ?? []) {
      depths.set(to, Math.max(depths.get(to), depths.get(id) + 1));
      unseen.set(to, unseen.get(to) - 1);
      if (!unseen.get(to)) ready.push(to);
    }
  }
  return depths;
}

export const labelWidth = (label) => label.length * LETTER_WIDTH + 14;
