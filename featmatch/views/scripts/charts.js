// Draws a chart, as charts.py describes one, in SVG. The drawing holds its own title, legend and
// styles, so that it looks the same once it is saved or copied.

import { element, saveFile, svgElement } from "./elements.js";

// As in charts.py.
export const BLUE = "#0072b2";
export const ORANGE = "#d55e00";
export const SKY = "#56b4e9";
export const GREY = "#b9c0c7";
export const INK = "#1f2933";
const [GRID, FRAME] = ["#edf0f3", "#8a949e"];

// Lengths are in the drawing's own pixels.
const FONT = "Helvetica, Arial, sans-serif";
const [TEXT_SIZE, TITLE_SIZE, LINE_HEIGHT] = [11.5, 13, 16];
const [MARGIN, BELOW_PLOT, SWATCH] = [3, 40, 16];
const [TICK_SPACING, PICK_REACH] = [{ x: 40, y: 24 }, 9];
const PIN_CORNERS = [[1, -1], [-1, 1], [-1, -1], [1, 1]];

const ruler = document.createElement("canvas").getContext("2d");
let nDrawings = 0;

/** An axis that holds all the values, with a margin. */
export function axisAround(label, values, share = 0.07) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const margin = high > low ? share * (high - low) : 1;
  return { label, low: low - margin, high: high + margin };
}

/** A layer of a kind, through points [x, y]. In a line, the point null makes a gap. */
export function layer(kind, points, style) {
  return { kind, x: points.map((point) => point?.[0] ?? null), y: points.map((point) => point?.[1] ?? null), ...style };
}

/**
 * A figure with its caption, and a button that saves it. Where points have `rows`, `picking` makes
 * them live: it gives the `name(row)` to show under the pointer, and what to do on `open(row)`.
 */
export function figure(chart, { width = 400, plotHeight = 224, picking = null } = {}) {
  const { drawing, pixelOf } = draw(chart, width, plotHeight);
  const name = `${chart.title.replace(/[^\p{L}\p{N}]+/gu, "_").slice(0, 80)}.svg`;
  const save = () => saveFile(name, new XMLSerializer().serializeToString(drawing), "image/svg+xml");
  const frame = element("div", { class: "drawing" }, drawing);
  if (picking) makeLive(frame, chart, pixelOf, picking);
  const button = element("button", { class: "link save", onclick: save, "aria-label": `Save SVG of ${chart.title}` }, "Save SVG");
  return element("figure", {}, frame, element("figcaption", {}, chart.caption, " ", button));
}

/** Draw the charts that the template left in the page. */
export function drawCharts(options) {
  for (const place of document.querySelectorAll("[data-chart]")) place.replaceWith(figure(JSON.parse(place.dataset.chart), options));
}

function draw(chart, width, leastPlotHeight) {
  const title = wrapped(chart.title, width - 2 * MARGIN);
  const legend = legendOf(chart, width, LINE_HEIGHT * title.length + 11);
  const top = LINE_HEIGHT * (title.length + Math.max(legend.nRows, 1)) + 8;
  const plotHeight = Math.max(leastPlotHeight, LINE_HEIGHT * (chart.y.categories?.length ?? 0));
  const yTicks = ticks(chart.y, plotHeight / TICK_SPACING.y);
  const left = Math.ceil(Math.max(0, ...yTicks.map(([, label]) => widthOf(label)))) + (chart.y.label ? 28 : 10);
  const [right, bottom] = [width - 14, top + plotHeight];
  const xTicks = ticks(chart.x, (right - left) / TICK_SPACING.x);
  const [across, down] = [scale(chart.x, left, right), scale(chart.y, bottom, top)];
  const [height, clip] = [bottom + BELOW_PLOT, `plot-${nDrawings++}`];

  const grid = [
    ...xTicks.map(([value]) => `M${across(value)} ${top}V${bottom}`),
    ...(chart.y.categories?.length ? [] : yTicks.map(([value]) => `M${left} ${down(value)}H${right}`)),
  ];
  const drawing = svgElement(
    "svg",
    { role: "img", "aria-label": xmlText(chart.title), width, height, viewBox: `0 0 ${width} ${height}`, "font-family": FONT, "font-size": TEXT_SIZE, fill: INK },
    svgElement("desc", {}, xmlText(chart.caption)),
    svgElement("clipPath", { id: clip }, svgElement("rect", { x: left, y: top, width: right - left, height: plotHeight })),
    svgElement("rect", { width, height, fill: "#fff" }),
    svgElement("g", { class: "title", "font-size": TITLE_SIZE, "font-weight": "bold" }, title.map((line, n) => text(MARGIN, LINE_HEIGHT * (n + 1) - 3, line, "start"))),
    svgElement("g", { class: "legend" }, legend.entries),
    path(grid, { stroke: GRID }),
    path([`M${left} ${top}V${bottom}H${right}`], { stroke: FRAME }),
    xTicks.map(([value, label]) => text(across(value), bottom + 16, label)),
    yTicks.map(([value, label]) => text(left - 6, down(value) + 4, label, "end")),
    axisLabel(chart.x.label, (left + right) / 2, width, bottom + 34),
    svgElement("g", { transform: `translate(0 ${height}) rotate(-90)` }, axisLabel(chart.y.label, height - (top + bottom) / 2, height - top, 13)),
    svgElement("g", { class: "layers", "clip-path": `url(#${clip})` }, chart.layers.map((each) => SHAPES[each.kind](each, across, down, chart.dot_size))),
  );
  return { drawing, pixelOf: (x, y) => [across(x), down(y)] };
}

