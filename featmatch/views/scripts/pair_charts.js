// Where rival pairs lie among the matches, and their spectra. Pins carry the rivals' numbers.

import { BLUE, INK, ORANGE, SKY, axisAround, figure, layer } from "./charts.js";
import { element } from "./elements.js";
import { endsOf, features, fits, massOf, pairs, pairsOfFit, peaks, peaksOf, studyOf } from "./run.js";

const SIZE = { width: 300, plotHeight: 145 };
const BAND = 2; // standard deviations, as in the report's other charts
const MOST_DOTS = 1200;
const NEIGHBOURS = 150;
const LABELLED_PEAKS = 3;

const rtOf = features.column("rt");
const isComplete = (point) => !point.includes(null);
const band = (x, low, high) => ({ kind: "band", x, low, high, colour: ORANGE, label: `±${BAND} SD` });

export function pairFigures(shown) {
  const number = pairs.get("fit", shown[0]);
  const matches = number < 0 ? [] : pairsOfFit(number).filter(pairs.column("accepted"));
  const fit = fits[number] ?? {};
  const charts = [driftChart(shown, matches, fit), residualChart(shown, matches, fit), ...shown.map(mirrorChart)];
  return element("div", { class: "figures" }, charts.map((chart) => chart && figure(chart, SIZE)));
}

/** The shift in RT, or where no rising curve was fitted, one RT against the other. */
function driftChart(shown, matches, { drift }) {
  const [inA, inB, scale] = drift ?? [[], [], []];
  const isShift = inB.at(-1) > inB[0];
  const place = (pair) => {
    const [a, b] = endsOf(pair).map(rtOf);
    return [a, a === null || b === null ? null : b - (isShift ? a : 0)];
  };
  const marked = shown.map(place);
  if (!marked.some(isComplete) || !(drift || matches.length)) return null;
  const step = Math.ceil(matches.length / MOST_DOTS);
  const dots = matches.filter((_, n) => n % step === 0).map(place).filter(isComplete);
  const curve = (deviations) => inA.map((rt, n) => inB[n] - (isShift ? rt : 0) + deviations * scale[n]);
  const spanned = [...marked.filter(isComplete), ...(drift ? [] : dots)];
  const [a, b] = endsOf(shown[0]).map((feature) => studyOf(feature).label);
  return {
    title: drift ? "On the RT curve" : "Among the matches",
    caption: `Rings: the pairs above, by their numbers.${drift ? "" : " The studies have no common RT scale."}`,
    x: axisAround(`RT in ${a} (min)`, [...inA, ...spanned.map(([x]) => x)]),
    y: axisAround(`${isShift ? "RT shift" : "RT"} in ${b} (min)`, [...curve(BAND), ...curve(-BAND), ...spanned.map(([, y]) => y)], 0.13),
    layers: [
      drift && band(inA, curve(-BAND), curve(BAND)),
      layer("points", dots, { colour: SKY, label: "Matches" }),
      drift && { kind: "line", x: inA, y: curve(0), colour: ORANGE, label: "Fit" },
      layer("pins", marked, { colour: INK }),
    ].filter(Boolean),
  };
}

function residualChart(shown, matches, { drift, calibration }) {
  const residuals = (pair) => [pairs.get("rt_residual", pair), pairs.get("mz_residual_ppm", pair)];
  const marked = shown.map(residuals);
  if (!drift || !calibration || !isComplete(marked[0])) return null;
  const own = pairs.get("a", shown[0]);
  const minutes = BAND * valueNear(rtOf(own), drift[0], drift[2]);
  const ppm = BAND * valueNear(massOf(own), ...calibration);
  const near = matches.map((pair) => [Math.abs(rtOf(pairs.get("a", pair)) - rtOf(own)), pair]);
  const reach = Float64Array.from(near, ([distance]) => distance).sort()[NEIGHBOURS] ?? Infinity;
  const dots = near.filter(([distance]) => distance <= reach).map(([, pair]) => residuals(pair)).filter(isComplete);
  const spanned = [...marked.filter(isComplete), [-2 * minutes, -2 * ppm], [2 * minutes, 2 * ppm]];
  return {
    title: "Residuals",
    caption: "What remains once the fitted RT curve and m/z calibration are subtracted.",
    x: axisAround("RT residual (min)", spanned.map(([x]) => x)),
    y: axisAround("m/z residual (ppm)", spanned.map(([, y]) => y), 0.13),
    layers: [
      band([-minutes, minutes], [-ppm, -ppm], [ppm, ppm]),
      layer("points", dots, { colour: SKY, label: "Matches of similar RT" }),
      layer("pins", marked, { colour: INK }),
    ],
  };
}

function valueNear(place, places, values) {
  const distances = places.map((each) => Math.abs(each - place));
  return values[distances.indexOf(Math.min(...distances))];
}

function mirrorChart(pair, place) {
  const spectra = endsOf(pair).map((feature, side) => (
    peaksOf(feature).map((peak) => [peaks.get("mz", peak), (side ? -1 : 1) * peaks.get("height", peak)])
  ));
  if (spectra.some((spectrum) => !spectrum.length)) return null;
  const x = axisAround("Fragment m/z", spectra.flat().map(([mz]) => mz), 0.13);
  const sticks = (feature, side) => layer("line", spectra[side].flatMap(([mz, height]) => [[mz, 0], [mz, height], null]), {
    colour: side ? ORANGE : BLUE,
    label: `${features.get("id", feature)} of ${studyOf(feature).label}`,
  });
  const named = spectra.flatMap((spectrum) => peaksToLabel(spectrum, x));
  return {
    title: `Spectra of pair ${place + 1}`,
    caption: "The strongest fragments, without the precursor.",
    x,
    y: { label: "Intensity (%)", low: -128, high: 128, is_mirrored: true },
    layers: [
      ...endsOf(pair).map(sticks),
      layer("labels", named.map(([mz, height]) => [mz, height + 14 * Math.sign(height)]), { texts: named.map(([mz]) => mz.toFixed(2)) }),
    ],
  };
}

/** The highest peaks that lie far enough apart for their labels. */
function peaksToLabel(spectrum, { low, high }) {
  const chosen = [];
  for (const peak of [...spectrum].sort((one, other) => Math.abs(other[1]) - Math.abs(one[1]))) {
    if (chosen.every(([mz]) => Math.abs(mz - peak[0]) > (high - low) / 5)) chosen.push(peak);
  }
  return chosen.slice(0, LABELLED_PEAKS);
}
