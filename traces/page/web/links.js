// How busy each link between chips is, on a map of the slice.

const CHIP_RADIUS = 13;
const CHIP_PITCH = 84;
const LINKS_LISTED = 8;
// Where each axis points in the picture. The layers along z stand side by side.
const AXIS_DIRECTIONS = [
  [1, 0],
  [0, 1],
  [0.7, -0.7],
];

// A link has a second row if transfers overtake others on it.
function linkUses() {
  const uses = new Map();
  for (const row of rows.filter(({ track }) => track.link)) {
    const key = JSON.stringify(row.track.link);
    if (!uses.has(key)) uses.set(key, { ...row.track.link, row, bytes: 0, share: 0 });
    const use = uses.get(key);
    const { events } = row;
    for (let i = 0; i < events.count; i++) {
      const cycles = Math.max(0, Math.min(events.end[i], wholeTime.to) - events.begin[i]);
      use.share = Math.min(1, use.share + cycles / (wholeTime.to - wholeTime.from));
      events.forEachFigure(i, (key, value) => (use.bytes += key === "bytes" ? value : 0));
    }
  }
  return [...uses.values()];
}

function chipPlace(chip) {
  const [width, height] = data.shape;
  const layersInRow = Math.max(1, Math.floor(16 / (width + 0.5)));
  const z = Math.floor(chip / (width * height));
  const x = (chip % width) + (z % layersInRow) * (width + 0.5);
  const y = (Math.floor(chip / width) % height) + Math.floor(z / layersInRow) * (height + 0.5);
  return { x: (x + 0.8) * CHIP_PITCH, y: (y + 0.8) * CHIP_PITCH };
}

// It leaves its chip in the link's direction, so one that wraps around points off the map.
function linkArrow(use) {
  const { x, y } = chipPlace(use.from);
  const [dx, dy] = AXIS_DIRECTIONS[use.axis].map((part) => (use.forward ? part : -part));
  const tip = use.axis === 2 ? CHIP_PITCH / 2 : CHIP_PITCH - CHIP_RADIUS - 3;
  const half = 0.6 + 3.4 * use.share;
  const side = (sign) => [
    [CHIP_RADIUS + 2, sign * half],
    [tip - 9, sign * half],
    [tip - 9, sign * (half + 3)],
  ];
  const outline = [...side(1), [tip, 0], ...side(-1).reverse()];
  const points = outline.map(([along, across]) => [
    x + along * dx - (across + 6) * dy,
    y + along * dy + (across + 6) * dx,
  ]);
  const title = `chip ${use.from} to chip ${use.to}: busy ${percent(use.share)}, ${byteSize(use.bytes)}`;
  return svgElement("polygon", { points, fill: "var(--link)" }, svgElement("title", {}, title));
}

function sliceMap(uses) {
  const places = Array.from({ length: data.shape.reduce((a, b) => a * b) }, (_, chip) =>
    chipPlace(chip),
  );
  const reach = (axis) => Math.max(...places.map((at) => at[axis])) + 0.8 * CHIP_PITCH;
  const [width, height] = [reach("x"), reach("y")];
  const chip = ({ x, y }, number) => [
    svgElement("circle", { cx: x, cy: y, r: CHIP_RADIUS, class: "node" }),
    svgElement("text", { x, y }, String(number)),
  ];
  return svgElement(
    "svg",
    {
      viewBox: [0, 0, width, height],
      width,
      height,
      role: "img",
      "aria-label": "The chips and their links",
    },
    uses.map(linkArrow),
    places.map(chip),
  );
}

function showLinks() {
  const uses = linkUses().sort((a, b) => b.share - a.share);
  if (uses.length === 0) return;
  const row = (use) =>
    element(
      "tr",
      {},
      cell(
        linkButton(`chip ${use.from} to chip ${use.to}`, () =>
          timeline.jumpTo({ row: use.row, index: 0 }),
        ),
      ),
      numberCell(byteSize(use.bytes)),
      numberCell(percent(use.share)),
      cell(bar([use.share, "link"])),
    );
  const note =
    `${counted(uses.length, "link")} in use, counting each direction. A thicker arrow is ` +
    `busier, and one that points off the map wraps around. Shares are of the timeline's ` +
    `${duration(wholeTime.to - wholeTime.from)}.`;
  const perChip = data.devices / data.shape.reduce((a, b) => a * b);
  fill(
    byId("links"),
    element("h2", {}, "Links between chips"),
    muted(note, perChip > 1 && ` Each chip is ${perChip} devices.`),
    element(
      "div",
      { className: "columns" },
      element(
        "div",
        {},
        element(
          "table",
          {},
          headings("busiest links", "sent", "busy"),
          uses.slice(0, LINKS_LISTED).map(row),
        ),
      ),
      element("div", { className: "wide" }, sliceMap(uses)),
    ),
  ).hidden = false;
}
