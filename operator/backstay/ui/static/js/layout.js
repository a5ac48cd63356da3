// Where a graph's steps go: in rows from top to bottom, each below all that it depends on.
//
// A row of many steps is folded into one framed block, and an edge that passes a row gets a lane of its
// own there, so that no edge runs behind a step.

export const NODE = { width: 208, height: 54 };
export const UNDO = { width: 168, gap: 8 };
const GAP = { x: 24, y: 40, block: 10, edge: 20 };
const LANE = 8;
const WIDEST_ROW = 6;
const MOST_LANES = 3000;

/** `steps` are in graph order. With `undo`, each step has room for its undo beside it. */
export function layout(steps, undo) {
  const width = NODE.width + (undo ? UNDO.gap + UNDO.width : 0);
  const nodes = rank(steps);
  const rows = [];
  for (const node of nodes) (rows[node.row] ??= []).push(node);
  const boxes = rows.map((row) =>
    row.length > WIDEST_ROW ? [block(row, width, undo)] : row.map((node) => single(node, width)),
  );
  const edges = connect(nodes, boxes);
  const size = place(boxes);
  for (const node of nodes) Object.assign(node, { x: node.box.x + node.dx, y: node.box.y + node.dy });
  return { ...size, nodes, edges, boxes: boxes.flat() };
}

/** Give each step its row, and keep only the deps that no other dep implies. */
function rank(steps) {
  const byName = new Map();
  let last = -1;
  return steps.map(({ name, deps, isFinally }, index) => {
    const parents = deps.map((dep) => byName.get(dep)).filter(Boolean);
    const implied = parents.reduce((all, parent) => all | parent.ancestors, 0n);
    const node = {
      name,
      bit: 1n << BigInt(index),
      row: Math.max(isFinally ? last + 1 : 0, ...parents.map((parent) => parent.row + 1)),
      ancestors: parents.reduce((all, parent) => all | parent.bit, implied),
      parents: parents.filter((parent) => !(implied & parent.bit)),
    };
    if (!isFinally) last = Math.max(last, node.row);
    byName.set(name, node);
    return node;
  });
}

function single(node, width) {
  const box = { width, height: NODE.height, row: node.row, nodes: [node], above: [], port: NODE.width / 2 };
  Object.assign(node, { box, dx: 0, dy: 0 });
  return box;
}

function block(nodes, width, undo) {
  const columns = undo ? 2 : 4;
  const [across, down] = [width + GAP.block, NODE.height + GAP.block];
  const box = {
    width: columns * across + GAP.block,
    height: Math.ceil(nodes.length / columns) * down + GAP.block,
    row: nodes[0].row,
    nodes,
    above: [],
    framed: true,
  };
  box.port = (box.width - width + NODE.width) / 2;
  nodes.forEach((node, i) =>
    Object.assign(node, {
      box,
      dx: GAP.block + (i % columns) * across,
      dy: GAP.block + Math.floor(i / columns) * down,
    }),
  );
  return box;
}

/** One edge for each pair of boxes, as the boxes and lanes that it passes. */
function connect(nodes, rows) {
  let lanes = 0;
  const edges = [];
  for (const node of nodes) {
    for (const { box: from } of node.parents) {
      if ((from.targets ??= new Set()).has(node.box)) continue;
      from.targets.add(node.box);
      const path = [from];
      for (let row = from.row + 1; row < node.row && lanes < MOST_LANES; row++) {
        if (!(from.lanes ??= [])[row]) {
          from.lanes[row] = { width: LANE, port: LANE / 2, above: [path.at(-1)], nodes: [] };
          rows[row].push(from.lanes[row]);
          lanes++;
        }
        path.push(from.lanes[row]);
      }
      node.box.above.push(path.at(-1));
      edges.push([...path, node.box]);
    }
  }
  return edges;
}

const mean = (numbers) => numbers.reduce((sum, each) => sum + each, 0) / (numbers.length || 1);

/** Put each box as nearly under those above it as its neighbours allow. */
function place(rows) {
  let y = GAP.edge;
  for (const row of rows) {
    for (const box of row) box.wish = mean(box.above.map((each) => each.x + each.port)) - box.port;
    row.sort((a, b) => a.wish + a.port - b.wish - b.port);
    const height = Math.max(...row.map((box) => box.height ?? 0));
    let free = -Infinity;
    for (const box of row) {
      Object.assign(box, { x: Math.max(box.wish, free), y, height });
      free = box.x + box.width + GAP.x;
    }
    const drift = mean(row.map((box) => box.x - box.wish));
    for (const box of row) box.x -= drift;
    y += height + GAP.y;
  }
  const boxes = rows.flat();
  const left = Math.min(...boxes.map((box) => box.x)) - GAP.edge;
  for (const box of boxes) box.x = Math.round(box.x - left);
  return {
    width: Math.max(...boxes.map((box) => box.x + box.width)) + GAP.edge,
    height: y - GAP.y + GAP.edge,
  };
}
