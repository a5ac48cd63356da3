// Args and outputs. Their JSON is laid out and coloured as text, never parsed, so every digit stays.

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { section } from "./parts.js";

const TOKEN = /"(?:[^"\\]|\\.)*"?:?|\{\}|\[\]|[{}[\],]|[^{}[\],"]+/gs;
const DEEPEST = 20;
const drawn = new WeakMap();

export function value(title, shown) {
  if (!drawn.has(shown)) drawn.set(shown, section(title, null, content(shown)));
  return drawn.get(shown);
}

function content({ secret, text, cut }) {
  if (secret) return h("p.secret", icon("lock"), "Stored as a Secret, and not shown.");
  return [h("pre", { tabindex: 0 }, tokens(text)), cut && h("p.faint", "Only the start is shown.")];
}

function tokens(text) {
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, DEEPEST))}`;
  return text.match(TOKEN).map((token) => {
    if (token === "{" || token === "[") return (depth++, token + line());
    if (token === "}" || token === "]") return (depth--, line() + token);
    if (token === ",") return token + line();
    if (token[0] !== '"') return h("span.json-literal", token);
    return token.endsWith('":') ? h("span.json-key", `${token} `) : h("span.json-string", token);
  });
}
