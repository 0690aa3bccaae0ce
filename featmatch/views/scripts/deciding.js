// Deciding in the page: where each pair and group stands, the actions, and the box with the download.

import { allDecisions, appliedOn, canUndo, decisionOn, decisionsAfter, decisionsAndWithdrawals, decisionsCsv, findContradiction, onDecision, survivesReload, takeStep, undoStep } from "./decisions.js";
import { byId, confidenceText, count, counted, element, saveFile, tag } from "./elements.js";
import { address, appliedDecisions, doubts, endsOf, features, findFeature, groupOf, groups, membersOf, pairs, pairsOf, partnerIn, rivalsOf } from "./run.js";

const APPLIED = { force: "forced", reject: "rejected", name: "name chosen" };
const PENDING = { force: "to force", reject: "to reject", name: "name to use" };

const addresses = (pair) => endsOf(pair).map(address);
export const pairDecision = (pair) => decisionOn(addresses(pair));

/** A tag for the decision on these features, or null if there is none and was none. */
export function decisionStatus(ends) {
  const [kind, applied] = [decisionOn(ends), appliedOn(ends)];
  if (kind === applied) return kind && { text: APPLIED[kind], tone: "decided" };
  return { text: PENDING[kind] ?? "to withdraw", tone: "new" };
}

/** What the run made of a pair. */
function runStatus(pair) {
  const doubt = doubts[pairs.get("doubt", pair)];
  if (doubt) return { text: doubt, tone: "doubt" };
  return pairs.get("accepted", pair) ? { text: "accepted", tone: "good" } : { text: "unlikely", tone: "" };
}

export function pairStatus(pair) {
  const decided = decisionStatus(addresses(pair));
  if (decided) return decided;
  const isDisplaced = rivalsOf(pair).some((rival) => pairDecision(rival) === "force");
  return isDisplaced ? { text: "rival chosen", tone: "" } : runStatus(pair);
}

/** A pair that the run forced or rejected has a confidence of 1 or 0, which nobody measured. */
export function pairConfidence(pair) {
  return APPLIED[appliedOn(addresses(pair))] ?? confidenceText(pairs.get("confidence", pair));
}

const forcedGroups = new Set(appliedDecisions
  .filter((row) => row.decision === "forced")
  .map((row) => groupOf(findFeature([row.study_a, row.id_a]))));

/** A confidence within a group, marked where a forced pair went into it. */
export function confidenceIn(group, value) {
  if (value === null || !forcedGroups.has(group)) return confidenceText(value);
  return membersOf(group).length === 2 ? "forced" : `${confidenceText(value)} (part forced)`;
}

/** The member whose name the user has chosen for its group, or undefined. */
export const chosenMember = (group) => membersOf(group).find((member) => decisionOn([address(member)]));

/** A group's name as it will be after a rerun, or else whose ion its family suggests that it is. */
export function rowName(group) {
  const inferred = groups.get("name_inferred", group);
  return features.get("name", chosenMember(group)) ?? groups.get("name", group) ?? (inferred && `${inferred} (inferred)`);
}

export function groupStatus(group) {
  const members = membersOf(group);
  const named = chosenMember(group) ?? members.find((member) => appliedOn([address(member)]));
  if (named !== undefined) return decisionStatus([address(named)]);
  const isInConflict = groups.get("name_conflict", group);
  if (allDecisions().length && willSplit(group, isInConflict)) return { text: "to split", tone: "new" };
  return isInConflict ? { text: "names conflict", tone: "doubt" } : null;
}

/** Whether a decision parts two members. Only parting two of different names settles a conflict. */
function willSplit(group, mustPartNames) {
  const nameOf = features.column("name");
  const members = membersOf(group).filter((member) => !mustPartNames || nameOf(member));
  const isDisplaced = (one, other) => pairsOf(one).some(
    (pair) => partnerIn(pair, one) === other && rivalsOf(pair).some((rival) => pairDecision(rival) === "force"),
  );
  const areParted = (one, other) => decisionOn([one, other].map(address)) === "reject" || isDisplaced(one, other);
  return members.some((one) => members.some(
    (other) => one < other && (!mustPartNames || nameOf(one) !== nameOf(other)) && areParted(one, other),
  ));
}

// Making a decision: check it, take the step, and say what happened.

const MESSAGE_SECONDS = 6;
const DONE = { force: "Forced", reject: "Rejected", name: "Chose the name of" };
let timer = null;

const idsOf = (ends) => ends.map(([, id]) => id).join(" with ");
const withdrawal = ({ ends }) => ({ ends, kind: null });

/** Force or reject a pair. Doing it again withdraws the decision. */
export function togglePair(pair, kind) {
  const ends = addresses(pair);
  if (decisionOn(ends) === kind) withdraw(ends);
  else decide([{ ends, kind }], `${DONE[kind]} ${idsOf(ends)}.`);
}

