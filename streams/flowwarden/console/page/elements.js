// Everything on the page is made here. Strings become text nodes, so nothing from a flow is ever markup.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  return show(node, children);
}

export function show(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const quiet = (...children) => html("span", { class: "quiet" }, children);
export const badge = (kind, text = kind) => html("span", { class: `badge ${kind}` }, text);
export const empty = (text) => html("p", { class: "empty" }, text);
export const severity = (number) => badge({ 21: "low", 47: "medium", 73: "high", 99: "critical" }[number]);

const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
export const compact = (number) => short.format(number);
export const whole = (number) => number.toLocaleString("en");
export const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
export const time = (text) => text.slice(0, 19).replace("T", " ");
export const words = (name) => name.replaceAll("_", " ");
