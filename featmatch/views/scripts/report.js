// The report's lists: their rows, columns and filters, and what a search looks through.

import { drawCharts } from "./charts.js";
import { confidenceIn, decide, decisionStatus, dismiss, groupStatus, pairConfidence, pairStatus, rowName, undo, withdraw } from "./deciding.js";
import { appliedOn, decisionsAndWithdrawals, onDecision } from "./decisions.js";
import { confidenceText, count, element, fixed, isolated, known, signed, tag } from "./elements.js";
import { numberColumn, refresh, showLists, textColumn, where } from "./lists.js";
import { featurePanel, groupPanel, pairPanel } from "./panels.js";
import { doubts, endsOf, features, findFeature, groupOf, groups, hasGuide, massOf, membersOf, pairs, pairsOf, partnerIn, rivalsOf, studies, studyOf } from "./run.js";
import { HAS_WORDS, folded, searchable } from "./tables.js";

// Columns.

const hasNames = features.has("name");
const ofEnd = (side, value) => (pair) => value(pairs.get(side, pair));
const namesOf = (members) => known([...new Set(members.map(features.column("name")))], "\n") ?? rowName(groupOf(members[0]));
const statusColumn = (of) => (
  { title: "Status", value: (row) => of(row)?.text ?? null, show: (row) => of(row) && tag(of(row)), style: "" }
);

/** Of several studies, the study stands under the id, and sorts first. */
function idColumn(side, place) {
  const [id, study] = [ofEnd(side, features.column("id")), ofEnd(side, (feature) => studyOf(feature).label)];
  if (studies.length === 2) return textColumn(pairs.size ? study(0) : studies[place].label, id, "id");
  const show = (pair) => [isolated(id(pair)), element("small", {}, isolated(study(pair)))];
  return { ...textColumn(place ? "With" : "Feature", (pair) => `${study(pair)} ${id(pair)}`, "id"), show };
}

const pairIdentity = [
  idColumn("a", 0),
  idColumn("b", 1),
  ...where(hasNames, textColumn("Name", (pair) => namesOf(endsOf(pair)), "name lesser")),
  numberColumn("m/z", ofEnd("a", massOf), fixed(4), "lesser"),
  numberColumn("RT", ofEnd("a", features.column("rt")), fixed(2), "lesser"),
];
const confidenceColumn = numberColumn("Conf.", pairs.column("confidence"), (_, pair) => pairConfidence(pair));
const pairColumns = [
  ...pairIdentity,
  numberColumn("Residual ppm", pairs.column("mz_residual_ppm"), signed(1), "minor"),
  numberColumn("Residual min", pairs.column("rt_residual"), signed(3), "minor"),
  confidenceColumn,
  numberColumn("Rival", (pair) => pairs.get("confidence", rivalsOf(pair)[0]), (value, pair) => (
    value === null ? null : pairConfidence(rivalsOf(pair)[0])
  ), "minor"),
  statusColumn(pairStatus),
];
const changeColumns = [
  ...pairIdentity,
  numberColumn("Before", pairs.column("confidence_before"), confidenceText),
  confidenceColumn,
  textColumn("Match", (pair) => (pairs.get("accepted", pair) ? "gained" : "lost")),
];

const featureColumns = [
  textColumn("Study", (feature) => studyOf(feature).label, "id"),
  textColumn("Id", features.column("id"), "id"),
  ...where(hasNames, textColumn("Name", (feature) => namesOf([feature]), "name lesser")),
  numberColumn("m/z", massOf, fixed(4)),
  numberColumn("RT", features.column("rt"), fixed(2)),
  numberColumn("Best candidate", (feature) => (
    pairsOf(feature).length ? Math.max(...pairsOf(feature).map(pairs.column("confidence"))) : null
  ), confidenceText),
];

const groupId = textColumn("Id", groups.column("id"), "id");
const groupFacts = [
  numberColumn("m/z", groups.column("mz"), fixed(4)),
  numberColumn("RT", groups.column("rt"), fixed(2), "lesser"),
  ...where(groups.has("method"), textColumn("Method", groups.column("method"), "id lesser")),
  numberColumn("Studies", groups.column("n_studies"), count, "lesser"),
  numberColumn("Conf.", groups.column("confidence"), (value, group) => confidenceIn(group, value)),
  statusColumn(groupStatus),
];
const groupColumns = [groupId, ...where(groups.has("name"), textColumn("Name", rowName, "name")), ...groupFacts];
const conflictColumns = [groupId, textColumn("Names", (group) => namesOf(membersOf(group)), "name"), ...groupFacts];

const ofDecided = (value) => ({ ends }) => value(ends.map(findFeature).filter((end) => end !== null));
const endText = (place) => ({ ends }) => (ends[place] ? `${ends[place][1]} of ${ends[place][0]}` : null);
const decisionColumns = [
  textColumn("Feature", endText(0), "name"),
  textColumn("With", endText(1), "name"),
  ...where(hasNames, textColumn("Name", ofDecided(namesOf), "name lesser")),
  textColumn("Row", ofDecided(([feature]) => groups.get("id", groupOf(feature))), "id lesser"),
  statusColumn(({ ends }) => decisionStatus(ends)),
  { title: "", value: () => null, show: reversalButton, style: "", isControl: true },
];

function reversalButton({ ends, kind }) {
  const restore = () => decide([{ ends, kind: appliedOn(ends) }], "Kept the decision.");
  return element("button", { onclick: kind ? () => withdraw(ends) : restore }, kind ? "Withdraw" : "Keep");
}

// Lists. The links of report/findings.py name these lists and filters.

function listOf(kind, table, columns, isListed) {
  const rows = table.all().filter(isListed);
  return { columns, rows: () => rows, subject: (place) => ({ kind, place }) };
}

