// The tables of a run, as report/review.py packed them: its features, the pairs of them, and the
// groups (consensus features) that they form. A guide's features are in no group.

import { index, packed, table } from "./tables.js";

export const fingerprint = packed.fingerprint;
export const studies = packed.studies;
export const fits = packed.fits;
export const doubts = packed.doubts;
export const evidenceLabels = packed.evidence;
export const appliedDecisions = packed.decisions;
export const features = table(packed.features);
export const pairs = table(packed.pairs);
export const groups = table(packed.groups);
export const reasons = table(packed.reasons);
export const peaks = table(packed.peaks);

export const pairsOf = index(pairs, "a", "b");
export const membersOf = index(features, "group");
export const reasonsOf = index(reasons, "feature");
export const peaksOf = index(peaks, "feature");
export const familyOf = index(groups, "family_id");
export const pairsOfFit = index(pairs, "fit");
export const groupsWithId = index(groups, "id");
const featuresWithId = index(features, "id");

export const studyOf = (feature) => studies[features.get("study", feature)];
export const groupOf = (feature) => features.get("group", feature);
export const massOf = (feature) => features.get("mz", feature) ?? features.get("neutral_mass", feature);
export const endsOf = (pair) => [pairs.get("a", pair), pairs.get("b", pair)];
export const partnerIn = (pair, feature) => endsOf(pair).find((end) => end !== feature);
export const hasGuide = (pair) => endsOf(pair).some((end) => studyOf(end).is_guide);

/** How a decisions file names a feature: [study, id]. */
export const address = (feature) => [studyOf(feature).name, features.get("id", feature)];

export function findFeature([study, id]) {
  return featuresWithId(id).find((feature) => studyOf(feature).name === study) ?? null;
}

/** The other pairs of the same two studies that have one of this pair's features, best first. */
export function rivalsOf(pair) {
  const [a, b] = endsOf(pair);
  const within = (own, other) => pairsOf(own).filter(
    (rival) => rival !== pair && studyOf(partnerIn(rival, own)) === studyOf(other),
  );
  return [...within(a, b), ...within(b, a)].sort((one, other) => one - other);
}
