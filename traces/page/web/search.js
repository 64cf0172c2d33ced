// Finds events by their names, lines and buffers.

// Maps each row to the indices of its events that pass `test(caption)`.
function matchingEvents(test, candidates = rows) {
  const passes = data.captions.map(test);
  const matches = new Map();
  for (const row of candidates) {
    if (row.type === "counter") continue;
    const indices = [];
    for (let i = 0; i < row.events.count; i++) {
      if (passes[row.events.caption[i]]) indices.push(i);
    }
    if (indices.length > 0) matches.set(row, indices);
  }
  return matches;
}

function matchingText(query) {
  // A step's indices are not in its caption.
  if (query.startsWith("step (")) {
    const steps = matchingEvents((caption) => caption.category === "step");
    const hasName = (row) => (index) => row.events.nameOf(index).startsWith(query);
    return new Map([...steps].map(([row, indices]) => [row, indices.filter(hasName(row))]));
  }
  return matchingEvents((caption) => {
    const details = caption.details.map(([, value]) => value);
    return [caption.name, place(caption), ...details].join("\n").toLowerCase().includes(query);
  });
}

const compareItems = (a, b) =>
  beginOf(a) - beginOf(b) || a.row.number - b.row.number || a.index - b.index;

// The match after `from`, or before it if `direction` is -1. Without `from`, the first or the last.
function nextMatch(matches, from, direction) {
  let best = null;
  for (const [row, indices] of matches) {
    const order = (i) => (from ? compareItems({ row, index: indices[i] }, from) : direction);
    const at =
      direction > 0
        ? firstWhere(indices.length, (i) => order(i) > 0)
        : firstWhere(indices.length, (i) => order(i) >= 0) - 1;
    if (indices[at] === undefined) continue;
    const item = { row, index: indices[at] };
    if (!best || direction * compareItems(item, best) < 0) best = item;
  }
  return best;
}

function listenToSearch() {
  const box = byId("search");
  box.oninput = () => {
    const query = box.value.trim().toLowerCase();
    timeline.matches = query ? matchingText(query) : new Map();
    const count = [...timeline.matches.values()].reduce((sum, found) => sum + found.length, 0);
    const hint = count > 0 ? "; Enter goes to the next" : "";
    byId("matches").value = query ? counted(count, "match", "matches") + hint : "";
    timeline.redraw();
  };
  box.onkeydown = (event) => {
    if (event.key === "Escape") byId("scroller").focus();
    if (event.key !== "Enter") return;
    const direction = event.shiftKey ? -1 : 1;
    const { matches, selected } = timeline;
    const item = nextMatch(matches, selected, direction) ?? nextMatch(matches, null, direction);
    if (item) timeline.reveal(item);
  };
}