const pairList = (isListed, columns = pairColumns) => listOf("pair", pairs, columns, isListed);
const knownPartner = features.column("known_partner");
const isAlone = (feature) => groups.get("depth", groupOf(feature)) > 0 && membersOf(groupOf(feature)).length === 1;

function decidedSubject({ ends }) {
  const [one, other] = ends.map(findFeature);
  if (one === null) return null;
  if (ends.length === 1 && groupOf(one) !== null) return { kind: "group", place: groupOf(one) };
  const pair = pairsOf(one).find((each) => partnerIn(each, one) === other);
  return pair === undefined ? { kind: "feature", place: one } : { kind: "pair", place: pair };
}

const matchFilters = {
  "ion conflict": pairs.column("ion_conflict"),
  "studies against": pairs.column("studies_against"),
};
const decided = {
  name: "decided",
  title: "Decided",
  about: "The decisions that this run applied, and your changes to them.",
  columns: decisionColumns,
  rows: decisionsAndWithdrawals,
  subject: decidedSubject,
};
const hasMergedPairs = studies.filter((study) => !study.is_guide).length > 1;
const lists = [
  ...where(hasMergedPairs, {
    name: "ambiguous",
    title: "Ambiguous",
    about: "Matches with a reason for doubt, and plausible pairs that were not accepted.",
    filters: Object.fromEntries(doubts.map((doubt, number) => [doubt, (pair) => pairs.get("doubt", pair) === number])),
    ...pairList((pair) => pairs.get("doubt", pair) >= 0 && !hasGuide(pair)),
  }, {
    name: "accepted",
    title: "Accepted",
    about: "The pairs of matches.csv.",
    filters: matchFilters,
    ...pairList((pair) => pairs.get("accepted", pair) && !hasGuide(pair)),
  }, {
    name: "unmatched",
    title: "Unmatched",
    about: "Features that are alone in their merged row. Choose one to see why.",
    filters: { "no m/z": (feature) => massOf(feature) === null, "method not paired": features.column("is_unpaired") },
    ...listOf("feature", features, featureColumns, isAlone),
  }),
  {
    name: "guided",
    title: "With guides",
    about: "Matches with the guides, which give evidence and names but are not merged.",
    isHiddenIfEmpty: true,
    filters: { named: (pair) => endsOf(pair).some(features.column("name")), ...matchFilters },
    ...pairList((pair) => pairs.get("accepted", pair) && hasGuide(pair)),
  },
  {
    name: "consensus",
    title: "Consensus features",
    about: "The merged rows, by their ids in merged.csv.",
    filters: {
      named: groups.column("name"),
      "split peak": groups.column("split_peak_with"),
      "high in blanks": groups.column("high_in_blanks_of"),
      "same compound": groups.column("same_compound_with"),
      "mass mismatch": (group) => groups.get("mass_check", group) === "mismatch",
      "name conflict": groups.column("name_conflict"),
    },
    ...listOf("group", groups, groupColumns, () => true),
  },
  {
    name: "conflicts",
    title: "Name conflicts",
    about: "The studies name these differently. Choose a name, or reject the match.",
    isHiddenIfEmpty: true,
    ...listOf("group", groups, conflictColumns, groups.column("name_conflict")),
  },
  {
    name: "split",
    title: "Names that disagree",
    about: "Pairs of one name, whose features found other partners when the names were hidden.",
    isHiddenIfEmpty: true,
    ...pairList(pairs.column("is_split_name")),
  },
  {
    name: "unconfirmed",
    title: "Known pairs",
    about: "Features that were not matched to the partner that you gave, or that has their name.",
    isHiddenIfEmpty: true,
    ...listOf("feature", features, [...featureColumns, textColumn("Known partner", knownPartner, "name")], knownPartner),
  },
  decided,
  {
    name: "changed",
    title: "Changed",
    about: "The matches that were gained or lost through the decisions.",
    isHiddenIfEmpty: true,
    ...pairList((pair) => pairs.get("confidence_before", pair) !== null, changeColumns),
  },
];

// The search.

const SHORTEST_ROW_ID = 4; // a shorter word, such as the 1 of "compound 1", is part of most rows' ids

const textsIn = (table, ...columns) => (row) => columns.map((column) => table.get(column, row));
const inFeatures = searchable(features, textsIn(features, "id", "name", "formula", "inchikey", "merged_ids", "method"), massOf);
const inRowNames = searchable(groups, textsIn(groups, "name", "name_inferred"));
const inRowIds = searchable(groups, textsIn(groups, "id", "former_ids"));

/** A feature also fits by its study and its group, and a pair or a group by any of its features. */
function scoresFor(term) {
  const [own, byName] = [inFeatures(term), inRowNames(term)];
  const byId = term.text.length >= SHORTEST_ROW_ID ? inRowIds(term) : new Float64Array(groups.size);
  const isStudy = studies.map(({ name }) => folded(name).split(/\s+/).includes(term.text));
  const ofGroups = byName.map((score, group) => score || byId[group]);
  const ofFeatures = own.map((score, feature) => (
    score || ofGroups[groupOf(feature) ?? -1] || (isStudy[features.get("study", feature)] ? HAS_WORDS : 0)
  ));
  const best = (score, member) => Math.max(score, ofFeatures[member]);
  return {
    feature: (feature) => ofFeatures[feature],
    pair: (pair) => endsOf(pair).reduce(best, 0),
    group: (group) => membersOf(group).reduce(best, term.massScore?.(groups.get("mz", group)) || ofGroups[group]),
  };
}

showLists({ lists, scoresFor, panels: { pair: pairPanel, feature: featurePanel, group: groupPanel }, keys: { u: undo, Escape: dismiss } });
onDecision(() => refresh(decided));
drawCharts();
