// The pending edits, their effect on a level, and edits.json. This file does not use the DOM.
//
// An edit is {action: "merge", indices}, {action: "rename", index, name} or
// {action: "split", index, into}, where the indices are into the level `draft.level`.
let draft = { level: data.mainLevel, edits: [] };
let editedLevel = data.levels[data.mainLevel];
const undoStack = [];

const countEdits = () => draft.edits.length + (draft.level !== data.mainLevel);
const hasSplits = () => draft.edits.some(({ action }) => action === "split");

function setDraft(newDraft) {
  draft = newDraft;
  const original = data.levels[draft.level];
  const clusters = [...original.clusters];
  let { leafClusters } = original;
  for (const { action, index, indices, name, into } of draft.edits) {
    if (action === "rename") clusters[index] = { ...clusters[index], name };
    if (action === "split") clusters[index] = { ...clusters[index], splitInto: into };
    if (action !== "merge") continue;
    const parts = indices.map((partIndex) => clusters[partIndex]);
    for (const part of parts) clusters[part.index] = { ...part, mergedInto: indices[0] };
    clusters[indices[0]] = combineClusters(parts);
    leafClusters = leafClusters.map((old) => (indices.includes(old) ? indices[0] : old));
  }
  editedLevel = { ...original, clusters, leafClusters };
}

// Return the union of `parts`. As in the estimator, it has the first label and the first name.
function combineClusters(parts) {
  const [first] = parts;
  const bySize = parts.toSorted((a, b) => b.size - a.size);
  const size = sum(parts.map((part) => part.size));
  const computeMean = (getValue) => sum(parts.map((part) => part.size * getValue(part))) / (size || 1);
  const addCounts = (getCounts) =>
    getCounts(first).map((_, index) => sum(parts.map((part) => getCounts(part)[index])));
  function interleaveLists(key) {
    const lists = bySize.map((part) => part[key] ?? []);
    const length = Math.max(...lists.map((list) => list.length));
    const items = Array.from({ length }, (_, rank) => lists.flatMap((list) => list.slice(rank, rank + 1)));
    return [...new Set(items.flat())].slice(0, length);
  }
  return {
    ...first,
    size,
    isMerged: true,
    name: parts.find(hasName)?.name ?? first.label,
    suggestedName: bySize[0].suggestedName,
    confidence: computeMean((part) => part.confidence),
    keywords: interleaveLists("keywords"),
    exemplars: interleaveLists("exemplars"),
    borderline: interleaveLists("borderline"),
    markers: bySize[0].markers,
    curve: first.curve?.map((_, bin) => computeMean((part) => part.curve[bin])),
    groupCounts: first.groupCounts.map((_, grouping) => addCounts((part) => part.groupCounts[grouping])),
    halfCounts: first.halfCounts.map((_, grouping) => addCounts((part) => part.halfCounts[grouping])),
  };
}

// Return the draft's edits followed by `newEdits`. A merge or a split of a cluster cancels its
// earlier split, and a split into one part only cancels.
function appendEdits(newEdits) {
  const replacedIndices = newEdits.flatMap((edit) => (edit.action === "split" ? edit.index : edit.indices));
  const isKept = ({ action, index }) => action !== "split" || !replacedIndices.includes(index);
  return [...draft.edits.filter(isKept), ...newEdits.filter(({ into }) => into !== 1)];
}

// Return why the estimator would reject `name` for `cluster`, or "".
function validateName(name, cluster) {
  if (!name) return "Enter a name.";
  if (/[\p{C}\p{Z}]/u.test(name.replaceAll(" ", ""))) return "A name must be one line of printable text.";
  if (/^[-+]?\p{Nd}+(\.0*)?$/u.test(name)) return "A name must not be a number, which reads as a label.";
  const isDuplicate = (other) => other.name === name && other.index !== cluster.index;
  const duplicate = listClusters().find(isDuplicate);
  return duplicate ? `Cluster ${duplicate.tag} has this name. Merge the two instead.` : "";
}

// Return the content of edits.json. Splits come last, since the page cannot show their parts.
function serializeEdits() {
  const { clusters } = data.levels[draft.level];
  const getLabel = (index) => Number(clusters[index].label);
  const edits = draft.edits
    .toSorted((a, b) => (a.action === "split") - (b.action === "split"))
    .map(({ action, index, indices, ...options }) =>
      indices ? { action, clusters: indices.map(getLabel) } : { action, cluster: getLabel(index), ...options },
    );
  if (draft.level !== data.mainLevel) edits.unshift({ action: "level", n_clusters: clusters.length });
  return `${JSON.stringify({ ...data.editsHeader, edits }, null, 2)}\n`;
}
