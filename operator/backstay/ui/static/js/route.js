// The address, which holds all that is chosen on a page: `#/workflow/checkout?step=charge`.

import { redraw } from "./frame.js";

/** The pages of the top bar. The first letter of each is its shortcut. */
export const SECTIONS = {
  runs: "Runs",
  queues: "Queues",
  schedules: "Schedules",
  dead: "Dead set",
  history: "History",
};

export function query(params) {
  const text = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return text && `?${text}`;
}

export function route() {
  const [, page, name, search] = location.hash.match(/^#\/([^/?]*)\/?([^?]*)\??(.*)$/) ?? [];
  return { page: page || "runs", name: name ?? "", params: Object.fromEntries(new URLSearchParams(search)) };
}

export function address(page, params = {}) {
  return `#/${page}${query(params)}`;
}

/** The name that finds a run. Many archived runs may have had one name. */
export const nameOf = ({ name, uid, archived }) => (archived ? `${name}@${uid}` : name);

export function runAddress(kind, name, params) {
  return address(`${kind.toLowerCase()}/${name}`, params);
}

/** This page's address, with some of its choices changed. */
export function changed(changes) {
  const { page, name, params } = route();
  return address(name ? `${page}/${name}` : page, { ...params, ...changes });
}

/** Change some of this page's choices, without adding to the history. */
export function choose(changes) {
  history.replaceState(history.state, "", changed(changes));
  redraw();
}