/** A function from an axis's values to pixels, rounded to keep the file small. */
function scale({ low, high, is_log: isLog }, start, end) {
  const bent = isLog ? Math.log : Number;
  return (value) => Math.round(10 * (start + ((end - start) * (bent(value) - bent(low))) / (bent(high) - bent(low)))) / 10;
}

/** At most about `most` round places on an axis, each as [value, label]. */
function ticks({ low, high, categories, is_log: isLog, is_mirrored: isMirrored }, most) {
  if (categories?.length) return categories.map((label, place) => [place, label]);
  const wholeBetween = (from, to) => Array.from({ length: Math.floor(to + 1e-9) - Math.ceil(from) + 1 }, (_, n) => Math.ceil(from) + n);
  const least = (high - low) / most;
  const unit = 10 ** Math.floor(Math.log10(least));
  const step = unit * [1, 2, 5, 10].find((factor) => unit * factor >= least);
  const values = isLog
    ? wholeBetween(Math.log10(low), Math.log10(high)).map((power) => 10 ** power)
    : wholeBetween(low / step, high / step).map((n) => n * step);
  const label = (value) => (isMirrored ? Math.abs(value) : value).toLocaleString("en", { maximumSignificantDigits: 9 }).replace("-", "−");
  return values.map((value) => [value, label(value)]);
}

// How each kind of layer is drawn.
const SHAPES = {
  points({ x, y, colour, is_diamond: isDiamond }, across, down, size = 3) {
    const places = x.map((value, n) => `M${across(value)} ${down(y[n])}`);
    if (isDiamond) return path(places.map((place) => `${place}m0-5l5 5-5 5-5-5z`), { fill: colour, stroke: INK, "stroke-width": 0.8 });
    // A stroke of next to no length with round ends is a dot. One path of them draws far faster than circles.
    return path(places.map((place) => `${place}h.01`), { stroke: colour, "stroke-width": size, "stroke-linecap": "round", opacity: 0.75 });
  },
  line({ x, y, colour, is_dashed: isDashed }, across, down) {
    const isKnown = (n) => n >= 0 && x[n] !== null && y[n] !== null;
    const steps = x.map((value, n) => (isKnown(n) ? `${isKnown(n - 1) ? "L" : "M"}${across(value)} ${down(y[n])}` : ""));
    return path(steps, { stroke: colour, "stroke-width": 1.4, "stroke-dasharray": isDashed ? "5 3" : null });
  },
  band({ x, low, high, colour }, across, down) {
    const edge = (heights) => x.map((value, n) => `${across(value)} ${down(heights[n])}`);
    return path([`M${[...edge(low), ...edge(high).reverse()].join("L")}z`], { fill: colour, opacity: 0.2 });
  },
  bars({ left, right, bottom, top, colour }, across, down) {
    const bar = (value, n) => `M${across(value)} ${down(bottom[n])}H${across(right[n]) - 0.5}V${down(top[n])}H${across(value)}z`;
    return path(left.map(bar), { fill: colour });
  },
  labels: ({ x, y, texts, anchor }, across, down) => texts.map((label, n) => haloed(across(x[n]), down(y[n]) + 4, label, anchor)),
  // A ring marks each pin's true place. Their numbers take different corners, so that none hides another.
  pins: ({ x, y, colour }, across, down) => x.map((value, n) => {
    if (value === null || y[n] === null) return null;
    const [[dx, dy], cx, cy] = [PIN_CORNERS[n % PIN_CORNERS.length], across(value), down(y[n])];
    const ring = svgElement("circle", { cx, cy, r: 3.2, fill: "none", stroke: colour, "stroke-width": 1.8 });
    return svgElement("g", { class: "pin", "font-weight": "bold" }, haloed(cx + 9 * dx, cy + 9 * dy + 4, String(n + 1)), ring);
  }),
};

