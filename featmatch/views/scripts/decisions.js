// The user's decisions: those that the run applied, changed by the steps taken in this page.
//
// A decision is { ends, kind }. `ends` holds one [study, id] for the kind "name", and two for
// "force" and "reject". A step is a list of such changes, in which the kind null withdraws one.

import { appliedDecisions, fingerprint } from "./run.js";

// Browsers give all local files one storage, so the key holds the page's place as well.
const STORAGE_KEY = `featmatch decisions ${fingerprint} ${location.pathname}`;
const KINDS = { forced: "force", rejected: "reject", name: "name" };

const endKey = (end) => JSON.stringify(end);
const keyOf = (ends) => ends.map(endKey).sort().join();
const kindIn = (decisions, ends) => (decisions.size ? decisions.get(keyOf(ends))?.kind ?? null : null);
const applied = changed(new Map(), appliedDecisions.map((row) => ({
  ends: [[row.study_a, row.id_a], [row.study_b, row.id_b]].filter(([study]) => study !== null),
  kind: KINDS[row.decision],
})));
const listeners = [];
let steps = [];
let current = applied;
let isStored = true;

export const allDecisions = () => [...current.values()];
export const decisionOn = (ends) => kindIn(current, ends);
export const appliedOn = (ends) => kindIn(applied, ends);
export const canUndo = () => steps.length > 0;
export const survivesReload = () => isStored;
export const onDecision = (listener) => listeners.push(listener);

/** The decisions that stand, and with the kind null those of the run that were withdrawn. */
export function decisionsAndWithdrawals() {
  const withdrawn = [...applied].filter(([key]) => !current.has(key));
  return [...current.values(), ...withdrawn.map(([, { ends }]) => ({ ends, kind: null }))];
}

/** The decisions as they would be after these changes. */
export const decisionsAfter = (changes) => [...changed(current, changes).values()];

export function takeStep(changes) {
  setSteps([...steps, changes]);
  store();
}

export function undoStep() {
  setSteps(steps.slice(0, -1));
  store();
}

function changed(decisions, changes) {
  const after = new Map(decisions);
  for (const { ends, kind } of changes) {
    after.delete(keyOf(ends));
    if (kind !== null) after.set(keyOf(ends), { ends, kind });
  }
  return after;
}

function setSteps(newSteps) {
  steps = newSteps;
  current = changed(applied, steps.flat());
}

// The browser keeps the steps, together with the applied decisions from which they started.

function store() {
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify({ start: [...applied.values()], steps }));
    isStored = true;
  } catch {
    isStored = false;
  }
  for (const listener of listeners) listener();
}

function restore() {
  let stored = null;
  try {
    stored = JSON.parse(localStorage.getItem(STORAGE_KEY));
  } catch {
    isStored = false;
  }
  const isSameRun = !stored || JSON.stringify(stored.start) === JSON.stringify([...applied.values()]);
  setSteps(isSameRun ? stored?.steps ?? [] : stepsLeftAfterRerun(stored));
  return isSameRun;
}

/**
 * What the user last wanted and the rerun did not apply, as one step. Undoing it leads back to the
 * run's own decisions, and never to one that was withdrawn on the way.
 */
function stepsLeftAfterRerun({ start, steps: earlier }) {
  const atStart = changed(new Map(), start);
  const histories = new Map();
  for (const { ends, kind } of earlier.flat()) {
    const kinds = histories.get(keyOf(ends))?.kinds ?? [kindIn(atStart, ends)];
    histories.set(keyOf(ends), { ends, kinds: [...kinds, kind] });
  }
  // An applied kind that the page never had comes from a file written by hand, and stands.
  const left = [...histories.values()].filter(({ ends, kinds }) => kinds.at(-1) !== appliedOn(ends) && kinds.includes(appliedOn(ends)));
  return left.length ? [left.map(({ ends, kinds }) => ({ ends, kind: kinds.at(-1) }))] : [];
}

if (!restore()) store();
// The report may be open in a second tab.
addEventListener("storage", ({ key }) => {
  if (key !== STORAGE_KEY) return;
  restore();
  for (const listener of listeners) listener();
});

// The rules by which `featmatch match` would refuse a set of decisions.

const described = ([study, id]) => `${id} of ${study}`;

/** The first contradiction, as { text, decisions } with those that take part in it, or null. */
export function findContradiction(decisions) {
  // A chain is the features that forced pairs join, by study, and the decisions that join them.
  const chains = new Map();
  const chainOf = (end) => chains.get(endKey(end)) ?? { ids: new Map([end]), decisions: [] };
  const ofKind = (kind) => decisions.filter((decision) => decision.kind === kind);

  for (const decision of ofKind("force")) {
    const [one, other] = decision.ends.map(chainOf);
    const joined = {
      ids: new Map([...one.ids, ...other.ids]),
      decisions: [...new Set([...one.decisions, ...other.decisions, decision])],
    };
    const study = [...one.ids.keys()].find((name) => one !== other && other.ids.has(name));
    if (study !== undefined) {
      const ids = [one.ids.get(study), other.ids.get(study)];
      const isCause = ({ ends }) => ends.some(([name, id]) => name === study && ids.includes(id));
      const text = `${ids.join(" and ")}, both of ${study}, would be forced into one row.`;
      return { text, decisions: joined.decisions.filter(isCause) };
    }
    for (const end of joined.ids) chains.set(endKey(end), joined);
  }

  for (const decision of ofKind("reject")) {
    const [one, other] = decision.ends.map(chainOf);
    if (one === other) {
      const text = `${decision.ends.map(described).join(" and ")} would be rejected, and yet forced together through other pairs.`;
      return { text, decisions: [decision, ...one.decisions] };
    }
  }

  const named = new Map();
  for (const decision of ofKind("name")) {
    const chain = chainOf(decision.ends[0]);
    if (named.has(chain)) {
      const both = [named.get(chain), decision];
      const text = `One row would take its name from both ${both.map(({ ends }) => described(ends[0])).join(" and ")}.`;
      return { text, decisions: both };
    }
    named.set(chain, decision);
  }
  return null;
}

// The file that `--decisions` reads.

const HEADER = ["study_a", "id_a", "study_b", "id_b", "decision"];
const BYTE_ORDER_MARK = "\ufeff"; // without it, Excel does not take the file for UTF-8

// As in model/columns.py, whose `unescape` removes the apostrophe again.
const FORMULA_START = /^'*(?:\s*[=+\-@]|[\t\r])/;

export function decisionsCsv(decisions) {
  const rows = decisions.map(({ ends: [a, b = ["", ""]], kind }) => [...a, ...b, kind ?? "withdraw"]);
  return BYTE_ORDER_MARK + [HEADER, ...rows].map((row) => `${row.map(cell).join(",")}\r\n`).join("");
}

function cell(text) {
  const inert = FORMULA_START.test(text) ? `'${text}` : text;
  return /[",;\s]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}
