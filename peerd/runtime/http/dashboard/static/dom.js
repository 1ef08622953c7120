// Building the page. Strings only ever become text nodes, so a name cannot turn into markup.

export const $ = (id) => document.getElementById(id);

function make(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

export const html = (tag, attributes = {}, ...children) => make(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  make(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Children that are the same as before stay, and with them the reader's selection or tooltip.
export function fill(parent, ...content) {
  const children = make(new DocumentFragment(), {}, content).childNodes;
  const old = [...parent.childNodes];
  for (const [at, child] of [...children].entries()) {
    if (!old[at]) parent.append(child);
    else if (!old[at].isEqualNode(child)) old[at].replaceWith(child);
    old[at] = null;
  }
  for (const child of old) child?.remove();
}

export function bar(share, tone = "") {
  const filled = html("span");
  filled.style.width = `${(100 * share).toFixed(1)}%`;
  return html("span", { class: `bar ${tone}` }, filled);
}

const HUES = 10;
const hues = new Map();

// A cluster keeps its colour for as long as it keeps its id. A new one takes the least used.
export function assignHues(ids) {
  const alive = new Set(ids);
  const uses = Array(HUES).fill(0);
  for (const [id, hue] of hues) alive.has(id) ? uses[hue]++ : hues.delete(id);
  for (const id of [...alive].filter((id) => !hues.has(id))) {
    hues.set(id, uses.indexOf(Math.min(...uses)));
    uses[hues.get(id)]++;
  }
}

export const hue = (id) => (hues.has(id) ? `c${hues.get(id)}` : "");
