// What the report's panel shows of a pair, a feature and a group (a consensus feature).

import { chosenMember, confidenceIn, groupStatus, isTakenOut, pairConfidence, pairDecision, pairStatus, rowName, toggleName, togglePair, toggleTakenOut } from "./deciding.js";
import { decisionOn } from "./decisions.js";
import { confidenceText, count, counted, element, facts, fixed, hint, isolated, known, link, oddsText, separated, signed, tag } from "./elements.js";
import { pairFigures } from "./pair_charts.js";
import { address, endsOf, evidenceLabels, familyOf, features, fits, groupOf, groups, groupsWithId, hasGuide, membersOf, pairs, pairsOf, partnerIn, reasons, reasonsOf, rivalsOf, studies, studyOf } from "./run.js";

// One pair: what the run made of it, and its rivals.

export function pairPanel(pair) {
  const [a, b] = endsOf(pair).map((feature) => isolated(features.get("id", feature)));
  const rivals = rivalsOf(pair);
  const note = rivals.length ? "" : " No other pair competes for these features.";
  return [
    element("h3", {}, a, " with ", b),
    element("p", {}, fate(pair), note),
    changeOf(pair),
    rivalsView([pair, ...rivals]),
  ];
}

function changeOf(pair) {
  const before = confidenceText(pairs.get("confidence_before", pair));
  const was = pairs.get("accepted", pair) ? "not accepted" : "accepted";
  return before && element("p", {}, `Without the decisions it would be ${was}, with confidence ${before}.`);
}

function fate(pair) {
  if (hasGuide(pair)) return `${pairs.get("accepted", pair) ? "Accepted" : "Not accepted"}. A guide gives evidence and names, and is not merged.`;
  const [one, other] = endsOf(pair).map(groupOf);
  const [first, second] = [one, other].map((group) => link("group", group, groups.get("id", group)));
  const decided = { forced: "You forced this pair", rejected: "You rejected this pair" }[pairConfidence(pair)];
  const apart = ["the two are in the rows ", first, " and ", second, "."];
  if (decided) return [decided, ", and ", one === other ? ["it is in the row ", first, "."] : apart];
  if (pairs.get("accepted", pair)) {
    return one === other ? ["Accepted, and merged as ", first, "."] : ["These two studies match the pair, but other studies overrule it: ", apart];
  }
  const threshold = fits[pairs.get("fit", pair)]?.threshold;
  const refused = `Not accepted${threshold > pairs.get("confidence", pair) ? `, as a match needs ${Number(threshold.toPrecision(3))}` : ""}`;
  return one === other ? [refused, ", but other studies join the two in ", first, "."] : [refused, ": ", apart];
}

// One feature: what became of it in each other study, and why.

export function featurePanel(feature) {
  const get = (column) => features.get(column, feature);
  const group = groupOf(feature);
  const nOthers = groups.get("depth", group) ? membersOf(group).length - 1 : null;
  const company = nOthers === null ? null : `, ${nOthers ? `with ${count(nOthers)} more` : "alone"}`;
  return [
    element("h3", {}, isolated(get("id")), " of ", isolated(studyOf(feature).name)),
    facts([
      ["Name", known([get("name"), get("formula"), get("inchikey")])],
      ["Position", positionText(feature)],
      ["Ion", ionText(feature)],
      ["Merged from", get("merged_ids")],
      ["Merged row", group === null ? "none, as its study is a guide" : [link("group", group, groups.get("id", group)), company]],
    ]),
    group === null || groups.get("depth", group) === 2 ? fates(feature) : hint("The run is too large for the page to hold its candidates. featmatch explain gives them."),
  ];
}

function fates(feature) {
  const why = new Map(reasonsOf(feature).map((row) => [studies[reasons.get("study", row)], reasons.get("text", row)]));
  const candidates = (study) => pairsOf(feature).filter((pair) => studyOf(partnerIn(pair, feature)) === study);
  const compared = studies.filter((study) => why.has(study) || candidates(study).length);
  return compared.map((study) => {
    const own = candidates(study);
    const links = own.map((pair) => link("pair", pair, `${features.get("id", partnerIn(pair, feature))} (${pairConfidence(pair)})`));
    const isAlone = compared.every((other) => other === study || (other.is_guide && !study.is_guide));
    const matched = own.findIndex((pair) => pairs.get("accepted", pair));
    const sentence = why.get(study) ?? (matched < 0 ? "Not matched." : `Matched to ${features.get("id", partnerIn(own[matched], feature))}.`);
    return [
      element("p", { class: "why" }, element("b", {}, "In ", isolated(study.name), ": "), sentence,
        own.length && !isAlone ? [" Compare ", separated(links, ", "), "."] : null),
      own.length && isAlone ? rivalsView(own) : null,
    ];
  });
}

