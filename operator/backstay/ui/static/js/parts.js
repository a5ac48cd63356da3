// Pieces that several pages share.

import { h } from "./dom.js";
import { count } from "./format.js";
import { icon } from "./icons.js";
import { changed, choose } from "./route.js";

export const empty = (title, hint) => h(".empty", { key: "empty" }, h("strong", title), hint && h("p", hint));

export const alert = (text, tone = "tone-bad") =>
  h(".alert", { key: "alert", class: tone, role: "alert" }, icon("alert"), h("span", text));

/** What `view` makes of a feed's data, once there is some, under the feed's error if it has one. */
export function loaded({ data, error }, view) {
  return [error && alert(error), data ? view(data) : !error && h(".loading", { key: "loading" }, "Loading…")];
}

export const iconButton = (label, name, onclick) =>
  h("button.plain", { "aria-label": label, title: label, onclick }, icon(name));

export const checkbox = (label, props) => h("label.check", h("input", { type: "checkbox", ...props }), label);

/** A list of `[term, meaning]`. One that has no meaning is left out. */
export function definitions(pairs) {
  const pair = ([term, meaning]) => Boolean(meaning) && [h("dt", term), h("dd", meaning)];
  return h("dl", pairs.map(pair));
}

export const section = (title, note, ...content) =>
  h("section", { key: title }, h("h3", title, note && h("small", note)), content);

export function heading(title, note, ...tools) {
  return h("header.heading", h("", h("h1", title), h("p", note)), h(".buttons", tools));
}

/** `columns` are titles; one that starts with `#` holds numbers. */
export function table(label, columns, rows) {
  const head = (title) =>
    title.startsWith?.("#")
      ? h("th.number", { scope: "col" }, title.slice(1))
      : h("th", { scope: "col" }, title);
  return h(
    ".card.scrolls",
    { key: "table" },
    h("table", { "aria-label": label }, h("thead", h("tr", columns.map(head))), h("tbody", rows)),
  );
}

/** One page of a feed's rows with the buttons to the others, or `nothing` if it has none. */
export function pagedTable({ rows, page, pages, total }, label, columns, row, nothing) {
  const place = `Page ${count(page)} of ${count(pages)} · ${count(total)} in all`;
  return [
    total ? table(label, columns, rows.map(row)) : nothing,
    pages > 1 &&
      pager(place, { Previous: page > 1 && { page: page - 1 }, Next: page < pages && { page: page + 1 } }),
  ];
}

/** `turns` maps each button's label to the choices that it changes. One that has none is disabled. */
export function pager(note, turns) {
  const button = ([label, changes]) =>
    h("button", { disabled: !changes, onclick: () => location.assign(changed(changes)) }, label);
  return h("nav.pager", { "aria-label": "Pages" }, h("span", note), Object.entries(turns).map(button));
}

/** A text box that is bound to one choice in the address. */
export function filterBox(params, name, label) {
  return h("input", {
    type: "search",
    name,
    placeholder: label,
    "aria-label": label,
    autocomplete: "off",
    spellcheck: "false",
    value: params[name] ?? "",
    oninput: (event) => choose({ [name]: event.target.value, page: null }),
  });
}

export function filterBoxes(params) {
  return [
    filterBox(params, "search", "Search names, handlers and messages"),
    filterBox(params, "labels", "Labels, as in app=shop"),
    filterBox(params, "queue", "Queue"),
  ];
}

/** Buttons of which one is pressed. `options` maps each value to its label. */
export function switcher(label, options, current, onchoose) {
  return h(
    ".switcher",
    { role: "group", "aria-label": label },
    Object.entries(options).map(([value, text]) =>
      h(
        "button",
        { key: value, "aria-pressed": String(value === current), onclick: () => onchoose(value) },
        text,
      ),
    ),
  );
}
