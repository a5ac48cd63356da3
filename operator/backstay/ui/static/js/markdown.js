// The inline part of Markdown, for a run's title and description. All else stays text.

import { h } from "./dom.js";

const MARKS = new RegExp(
  [
    /`(?<code>[^`\n]+)`/,
    /\*\*(?<strong>\S(?:.*?\S)?)\*\*/,
    /(?<![\w*])\*(?<em>[^\s*](?:[^*\n]*[^\s*])?)\*(?![\w*])/,
    /\[(?<label>[^[\]\n]+)\]\((?<target>https?:\/\/(?:[^\s()]|\([^\s()]*\))+)\)/,
    /(?<url>https?:\/\/[^\s<>`]*[^\s<>`.,;:!?)'"*])/,
  ]
    .map((each) => each.source)
    .join("|"),
  "g",
);

export function markdown(text) {
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(MARKS)) {
    parts.push(text.slice(end, match.index), marked(match.groups));
    end = match.index + match[0].length;
  }
  return [...parts, text.slice(end)];
}

function marked({ code, strong, em, label, target, url }) {
  if (code) return h("code", code);
  if (strong) return h("strong", markdown(strong));
  if (em) return h("em", markdown(em));
  const href = target ?? url;
  return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, label ?? url);
}
