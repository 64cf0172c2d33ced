// Finds the vector subcores that do the same, so that one of them can stand for all.

// How long a core waits depends on the others, so these say nothing of what it does itself.
const INCIDENTAL = new Set(["wait", "arrival", "idle", "unit"]);
const FEWEST_FOLDED = 3;

// How often the core does each thing, and for how long it is busy in all.
function conductOf(ownRows) {
  const counts = new Map();
  let busy = 0;
  for (const { type, events } of ownRows) {
    for (let i = 0; type !== "counter" && i < events.count; i++) {
      counts.set(events.caption[i], (counts.get(events.caption[i]) ?? 0) + 1);
      const { category } = events.captionOf(i);
      if (category === "compute" || category === "wait") busy += events.end[i] - events.begin[i];
    }
  }
  const deeds = new Map();
  for (const [number, count] of counts) {
    const { category, name, line } = data.captions[number];
    const deed = `${category} ${line} ${name}`;
    if (!INCIDENTAL.has(category)) deeds.set(deed, (deeds.get(deed) ?? 0) + count);
  }
  return { deeds: [...deeds].sort().join("\n"), busy };
}

function groupedBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return [...groups.values()];
}

// The slowest of each group keeps its rows, and gets a `foldedLabel`. The others' rows `fold`.
function foldSubcores() {
  const ofSubcores = rows.filter(({ track }) => track.core.includes("vector subcore"));
  const cores = groupedBy(ofSubcores, coreOf).map((own) => ({ own, ...conductOf(own) }));
  const groups = groupedBy(cores, ({ own, deeds }) => `${own[0].track.device} ${deeds}`);
  for (const group of groups.filter(({ length }) => length >= FEWEST_FOLDED)) {
    const [slowest, ...others] = group.sort((a, b) => b.busy - a.busy);
    slowest.own[0].foldedLabel = `${group.length} vector subcores: the slowest`;
    for (const row of others.flatMap(({ own }) => own)) row.folds = true;
  }
  return rows.some((row) => row.folds);
}

const hasFolds = foldSubcores();
