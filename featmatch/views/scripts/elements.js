// Elements, and numbers as text. Strings only ever become text nodes, so users' text stays text.

export const byId = (id) => document.getElementById(id);

/** An element. Attributes that start with "on" are listeners; null ones and null children are left out. */
export function element(tag, attributes, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function svgElement(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Users' text, kept from changing the direction of the text around it. */
export const isolated = (text) => (text === null ? null : element("bdi", {}, text));

/** A link to the subject { kind, place }, which the panel follows. */
export function link(kind, place, text) {
  return element("button", { class: "link", "data-kind": kind, "data-place": place }, isolated(text));
}

export const tag = ({ text, tone }) => element("span", { class: `tag ${tone}` }, text);

/** A list of [label, content], without those that have no content. */
export function facts(rows) {
  const known = rows.filter(([, content]) => content !== null && content.length !== 0);
  return element("dl", {}, known.map(([label, content]) => [element("dt", {}, label), element("dd", {}, content)]));
}

export const hint = (...content) => element("p", { class: "hint" }, content);

export const separated = (items, mark) => items.flatMap((item, place) => (place ? [mark, item] : [item]));

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value !== null) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child !== null) node.append(child);
  return node;
}

export function saveFile(name, text, type) {
  element("a", { href: URL.createObjectURL(new Blob([text], { type })), download: name }).click();
}

// Numbers are written as in model/wording.py. Null stays null.

const unlessNull = (format) => (value) => (value === null ? null : format(value));

export const count = (number) => number.toLocaleString("en");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const fixed = (digits, unit = "") => unlessNull((value) => value.toFixed(digits) + unit);
export const signed = (digits, unit = "") => unlessNull(
  (value) => (value > 0 ? "+" : "") + value.toFixed(digits).replace("-", "−") + unit,
);

/** With two digits in the exponent, so that the decimal points of a column line up. */
export const scientific = unlessNull((value) => value.toExponential(1).replace(/e([+-])(\d)$/, (_, sign, digit) => `e${sign}0${digit}`).replace("-", "−"));

export const confidenceText = unlessNull((value) => {
  if (value > 0.999) return ">0.999";
  return value < 0.001 ? "<0.001" : (Math.floor(value * 1000 + 1e-6) / 1000).toFixed(3);
});

export const oddsText = unlessNull((logRatio) => {
  const side = logRatio > 0 ? "for" : "against";
  const odds = Number(Math.exp(Math.abs(logRatio)).toPrecision(2));
  if (odds > 1e6) return `over 1,000,000:1 ${side}`;
  return odds < 1.2 ? "neutral" : `${count(odds)}:1 ${side}`;
});

export const known = (parts, mark = " · ") => parts.filter((part) => part !== null).join(mark) || null;
