// The comparison page's lists, and one feature's panel with its forest plot.
// comparison/page.py packs `features`, by rising p-value, and each study's `estimates` for them.

import { BLUE, GREY, INK, ORANGE, axisAround, drawCharts, figure, layer } from "./charts.js";
import { confidenceText, count, element, facts, fixed, hint, isolated, known, link, scientific, separated, signed, tag } from "./elements.js";
import { numberColumn, openRow, showLists, textColumn, where } from "./lists.js";
import { index, packed, searchable, table } from "./tables.js";

const MOST_STUDY_COLUMNS = 3;
const MOST_RELATIVES = 8;
const FOREST_ROW_HEIGHT = 26;

const { studies, fdr, unit, digits, interval_width: intervalWidth } = packed;
const [features, estimates] = [table(packed.features), table(packed.estimates)];
const estimatesOf = index(estimates, "feature");
const familyOf = index(features, "family_id");

const effectText = signed(digits);
const percent = (share) => (share === null ? null : `${Math.round(100 * share)}%`);
const isHit = features.column("is_hit");
const isTested = (feature) => features.get("p_value", feature) !== null;
const nameOf = (feature) => features.get("name", feature) ?? features.get("id", feature);
const studyOf = (estimate) => studies[estimates.get("study", estimate)];
const hasOwnUnit = (study) => study !== null && study.unit !== unit;
const direction = (feature) => features.get("z", feature) ?? features.get("effect", feature);

// What can be wrong with a finding, by the words of its tag and its filter.
const FLAGS = {
  "name conflict": features.column("name_conflict"),
  "depends on dilution": features.column("depends_on_dilution"),
  "split peak": features.column("split_peak"),
  "high in blanks": features.column("high_in_blanks"),
};

function finding(feature) {
  if (features.get("replicates", feature)) return { text: "replicates", tone: "good" };
  if (isHit(feature)) return { text: features.get("single_study", feature) ? "hit in one study" : "hit", tone: "hit" };
  return { text: isTested(feature) ? "no hit" : "not tested", tone: "" };
}

function tagsOf(feature) {
  const flags = Object.keys(FLAGS).filter((name) => FLAGS[name](feature));
  return separated([finding(feature), ...flags.map((text) => ({ text, tone: "doubt" }))].map(tag), " ");
}

// The panel.

function featurePanel(feature) {
  const get = (column) => features.get(column, feature);
  const results = resultsOf(feature);
  return [
    element("h3", {}, isolated(get("id")), " ", isolated(get("name")), " ", tagsOf(feature)),
    get("name_conflict") ? element("p", { class: "alert" }, "The studies name this feature differently. Check the name and the match before you report it.") : null,
    facts([
      ["Position", known([get("mz") && `m/z ${fixed(4)(get("mz"))}`, fixed(2, " min")(get("rt")), get("method"), get("adduct"), get("polarity")])],
      ["Names", get("names")?.split(" | ").map((name) => element("div", {}, isolated(name))) ?? null],
      ["Name from", get("name") && get("name_source")],
      ["Test", isTested(feature) ? `p = ${scientific(get("p_value"))}, q = ${scientific(get("q_value"))}${get("single_study") ? "" : ", for a common effect"}` : null],
      ["Heterogeneity", get("i_squared") === null ? null : `I² = ${percent(get("i_squared"))}`],
      ["Dilution", dilutionText(feature)],
      ["Match confidence", confidenceText(get("confidence")) ?? (features.has("confidence") ? "none, as it is in one study only" : null)],
      ["Ion family", relatives(feature)],
    ]),
    results.length ? [figure(forest(feature, results), { width: 460, plotHeight: FOREST_ROW_HEIGHT * (results.length + 0.4) }), resultTable(results)] : null,
    get("n_studies") && !estimatesOf(feature).length ? hint("The comparison is too large for the page to hold this feature's effect in each study. effects.csv has them.") : null,
    get("n_studies") ? null : hint("No study could test it, most often because it was detected in too few samples."),
  ];
}

function dilutionText(feature) {
  const [corrected, uncorrected] = ["p_value_corrected", "p_value_uncorrected"].map((column) => scientific(features.get(column, feature)));
  const text = `p = ${corrected} with the correction, and ${uncorrected} without. A hit must hold either way.`;
  return corrected && uncorrected && corrected !== uncorrected ? text : null;
}

function relatives(feature) {
  const others = familyOf(features.get("family_id", feature)).filter((other) => other !== feature);
  const relative = (other) => [link("feature", other, known([features.get("id", other), features.get("family_role", other)], " ")), ` (${finding(other).text})`];
  const rest = others.length > MOST_RELATIVES ? ` and ${count(others.length - MOST_RELATIVES)} more` : null;
  return others.length ? [`${features.get("family_role", feature) ?? "An ion"}, with `, separated(others.slice(0, MOST_RELATIVES).map(relative), ", "), rest] : null;
}

/** Each study's result, and then that of all together if it is another. `ends` bound the interval. */
function resultsOf(feature) {
  const result = (source, row, label, more) => {
    const [effect, se] = ["effect", "se"].map((column) => source.get(column, row));
    return { label, effect, ends: se === null ? null : [effect - intervalWidth * se, effect + intervalWidth * se], ...more };
  };
  const own = estimatesOf(feature).map((row) => result(estimates, row, studyOf(row).label, {
    study: studyOf(row), id: estimates.get("id", row), p: estimates.get("p_value", row), foldChange: estimates.get("log2_fold_change", row),
  }));
  const combined = result(features, feature, "Combined", { study: null, id: null, p: features.get("p_value_random_effects", feature), foldChange: null });
  const isCombined = features.get("effect", feature) !== null && own.filter(({ study }) => !study.is_selected).length !== 1;
  return isCombined ? [...own, combined] : own;
}

