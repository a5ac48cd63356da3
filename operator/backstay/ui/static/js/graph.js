// A run as a graph. Its steps flow down; their undos stand beside them, and flow back up.

import { h } from "./dom.js";
import { elapsed, words } from "./format.js";
import { redraw } from "./frame.js";
import { icon } from "./icons.js";
import { layout, NODE, UNDO } from "./layout.js";
import { itemsMeter, itemsText, lookOf, phaseIcon, reported, tone, why } from "./phases.js";
import { choose } from "./route.js";
import { reveal, selectable } from "./selection.js";
import { Sight } from "./sight.js";
import { undoOf } from "./undo.js";

const ZOOM = { least: 0.15, readable: 0.6, most: 1.5, step: 1.25 };
const UNDO_PORT = NODE.width / 2 + UNDO.gap + UNDO.width / 2;
const LANE_SHIFT = 6;
const px = (number) => `${number}px`;

/** What is kept of the graph on show. Its zoom follows the pane's width until the user sets one. */
let view = {};
const sight = new Sight();

export function graph(run, found, selected) {
  const undos = new Map(run.steps.map((step) => [step.name, undoOf(run, step)]).filter(([, undo]) => undo));
  const shape = `${undos.size > 0} ${run.steps.map((step) => `${step.name}:${step.deps.length}`)}`;
  if (view.uid !== run.uid) view = { uid: run.uid, fit: 1 };
  if (view.shape !== shape) Object.assign(view, { shape, plan: layout(run.steps, undos.size > 0) });
  const { plan } = view;
  const zoom = view.zoom ?? view.fit;
  const lit = new Set(found);
  const size = { width: px(plan.width), height: px(plan.height) };

  function place(step, i) {
    const { x, y } = plan.nodes[i];
    const props = selectable(step, selected, i === 0);
    const look = lit.has(step) ? isLinked(step, selected) && "linked" : "dim";
    return h(
      ".place",
      { key: `step ${step.name}`, class: look, style: { left: px(x), top: px(y) } },
      sight.covers(y * zoom)
        ? [node(step, props), undos.has(step.name) && undoNode(step, undos.get(step.name))]
        : h("button.node", props),
    );
  }
  function drawn(pane) {
    sight.follow(pane);
    const fit = Math.max(ZOOM.readable, Math.min(1, Math.floor((100 * pane.clientWidth) / plan.width) / 100));
    if (fit === view.fit)
      return reveal(pane, selected ?? run.steps.find((step) => step.name === run.failedStep));
    view.fit = fit;
    redraw();
  }
  return h(
    ".graph",
    { key: "graph" },
    h(
      ".pane",
      { drawn, onscroll: ({ target }) => sight.follow(target), "data-arrows": true },
      h(
        ".canvas",
        { style: { ...size, zoom } },
        plan.boxes.filter((box) => box.framed).map(frame),
        h("svg.edges", { key: "edges", style: size, "aria-hidden": true }, edges(plan, undos)),
        run.steps.map(place),
      ),
    ),
    zoomButtons(zoom),
  );
}

/** An edge ends at a frame, so the steps inside show their own links to the selected one. */
function isLinked(step, selected) {
  return Boolean(selected) && (selected.deps.includes(step.name) || step.deps.includes(selected.name));
}

function frame({ x, y, width, height }) {
  return h(".frame", { style: { left: px(x), top: px(y), width: px(width), height: px(height) } });
}

function caption(step) {
  if (step.items) return itemsText(step.items);
  if (step.phase === "Completed" || (step.phase === "Executing" && !step.reason)) {
    const what = words(step.reason) || reported(step)?.text || step.program || step.phase;
    return step.attempts > 1 ? `${what} · attempt ${step.attempts}` : what;
  }
  return why(step) || step.phase;
}

function node(step, props) {
  const look = `${tone(lookOf(step))} ${step.startedAt ? "" : "unstarted"}`;
  return h(
    "button.node",
    { ...props, class: look, title: `${step.name}\n${caption(step)}` },
    phaseIcon(lookOf(step)),
    h("b", step.name),
    h(
      "span.aside",
      step.isFinally && h("em", "finally"),
      step.group && icon("workflow"),
      step.undoable && !step.compensation && icon("undo"),
      elapsed(step),
    ),
    h("small", caption(step)),
    step.items ? itemsMeter(step.items) : reported(step)?.bar,
  );
}

function undoNode(step, { label, tone: shade, icon: sign, part }) {
  const note = part && (part.items ? itemsText(part.items) : why(part) || part.program);
  return h(
    "button.node.undo",
    {
      class: `${shade} ${part ? "" : "unstarted"}`,
      tabindex: -1,
      title: note,
      "aria-label": `${step.name}: ${label}`,
      onclick: () => choose({ step: step.name }),
    },
    sign,
    h("b", label),
    h("span.aside", part && elapsed(part)),
    note && h("small", note),
  );
}

/** A curve down through boxes and lanes. `port` gives where it meets each. */
function curve(path, port) {
  return path
    .slice(1)
    .map((to, i) => {
      const from = path[i];
      const [top, bottom] = [from.y + from.height, to.y];
      const middle = (top + bottom) / 2;
      const through = to === path.at(-1) ? "" : `v${to.height}`;
      return `M${port(from)} ${top}C${port(from)} ${middle} ${port(to)} ${middle} ${port(to)} ${bottom}${through}`;
    })
    .join("");
}

function edges({ edges: paths, boxes }, undos) {
  const forward = (box) => box.x + box.port;
  const back = (box) => forward(box) + (box.nodes.length ? UNDO_PORT : LANE_SHIFT);
  const hasUndo = (box) => box.nodes.some((each) => undos.has(each.name));
  // An edge is on the undo's path if there is an undo at or above its top, and one at or below its foot.
  const [above, below] = [new Set(boxes.filter(hasUndo)), new Set(boxes.filter(hasUndo))];
  const downward = paths.toSorted((a, b) => a[0].row - b[0].row);
  for (const path of downward) if (above.has(path[0])) above.add(path.at(-1));
  for (const path of downward.toReversed()) if (below.has(path.at(-1))) below.add(path[0]);
  const undone = paths.filter((path) => above.has(path[0]) && below.has(path.at(-1)));
  const passed = boxes.filter((box) => above.has(box) && below.has(box) && !hasUndo(box));
  const draw = (name, items, segment) => h(`path.${name}`, { d: [...new Set(items.map(segment))].join("") });
  const undoTops = undone.map(([top]) => top).filter(hasUndo);
  return [
    draw("forward", paths, (path) => curve(path, forward)),
    draw("forward.head", paths, (path) => `M${forward(path.at(-1))} ${path.at(-1).y}l-4 -7h8z`),
    draw("back", undone, (path) => curve(path, back)),
    draw("back.through", passed, (box) => `M${back(box)} ${box.y}v${box.height}`),
    draw("back.head", undoTops, (top) => `M${back(top)} ${top.y + top.height}l-4 7h8z`),
  ];
}

function zoomButtons(zoom) {
  const button = (label, text, to) =>
    h(
      "button",
      {
        "aria-label": label,
        title: label,
        onclick() {
          view.zoom = to && Math.max(ZOOM.least, Math.min(ZOOM.most, to));
          redraw();
        },
      },
      text,
    );
  return h(
    ".zoom.switcher",
    button("Zoom out", "−", zoom / ZOOM.step),
    button("Fit the width", `${Math.round(zoom * 100)}%`, null),
    button("Zoom in", "+", zoom * ZOOM.step),
  );
}