/** Let a feature's name win in its group, in place of any that was chosen before. */
export function toggleName(feature) {
  const ends = [address(feature)];
  const chosen = membersOf(groupOf(feature)).map((member) => ({ ends: [address(member)] }));
  const earlier = chosen.filter((decision) => decisionOn(decision.ends)).map(withdrawal);
  if (decisionOn(ends)) withdraw(ends);
  else decide([...earlier, { ends, kind: "name" }], `Chose the name ${features.get("name", feature)}.`);
}

export function isTakenOut(feature, partners) {
  return partners.every((partner) => decisionOn([feature, partner].map(address)) === "reject");
}

/** Reject a feature's pairs with the partners that hold it in its group, or withdraw that. */
export function toggleTakenOut(feature, partners) {
  const all = partners.map((partner) => [feature, partner].map(address));
  const isOut = isTakenOut(feature, partners);
  const text = `${features.get("id", feature)} ${isOut ? "stays in" : "leaves"} its row.`;
  decide(all.map((ends) => ({ ends, kind: isOut ? null : "reject" })), text);
}

export function withdraw(ends) {
  decide([withdrawal({ ends })], `Withdrew the decision on ${idsOf(ends)}.`);
}

export function decide(changes, text) {
  const found = findContradiction(decisionsAfter(changes));
  const isNew = (decision) => changes.some(({ ends }) => ends === decision.ends);
  // Withdrawing is always allowed: it is the way out of a contradiction.
  if (found && changes.some(({ kind }) => kind !== null)) {
    const earlier = found.decisions.filter((decision) => !isNew(decision));
    const done = earlier.map(({ ends, kind }) => `${DONE[kind].toLowerCase()} ${idsOf(ends)}`);
    const replace = () => decide([...earlier.map(withdrawal), ...changes], text);
    say(`Not done: ${found.text} Earlier you ${done.join(", and ")}.`, { "Withdraw that, and do this": replace, Cancel: dismiss }, true);
  } else {
    takeStep(changes);
    say(text, { Undo: undo });
  }
}

export function undo() {
  if (!canUndo()) return;
  undoStep();
  say("Undone.", {});
}

export function dismiss() {
  byId("message").hidden = true;
}

function say(text, choices, isRefusal = false) {
  const buttons = Object.entries(choices).map(([label, onclick]) => element("button", { onclick }, label));
  const message = Object.assign(byId("message"), { hidden: false, className: isRefusal ? "refusal" : "" });
  message.replaceChildren(text, ...buttons);
  clearTimeout(timer);
  if (!isRefusal) timer = setTimeout(dismiss, 1000 * MESSAGE_SECONDS);
}

// The box under the lists: how many decisions there are, their download and the command to rerun.

const DECISIONS_FILE = "decisions.csv";

function showTally() {
  const all = decisionsAndWithdrawals();
  const nNew = all.filter(({ ends, kind }) => kind !== appliedOn(ends)).length;
  const nApplied = all.length - nNew;
  const parts = [
    nNew ? `${counted(nNew, "change")} to apply.` : "",
    nApplied ? `This run applied ${count(nApplied)}, which the file keeps.` : "",
  ];
  byId("tally").textContent = parts.join(" ").trim() || "None yet. Force or reject a pair, or choose a name, in the panel.";
  const badge = nNew ? [" ", tag({ text: count(nNew), tone: "new" })] : [];
  byId("decisions-link").replaceChildren("Decisions", ...badge);

  const contradiction = findContradiction(allDecisions());
  const problems = [
    contradiction ? `${contradiction.text} Withdraw one of the decisions, in the list Decided.` : "",
    survivesReload() ? "" : "This browser does not let the page store decisions. Download them before you leave.",
  ];
  const problem = problems.join(" ").trim();
  Object.assign(byId("problem"), { textContent: problem, hidden: !problem });
  byId("undo").disabled = !canUndo();
  byId("download").disabled = all.length === 0 || contradiction !== null;
}

/** The page lies in the result's folder, so no path has to be stored in it. */
function rerunCommand() {
  const name = decodeURIComponent(location.pathname.split("/").at(-2)) || "RESULT_FOLDER";
  const folder = shellWord(name.startsWith("-") ? `./${name}` : name);
  return `featmatch match ${folder} --decisions ${DECISIONS_FILE} -o ${folder} --force`;
}

/** Double quotes where they are safe, since the command prompt of Windows knows no others. */
function shellWord(word) {
  if (/^[\w./-]+$/.test(word)) return word;
  return /["$`\\!]/.test(word) ? `'${word.replaceAll("'", "'\\''")}'` : `"${word}"`;
}

/** Where the browser keeps its clipboard from the page, the command is at least selected. */
function copyCommand() {
  getSelection().selectAllChildren(byId("command"));
  navigator.clipboard?.writeText(byId("command").textContent).then(
    () => { byId("copy").textContent = "Copied"; },
    () => { byId("copy").textContent = "Selected"; },
  );
}

byId("command").textContent = rerunCommand();
byId("undo").onclick = undo;
byId("download").onclick = () => saveFile(DECISIONS_FILE, decisionsCsv(decisionsAndWithdrawals()), "text/csv");
byId("copy").onclick = copyCommand;
onDecision(showTally);
showTally();
