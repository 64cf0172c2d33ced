// Draws the whole canvas: the rows, their labels, the axis, the arrows and the selection.

const FONT = "12px system-ui, sans-serif";
const TICK_PIXELS = 110;
// More arrows than this explain nothing, so then only those of the selection are drawn.
const MOST_ARROWS = 40;
const SHORTEST_ARROW_PIXELS = 12;

// Round times, as [x, label].
function ticks() {
  const rough = TICK_PIXELS / view.scale / data.clock_hz;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const [unit, name] = timeUnit(view.to / data.clock_hz);
  const digits = Math.min(20, Math.max(0, Math.ceil(Math.log10(unit / step))));
  const found = [];
  for (let n = Math.max(0, Math.ceil(view.from / data.clock_hz / step)); ; n++) {
    const x = view.xOf(n * step * data.clock_hz);
    if (!(x < view.width)) return found;
    found.push([Math.round(x), `${withCommas((n * step) / unit, digits)} ${name}`]);
  }
}

// From where a copy or a signal leaves to where its wait returns.
function paintArrow(source, target, color) {
  const clamp = (x) => Math.min(Math.max(x, -1e5), 1e5);
  const x0 = clamp(view.xOf(beginOf(source)));
  const x1 = clamp(view.xOf(endOf(target)));
  const [from, to] = [view.yOf(source.row), view.yOf(target.row)];
  const side = from === to ? 0 : Math.sign(to - from);
  const y0 = from + ROW_HEIGHT / 2 + side * 7;
  const y1 = to + ROW_HEIGHT / 2 - side * 5;
  brush.strokeStyle = brush.fillStyle = colors[color];
  brush.beginPath();
  brush.moveTo(x0, y0);
  brush.lineTo(x1, y1);
  brush.stroke();
  brush.save();
  brush.translate(x1, y1);
  brush.rotate(Math.atan2(y1 - y0, x1 - x0) - Math.PI / 2);
  paintTriangle(color, 0, -7, 1, 3.5);
  brush.restore();
}

// What ended the waits in view, where that came from another core.
function paintCauses(rowsInView) {
  const waits = [];
  for (const row of rowsInView.filter((row) => row.track.kind === "program" && row.overlay)) {
    const first = row.events.firstEndingFrom(view.from);
    const end = row.events.firstBeginningAfter(view.to);
    if (end - first > view.width / COLUMN_PIXELS) return;
    for (let index = first; index < end; index++) {
      if (row.events.captionOf(index).category === "wait") waits.push({ row, index });
    }
  }
  const pairs = waits.map((wait) => [flows.causeOf(wait), wait]);
  const arrows = pairs.filter(
    ([cause, wait]) =>
      cause &&
      coreOf(cause.row) !== coreOf(wait.row) &&
      (endOf(wait) - beginOf(cause)) * view.scale >= SHORTEST_ARROW_PIXELS,
  );
  if (arrows.length > MOST_ARROWS) return;
  brush.globalAlpha = 0.55;
  for (const [cause, wait] of arrows) paintArrow(cause, wait, "muted");
  brush.globalAlpha = 1;
}

function paintOutline(item, lineWidth) {
  const [left, right] = extentOf(item);
  if (right < left || !view.shows(item.row)) return;
  brush.lineWidth = lineWidth;
  brush.strokeStyle = colors.text;
  const margin = right - left < 6 ? 4 : 0;
  brush.strokeRect(
    left - margin,
    view.yOf(item.row) + 1,
    right - left + 2 * margin,
    ROW_HEIGHT - 2,
  );
}

function paintSelection(item) {
  paintOutline(item, 2);
  for (const source of flows.sourcesOf(item).slice(-MOST_ARROWS)) {
    paintOutline(source, 1);
    paintArrow(source, item, "text");
  }
  for (const target of flows.targetsOf(item)) {
    paintOutline(target, 1);
    paintArrow(item, target, "text");
  }
}

function paintLabel(row) {
  const y = view.yOf(row);
  const x = row.isDevice ? 0 : row.indent ? 24 : 10;
  brush.font = row.isDevice ? `bold ${FONT}` : FONT;
  paintText(view.labelOf(row), x, y, view.gutter - x - 6, row.isDevice || row.overlay ? "text" : "muted");
  if (row.isDevice) paintBox("rule", 0, y - DEVICE_GAP / 2, view.width, 1);
}

// `matches` maps rows to the indices that the search has found.
function paint(selected, matches) {
  const ratio = devicePixelRatio;
  brush.setTransform(ratio, 0, 0, ratio, 0, 0);
  brush.font = FONT;
  brush.textBaseline = "middle";
  brush.lineWidth = 1;
  paintBox("panel", 0, 0, view.width, view.height);
  const marks = ticks();
  for (const [x] of marks) paintBox("rule", x, 0, 1, view.height);

  const rowsInView = view.rowsInView();
  for (const row of rowsInView.flatMap((row) => (row.overlay ? [row, row.overlay] : [row]))) {
    ROW_PAINTERS[row.type](row, view.yOf(row));
    if (matches.has(row)) paintMatches(row, matches.get(row), view.yOf(row));
  }
  for (const { events } of rows.filter((row) => row.track.kind === "findings")) {
    for (const time of events.begin) paintBox("finding", view.xOf(time) - 0.5, 0, 1, view.height);
  }
  paintCauses(rowsInView);
  if (selected) paintSelection(selected);

  paintBox("panel", 0, 0, view.gutter - 1, view.height);
  rowsInView.forEach(paintLabel);
  brush.font = FONT;
  paintBox("panel", 0, 0, view.width, AXIS_HEIGHT);
  for (const [x, label] of marks) {
    paintBox("muted", x, 6, 1, AXIS_HEIGHT - 6);
    if (x + 4 + brush.measureText(label).width < view.width) {
      paintText(label, x + 4, 0, 2 * TICK_PIXELS, "muted");
    }
  }
}
