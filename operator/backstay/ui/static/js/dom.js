// Describing elements, and bringing the document into line with a description.
// A string is only ever a text node or an attribute's value, so users' text cannot become markup.

const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = new Set(["checked", "indeterminate", "value"]);
const described = new WeakMap();

/** `h("a.link", {href}, "text")`. A `key` keeps an element, with its focus, as its siblings change. */
export function h(selector, props, ...children) {
  if (props?.constructor !== Object) return h(selector, {}, props, ...children);
  const [tag, ...classes] = selector.split(".");
  const className = [...classes, props.class].filter(Boolean).join(" ");
  return new Description(tag || "div", { ...props, class: className || null }, flatten(children));
}

class Description {
  constructor(tag, props, children) {
    Object.assign(this, { tag, props, children });
  }
}

function flatten(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
}

export function render(parent, ...children) {
  patchChildren(parent, flatten(children));
}

function identities(descriptions) {
  const seen = new Map();
  return descriptions.map((each) => {
    const kind = each instanceof Description ? `${each.tag}/${each.props.key ?? ""}` : "text";
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return `${seen.get(kind)}/${kind}`;
  });
}

function patchChildren(parent, children) {
  const nodes = [...parent.childNodes];
  const old = new Map(identities(nodes.map((node) => described.get(node))).map((id, i) => [id, nodes[i]]));
  const wanted = identities(children).map((id, i) => old.get(id) ?? create(parent, children[i]));
  const kept = new Set(wanted);
  for (const node of nodes) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  wanted.forEach((node, i) => {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    patch(node, children[i]);
  });
}

function create(parent, child) {
  if (!(child instanceof Description)) return document.createTextNode("");
  const drawn = child.tag === "svg" || parent.namespaceURI === SVG;
  return drawn ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

function patch(node, child) {
  if (!(child instanceof Description)) {
    if (node.data !== String(child)) node.data = child;
    return;
  }
  const before = described.get(node);
  if (before === child) return;
  described.set(node, child);
  patchChildren(node, child.children);
  for (const name in { ...before?.props, ...child.props }) {
    const value = child.props[name];
    if (name === "key" || name === "drawn") continue;
    if (PROPERTIES.has(name) || value !== before?.props[name]) set(node, name, value);
  }
  if (child.props.drawn) queueMicrotask(() => child.props.drawn(node, !before));
}

function set(node, name, value) {
  if (name.startsWith("on")) node[name] = value;
  else if (name === "style") Object.entries(value ?? {}).forEach((each) => node.style.setProperty(...each));
  else if (PROPERTIES.has(name)) node[name] === value || (node[name] = value);
  else if (value == null || value === false) node.removeAttribute(name);
  else node.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : value);
}