/** The labelled layers' entries, in as many rows as they need. Each is a small drawing of its layer. */
function legendOf({ layers }, width, baseline) {
  const entries = [];
  let [left, nRows] = [MARGIN, 1];
  for (const { kind, label, ...style } of layers.filter((each) => each.label)) {
    const needed = SWATCH + widthOf(label);
    if (left > MARGIN && left + needed > width) [left, nRows] = [MARGIN, nRows + 1];
    const middle = baseline + LINE_HEIGHT * (nRows - 1) - 4;
    const sample = { x: kind === "points" ? [6] : [0, 12], y: [0, 0], low: [5, 5], high: [-5, -5], left: [1], right: [11], bottom: [5], top: [-5] };
    const start = left;
    entries.push(SHAPES[kind]({ ...style, ...sample }, (x) => start + x, (y) => middle + y, 7), text(left + SWATCH, middle + 4, label, "start"));
    left += needed + 12;
  }
  return { entries, nRows };
}

function makeLive(frame, { layers }, pixelOf, { name, open }) {
  const drawing = frame.firstChild;
  const points = layers.filter((each) => each.rows).flatMap(({ x, y, rows }) => rows.map((row, n) => [...pixelOf(x[n], y[n]), row]));
  const rowAt = ({ clientX, clientY }) => {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(drawing.getScreenCTM().inverse());
    let [nearest, least] = [null, PICK_REACH];
    for (const [left, top, row] of points) {
      const distance = Math.hypot(left - x, top - y);
      if (distance <= least) [nearest, least] = [row, distance];
    }
    return nearest;
  };
  const tip = frame.appendChild(element("bdi", { class: "tip", hidden: "" }));
  frame.onpointermove = (event) => {
    const [row, box] = [rowAt(event), frame.getBoundingClientRect()];
    Object.assign(tip, { hidden: row === null, textContent: row === null ? "" : name(row) });
    const share = (event.clientX - box.left) / box.width;
    Object.assign(tip.style, { left: `${100 * share}%`, top: `${event.clientY - box.top - 32}px`, translate: `${-100 * share}%` });
    frame.style.cursor = row === null ? "" : "pointer";
  };
  frame.onpointerleave = () => { tip.hidden = true; };
  frame.onclick = (event) => rowAt(event) !== null && open(rowAt(event));
}

const path = (steps, style) => svgElement("path", { d: steps.join(""), fill: "none", ...style });
const text = (x, y, label, anchor = "middle", style = {}) => svgElement("text", { x, y, "text-anchor": anchor, ...style }, xmlText(label));
const haloed = (x, y, label, anchor) => text(x, y, label, anchor, { "font-size": 10.5, stroke: "#fff", "stroke-width": 2.5, "stroke-linejoin": "round", "paint-order": "stroke" });

/** A file of XML cannot hold control characters, which users' names may. */
const xmlText = (label) => label.replace(/\p{Cc}/gu, " ");

/** Centred on `middle`, but moved or made smaller to stay within `room`. */
function axisLabel(label, middle, room, baseline) {
  const shrink = Math.min(1, (room - 2 * MARGIN) / widthOf(label));
  const x = Math.min(middle, room - MARGIN - (shrink * widthOf(label)) / 2);
  return text(Math.max(x, MARGIN + (shrink * widthOf(label)) / 2), baseline, label, "middle", { "font-size": shrink < 1 ? shrink * TEXT_SIZE : null });
}

function widthOf(label, font = `${TEXT_SIZE}px ${FONT}`) {
  ruler.font = font;
  return ruler.measureText(label).width;
}

/** A title's lines. Chemical names are long and have few spaces, so a line may also end at a hyphen or a bracket. */
function wrapped(title, width) {
  const lines = [""];
  for (const piece of title.match(/[^\s\-_,)/]{1,20}[\s\-_,)/]*|./gsu) ?? []) {
    const longer = lines.at(-1) + piece;
    if (lines.at(-1) && widthOf(longer.trimEnd(), `bold ${TITLE_SIZE}px ${FONT}`) > width) lines.push(piece);
    else lines[lines.length - 1] = longer;
  }
  return lines;
}