// One group: its members in every study, its weakest link and the source of its name.

const MOST_LINKS = 8;
const FEW_MEMBERS = 12;

export function groupPanel(group) {
  const get = (column) => groups.get(column, group);
  const members = get("depth") ? [...membersOf(group)].sort(readingOrder(group)) : [];
  const all = [...new Set(members.flatMap(pairsOf))];
  const links = all.filter((pair) => endsOf(pair).every((end) => groupOf(end) === group));
  const overruled = all.filter((pair) => pairs.get("accepted", pair) && !links.includes(pair) && !hasGuide(pair));
  const guided = all.filter((pair) => pairs.get("accepted", pair) && hasGuide(pair));
  const absent = members.length ? studies.filter((study) => !study.is_guide && !members.some((member) => studyOf(member) === study)) : [];
  const family = familyOf(get("family_id")).filter((other) => other !== group);
  const status = groupStatus(group);
  const weakLink = get("depth") === 2 && links.length ? weakest(links) : null;
  return [
    element("h3", {}, get("id"), " ", isolated(rowName(group)), " ", status && tag(status)),
    facts([
      ["Position", known([get("mz") && `m/z ${fixed(4)(get("mz"))}`, fixed(2, " min")(get("rt")), get("method"), get("adduct")])],
      ["Name from", nameSource(group)],
      ["Other names", otherNames(group)],
      ["Formula", get("mass_check") === "mismatch" ? `${get("formula") ?? "It"} misses the m/z of a feature that received it` : get("formula")],
      ["Confidence", members.length > 2 ? groupConfidence(group, members) : confidenceIn(group, get("confidence"))],
      ["Weakest link", weakLink !== null && members.length > 2 ? pairLink(weakLink) : null],
      ["Overruled", some(overruled, pairLink)],
      ["In guides", some(guided, pairLink)],
      ["Not found in", some(absent, (study) => isolated(study.label))],
      ["Family", family.length ? [familyText(group), ", with ", some(family, relativeLink)] : familyText(group)],
      ["Former ids", get("former_ids")],
      ["Same compound", rowLinks(get("same_compound_with"))],
      ["Split peak with", rowLinks(get("split_peak_with"))],
      ["High in blanks", get("high_in_blanks_of")],
    ]),
    members.length ? memberTable(group, members, links) : null,
    weakLink === null ? null : [
      element("h4", {}, members.length > 2 ? "The weakest link" : "The match"),
      rivalsView([weakLink, ...rivalsOf(weakLink)], { hasDigits: false }),
    ],
    get("depth") < 2 ? hint("The run is too large for the page to hold all of this row. merged.csv and featmatch explain have it.") : null,
  ];
}

/** Of many members, those with a name come first, and then those with the least support. */
function readingOrder(group) {
  const by = (column) => (one, other) => features.get(column, one) - features.get(column, other);
  const unnamed = (member) => Number(features.get("name", member) === null);
  return membersOf(group).length <= FEW_MEMBERS ? by("study") : (one, other) => unnamed(one) - unnamed(other) || by("support")(one, other);
}

function groupConfidence(group, members) {
  const least = members.reduce((one, other) => (features.get("support", other) < features.get("support", one) ? other : one));
  const who = link("feature", least, `${features.get("id", least)} of ${studyOf(least).label}`);
  return [confidenceIn(group, groups.get("confidence", group)), ", the support of its weakest member, ", who];
}

function weakest(links) {
  return links.reduce((one, other) => (pairs.get("confidence", other) < pairs.get("confidence", one) ? other : one));
}

function nameSource(group) {
  const chosen = chosenMember(group);
  if (chosen !== undefined) return `${features.get("id", chosen)} of ${studyOf(chosen).name}, by your decision`;
  const [study, id] = ["name_source", "name_source_id"].map((column) => groups.get(column, group));
  const original = groups.get("name_in_source", group);
  const wording = original && original !== groups.get("name", group) ? `, which has it as ${original}` : "";
  return study && groups.get("name", group) && known([id, study], " of ") + wording;
}

/** Once the user has chosen a name, the run's own is among the others. */
function otherNames(group) {
  const names = [groups.get("name", group), ...(groups.get("name_alternatives", group)?.split(" | ") ?? [])];
  // An alternative starts with its studies, as in "b: Leucine".
  const isShown = (name) => name === rowName(group) || name?.endsWith(`: ${rowName(group)}`);
  return known(names.filter((name) => !isShown(name)), " | ");
}

function some(items, show) {
  const rest = items.length > MOST_LINKS ? [` and ${count(items.length - MOST_LINKS)} more`] : [];
  return [...separated(items.slice(0, MOST_LINKS).map(show), ", "), ...rest];
}