/** The same chart as `forest_chart` in comparison/page.py. */
function forest(feature, results) {
  const points = (isWanted) => results.flatMap((result, row) => (isWanted(result.study) ? [[result.effect, row]] : []));
  const labels = results.map(({ label, study }) => (hasOwnUnit(study) ? `${label} (${study.unit})` : label));
  const y = { label: "", low: results.length - 0.3, high: -0.7, categories: labels };
  const layers = [
    layer("line", [[0, y.low], [0, y.high]], { colour: GREY, is_dashed: true }),
    layer("line", results.flatMap(({ ends }, row) => (ends ? [[ends[0], row], [ends[1], row], null] : [])), { colour: INK, label: "95% interval" }),
    layer("points", points((study) => study && !study.is_selected), { colour: BLUE, label: "Study" }),
    layer("points", points((study) => study?.is_selected), { colour: GREY, label: "Selected list, not combined" }),
    layer("points", points((study) => !study), { colour: ORANGE, label: "Random-effects estimate", is_diamond: true }),
  ];
  return {
    title: nameOf(feature) + (features.get("name_conflict", feature) ? " (name in conflict)" : ""),
    caption: `A positive effect means more of the feature ${packed.positive_side}.`,
    x: axisAround(results.every(({ study }) => !hasOwnUnit(study)) ? `Effect (${unit})` : "Effect", [0, ...results.flatMap(({ effect, ends }) => ends ?? effect)]),
    y,
    dot_size: 8,
    layers: layers.filter(({ x }) => x.length),
  };
}

function resultTable(results) {
  const columns = [
    ["Study", ({ label, study, id }) => [isolated(label), element("small", {}, isolated(known([id, study?.source ?? null], ", ")))], "study"],
    ["Effect", ({ effect }) => effectText(effect), "number"],
    ["Unit", ({ study }) => (hasOwnUnit(study) ? study.unit : null), ""],
    ["95% interval", ({ ends }) => ends?.map(effectText).join(" to ") ?? null, "number"],
    ["p", ({ p }) => scientific(p), "number"],
    ["log2 FC", ({ foldChange }) => signed(2)(foldChange), "number"],
  ].filter(([, cell]) => results.some((result) => cell(result) !== null));
  return element("div", { class: "scrolls" }, element(
    "table",
    { class: "members" },
    element("tr", {}, columns.map(([title, , style]) => element("th", { class: style }, title))),
    results.map((result) => element("tr", {}, columns.map(([, cell, style]) => element("td", { class: style }, cell(result))))),
  ));
}

// The lists.

const effectIn = (study) => (feature) => estimates.get("effect", estimatesOf(feature).find((row) => studyOf(row) === study));
const hasStudyColumns = studies.length > 1 && studies.length <= MOST_STUDY_COLUMNS;
const columns = [
  textColumn("Feature", features.column("id"), "id"),
  ...where(features.has("name"), textColumn("Name", features.column("name"), "name")),
  ...where(features.has("method"), textColumn("Method", features.column("method"), "id lesser")),
  ...where(features.has("mz"), numberColumn("m/z", features.column("mz"), fixed(4), "lesser")),
  ...where(features.has("rt"), numberColumn("RT", features.column("rt"), fixed(2), "minor")),
  unit ? numberColumn("Effect", features.column("effect"), effectText) : numberColumn("z", features.column("z"), signed(2)),
  ...where(hasStudyColumns, ...studies.map((study) => numberColumn(study.label, effectIn(study), effectText, "study least"))),
  numberColumn("q", features.column("q_value"), scientific, "lesser"),
  ...where(features.has("i_squared"), numberColumn("I²", features.column("i_squared"), percent, "least")),
  ...where(features.has("confidence"), numberColumn("Match conf.", features.column("confidence"), confidenceText, "minor")),
  { title: "Finding", value: (feature) => finding(feature).text, show: tagsOf, style: "" },
];
const filters = {
  replicates: features.column("replicates"),
  ...(studies.length > 1 && { "one study only": features.column("single_study") }),
  higher: (feature) => direction(feature) > 0,
  lower: (feature) => direction(feature) < 0,
  named: features.column("name"),
  "best of its family": (feature) => (familyOf(features.get("family_id", feature))[0] ?? feature) === feature,
  ...FLAGS,
};

function listOf(name, title, about, isListed, isHiddenIfEmpty = true) {
  const rows = features.all().filter(isListed);
  return { name, title, about, columns, filters, isHiddenIfEmpty, rows: () => rows, subject: (place) => ({ kind: "feature", place }) };
}

const TEXTS = ["id", "name", "method", "family_id"];
const ownNames = (feature) => features.get("names", feature)?.split(/ \| |: /) ?? [];
const inFeatures = searchable(
  features,
  (feature) => [...TEXTS.map((column) => features.get(column, feature)), ...ownNames(feature), ...estimatesOf(feature).map(estimates.column("id"))],
  features.column("mz"),
);

showLists({
  lists: [
    listOf("hits", "Hits", `Features with q ≤ ${fdr}, and any others that replicate.`, (feature) => isHit(feature) || features.get("replicates", feature)),
    listOf("tested", "All tested", "Every tested feature, by rising p-value.", isTested, false),
    listOf("untested", "Not tested", "Features without a p-value.", (feature) => !isTested(feature)),
  ],
  scoresFor(term) {
    const scores = inFeatures(term);
    return { feature: (place) => scores[place] };
  },
  panels: { feature: featurePanel },
});
drawCharts({ width: 520, plotHeight: 330, picking: { name: nameOf, open: openRow } });
