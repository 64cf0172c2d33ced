// Who waits for whom in a deadlock.

const MOST_NODES = 16;
const NODE = { width: 150, height: 38 };
const NOBODY = "nobody, so far";

// The blocked cores first, then those that they wait for. An edge is [from, to].
function waitGraph(blocked) {
  const awaited = (core) => (core.waits_for.length > 0 ? core.waits_for : [NOBODY]);
  const edges = blocked.flatMap((core) => awaited(core).map((other) => [core.core, other]));
  const names = [...new Set([...blocked.map((core) => core.core), ...edges.map(([, to]) => to)])];
  return { names, edges };
}

function nodePlaces(count) {
  const radiusY = count <= 2 ? 0 : Math.max(75, 20 * count);
  const radiusX = Math.max(170, 42 * count);
  const place = (i) => {
    const angle = Math.PI + (2 * Math.PI * i) / count;
    return { x: radiusX * Math.cos(angle), y: radiusY * Math.sin(angle) };
  };
  return { places: Array.from({ length: count }, (_, i) => place(i)), radiusX, radiusY };
}

// From the edge of one box to that of the other, and a little to the side of the way back.
function edgePath(a, b) {
  if (a === b) {
    const top = a.y - NODE.height / 2;
    return `M${a.x - 14},${top} C${a.x - 24},${top - 26} ${a.x + 24},${top - 26} ${a.x + 14},${top - 2}`;
  }
  const [dx, dy] = [b.x - a.x, b.y - a.y];
  const inside = Math.min(
    (NODE.width / 2 + 4) / Math.abs(dx),
    (NODE.height / 2 + 4) / Math.abs(dy),
  );
  const aside = 5 / Math.hypot(dx, dy);
  const point = (share) => `${a.x + share * dx + aside * dy},${a.y + share * dy - aside * dx}`;
  return `M${point(inside)} L${point(1 - inside)}`;
}

function nodeBox(name, { x, y }, blockedCore) {
  const short = name
    .replace("tensor core ", "TC ")
    .replace("sparse core ", "SC ")
    .replace(", vector subcore ", ".")
    .replace(" subcore", "");
  const state = blockedCore ? `at ${place(blockedCore)}` : name === NOBODY ? "" : "is not waiting";
  const box = { x: x - NODE.width / 2, y: y - NODE.height / 2, ...NODE, rx: 5 };
  const squeeze =
    state.length > 22 ? { textLength: NODE.width - 8, lengthAdjust: "spacingAndGlyphs" } : {};
  return svgElement(
    "g",
    {},
    svgElement("title", {}, name),
    svgElement("rect", { ...box, class: blockedCore ? "node blocked" : "node" }),
    svgElement("text", { x, y: state ? y - 8 : y }, short),
    svgElement("text", { x, y: y + 8, ...squeeze }, state),
  );
}

function waitPicture(blocked, names, edges) {
  const { places, radiusX, radiusY } = nodePlaces(names.length);
  const at = new Map(names.map((name, i) => [name, places[i]]));
  const [width, height] = [2 * radiusX + NODE.width + 8, 2 * radiusY + NODE.height + 48];
  const arrow = ([from, to]) =>
    at.has(from) &&
    at.has(to) &&
    svgElement("path", {
      d: edgePath(at.get(from), at.get(to)),
      class: "edge",
      fill: "none",
      stroke: "var(--finding)",
      "stroke-width": 1.5,
      "marker-end": "url(#tip)",
    });
  const tip = { id: "tip", refX: 6, refY: 3, markerWidth: 6, markerHeight: 6, orient: "auto" };
  return svgElement(
    "svg",
    {
      viewBox: [-width / 2, -height / 2, width, height],
      width,
      height,
      role: "img",
      "aria-label": "Who waits for whom",
    },
    svgElement("marker", tip, svgElement("path", { d: "M0,0 L6,3 L0,6", fill: "var(--finding)" })),
    names.map((name) =>
      nodeBox(
        name,
        at.get(name),
        blocked.find((core) => core.core === name),
      ),
    ),
    edges.map(arrow),
  );
}

function deadlockView(blocked) {
  const { names, edges } = waitGraph(blocked);
  const row = (core) =>
    element(
      "tr",
      {},
      cell(core.core),
      cell(sourceLink(core)),
      cell(core.semaphore),
      numberCell(withCommas(core.holds)),
      numberCell(withCommas(core.wants)),
    );
  const note =
    "An arrow leads from a waiting core to each core that has fed its semaphore. " +
    (names.length > MOST_NODES
      ? `The picture has the first ${MOST_NODES} of ${names.length}.`
      : "");
  return [
    element("h3", {}, "Who waits for whom"),
    muted(note),
    element(
      "div",
      { className: "columns" },
      element("div", {}, waitPicture(blocked, names.slice(0, MOST_NODES), edges)),
      element(
        "div",
        { className: "scrolls" },
        element(
          "table",
          {},
          headings("core", "waits at", "on", "holds", "wants"),
          blocked.map(row),
        ),
      ),
    ),
  ];
}