function pairLink(pair) {
  const ends = endsOf(pair).map((end) => `${features.get("id", end)} of ${studyOf(end).label}`);
  return [link("pair", pair, ends.join(" with ")), ` ${pairConfidence(pair)} `, tag(pairStatus(pair))];
}

function relativeLink(group) {
  return link("group", group, known([groups.get("id", group), groups.get("family_role", group)], " "));
}

/** The members that this one has a pair with. Of many studies it may have none: then any other. */
function holders(member, members, links) {
  const linked = links.filter((pair) => endsOf(pair).includes(member)).map((pair) => partnerIn(pair, member));
  return linked.length ? linked : members.filter((other) => other !== member).slice(-1);
}

/** Links to the rows whose ids a cell of merged.csv lists. */
function rowLinks(cell) {
  return some(cell?.split(" | ") ?? [], (id) => {
    const [group] = groupsWithId(id);
    return group === undefined ? id : link("group", group, known([id, groups.get("method", group)], " in "));
  });
}

function memberTable(group, members, links) {
  const named = members.filter((member) => features.get("name", member));
  const hasChoice = new Set(named.map((member) => features.get("name", member))).size > 1 || groups.get("name_conflict", group);
  const nameButton = (member) => decisionButton("Use name", {
    isPressed: decisionOn([address(member)]) !== null,
    key: named.indexOf(member) < 9 ? String(named.indexOf(member) + 1) : null,
  }, () => toggleName(member));

  const line = (member) => {
    const get = (column) => features.get(column, member);
    const partners = holders(member, members, links);
    const takeOut = { isPressed: isTakenOut(member, partners), title: "Reject its pairs with the other members" };
    const level = get("identification_level") && `level ${get("identification_level")}`;
    return element(
      "tr",
      {},
      element("td", {}, link("feature", member, get("id")), element("small", {}, isolated(known([studyOf(member).label, get("method")])))),
      element("td", {}, isolated(get("name")), element("small", {}, isolated(known([get("adduct"), get("formula"), level, get("merged_ids")])))),
      [fixed(4)(get("mz")), fixed(2)(get("rt")), members.length > 1 ? confidenceIn(group, get("support")) : null].map((text) => element("td", { class: "number" }, text)),
      element(
        "td",
        {},
        hasChoice && get("name") ? nameButton(member) : null,
        members.length > 2 ? decisionButton("Take out", takeOut, () => toggleTakenOut(member, partners)) : null,
      ),
    );
  };
  const headings = ["Member", "Its own name", "m/z", "RT", "Support", ""].map(
    (title, place) => element("th", { class: place > 1 ? "number" : null }, title),
  );
  return element("div", { class: "scrolls" }, element("table", { class: "members" }, element("tr", {}, headings), members.map(line)));
}

// Pairs that compete for a feature, side by side, with the buttons that decide between them.

const [FEWEST_COLUMNS, MOST_COLUMNS] = [2, 4];
const HOPELESS = 0.01;
const CLEAR_ODDS = 1; // a log likelihood ratio of about 3 to 1

const residual = (text) => text && `residual\u00a0${text}`;
const MEASURED = {
  mz: (pair) => residual(signed(1, "\u00a0ppm")(pairs.get("mz_residual_ppm", pair))),
  rt: (pair) => residual(signed(3, "\u00a0min")(pairs.get("rt_residual", pair))),
  spectra: (pair) => {
    const similarity = fixed(2)(pairs.get("spectral_similarity", pair));
    return similarity && `similarity\u00a0${similarity}`;
  },
  ccs: (pair) => {
    const [a, b] = endsOf(pair).map((feature) => features.get("ccs", feature));
    return a && b ? signed(1, "%")(100 * (b / a - 1)) : null;
  },
};

/**
 * The table and the plots of some pairs of the same two studies. The first is the one in question.
 * The digit keys choose a rival, unless the panel needs them for something else.
 */
function rivalsView(candidates, { hasDigits = true } = {}) {
  const isSerious = (pair) => pairs.get("confidence", pair) >= HOPELESS || pairDecision(pair) !== null;
  const shown = candidates.filter((pair, place) => place < FEWEST_COLUMNS || isSerious(pair)).slice(0, MOST_COLUMNS);
  const row = (label, cell, attributes = {}) => {
    const cells = shown.map(cell);
    const heading = element("th", { scope: "row" }, label);
    return cells.every((content) => content === null) ? null : element("tr", attributes, heading, cells.map((content) => element("td", {}, content)));
  };
  const table = element(
    "table",
    { class: "rivals" },
    row("Confidence", (pair, place) => [
      element("span", { class: "marker" }, String(place + 1)),
      pairConfidence(pair) === pairStatus(pair).text ? null : [element("b", {}, pairConfidence(pair)), " "],
      tag(pairStatus(pair)),
    ]),
    row("Decide", (pair, place) => buttons(pair, place, hasDigits), { class: "decide" }),
    endsOf(shown[0]).map((own, side) => row(element("bdi", { title: studyOf(own).name }, studyOf(own).label), (pair, place) => {
      const feature = endsOf(pair)[side];
      return place && feature === own ? element("span", { class: "same" }, "the same") : featureCell(feature);
    })),
    row("ions", (pair) => pairs.get("ion_conflict", pair) && element("span", { class: "against" }, pairs.get("ion_conflict", pair))),
    Object.entries(evidenceLabels).map(([kind, label]) => row(label, (pair) => evidenceCell(pair, kind))),
    row("these two alone", (pair) => (hasOpinions(pair) ? `confidence ${confidenceText(pairs.get("pair_confidence", pair))}` : null)),
    row("studies for it", (pair) => studiesCell(pair, "for")),
    row("studies against it", (pair) => studiesCell(pair, "against")),
  );
  const weaker = candidates.filter((pair) => !shown.includes(pair)).map((pair) => (
    [" ", link("pair", pair, endsOf(pair).map((end) => features.get("id", end)).join(" with ")), ";"]
  ));
  return [
    element("div", { class: "scrolls" }, table),
    weaker.length ? hint(`${counted(weaker.length, "weaker rival")}:`, weaker.flat().slice(0, -1)) : null,
    pairFigures(shown),
  ];
}

function buttons(pair, place, hasDigits) {
  const button = (label, kind, key, title) => decisionButton(
    label, { isPressed: pairDecision(pair) === kind, key, title }, () => togglePair(pair, kind),
  );
  return [
    place ? button("Choose", "force", hasDigits ? String(place + 1) : null, "Force this pair instead") : button("Force", "force", "f", "These are one ion"),
    button("Reject", "reject", place ? null : "r", "These are not one ion"),
  ];
}

function featureCell(feature) {
  const name = features.get("name", feature);
  return [
    link("feature", feature, features.get("id", feature)),
    name && element("div", {}, element("b", {}, isolated(name))),
    element("div", {}, positionText(feature)),
    element("small", {}, ionText(feature)),
  ];
}

function evidenceCell(pair, kind) {
  const ratio = pairs.get(`evidence_${kind}`, pair);
  const measured = MEASURED[kind]?.(pair) ?? null;
  // Known pairs say nothing at all about the other pairs.
  const odds = kind === "anchors" && ratio === 0 ? null : oddsText(ratio);
  const tone = Math.abs(ratio) < CLEAR_ODDS ? "" : ratio > 0 ? "for" : "against";
  const text = known([odds, measured]);
  return text && element("span", { class: tone }, text);
}

const hasOpinions = (pair) => ["studies_for", "studies_against"].some((column) => pairs.get(column, pair));

/** The further studies, guides included, whose own matches speak for or against a pair. */
function studiesCell(pair, side) {
  const names = pairs.get(`studies_${side}`, pair)?.split(" | ");
  const label = (name) => isolated(studies.find((study) => study.name === name)?.label ?? name);
  return names ? element("span", { class: side }, some(names, label)) : null;
}

// The pieces that several panels show.

function positionText(feature) {
  const mz = fixed(4)(features.get("mz", feature));
  return known([
    mz ? `m/z\u00a0${mz}` : fixed(4, "\u00a0Da")(features.get("neutral_mass", feature)),
    fixed(2, "\u00a0min")(features.get("rt", feature)),
    fixed(1, "\u00a0Å²")(features.get("ccs", feature)),
  ]);
}

/** What ion of which family a group is; null for a lone ion. */
function familyText(group) {
  const [family, role] = [groups.get("family_id", group), groups.get("family_role", group)];
  if (familyOf(family).length < 2) return null;
  return family === groups.get("id", group) ? `main ion in a family of ${familyOf(family).length}` : `${role ?? "an ion"} in the family ${family}`;
}

function ionText(feature) {
  const group = groupOf(feature);
  const family = groups.get("name_inferred", group) ? rowName(group) : familyText(group);
  const adduct = features.get("adduct", feature);
  return known([features.get("method", feature), family?.startsWith(`${adduct} in`) ? null : adduct, family]);
}

/** lists.js presses the button for its `key`. */
function decisionButton(label, { isPressed, key = null, title = null }, onclick) {
  const attributes = { onclick, title, "aria-pressed": isPressed, "data-key": key };
  return element("button", attributes, label, key && element("kbd", { "aria-hidden": true }, key));
}
