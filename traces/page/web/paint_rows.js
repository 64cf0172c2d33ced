// Draws the events of one row. The cost depends on the pixels, and not on the number of events.

const COLUMN_PIXELS = 2;
const LABEL_PIXELS = 28;

const brush = byId("canvas").getContext("2d");
const colors = {};

function readColors() {
  const style = getComputedStyle(document.documentElement);
  const names = ["panel", "text", "muted", "rule", "match", "latency", "counter", "finding"];
  for (const name of [...names, ...categoriesInUse]) {
    colors[name] = style.getPropertyValue(`--${name}`);
  }
}

function paintBox(color, x, y, width, height) {
  brush.fillStyle = colors[color];
  brush.fillRect(x, y, width, height);
}

// A few letters say nothing, so with little room it is the first word or none.
function cutToFit(text, width) {
  const full = brush.measureText(text).width;
  if (full <= width) return text;
  const letters = Math.floor((text.length * width) / full) - 2;
  if (letters >= 8) return `${text.slice(0, letters)}…`;
  const word = text.split(" ")[0].replace(/:$/, "");
  return brush.measureText(word).width <= width + 3 ? word : "";
}

// In the middle of a row's height, and cut to fit.
function paintText(text, x, y, width, color = "text") {
  brush.fillStyle = colors[color];
  brush.fillText(cutToFit(text, width), x, y + ROW_HEIGHT / 2, width);
}

// The left and the right of an item, within reach of the canvas.
function extentOf(item) {
  const left = view.xOf(beginOf(item));
  const isEndless = item.row.type === "slices" && captionOf(item).category === "deadlock";
  const right = view.xOf(endOf(item)) + (isEndless ? DEADLOCK_PIXELS : 0);
  return [Math.max(left, view.gutter - 4), Math.min(right, view.width + 4)];
}

// A file's name would take all the room that most blocks of code have.
function labelOf(item) {
  const { category, name, line } = captionOf(item);
  const isQuoted = category === "compute" && name.includes("  ");
  return isQuoted ? `line\u00a0${line}:${name.slice(name.indexOf("  ") + 1)}` : nameOf(item);
}

function paintSlice(item, y) {
  const { category } = captionOf(item);
  const [left, right] = extentOf(item);
  if (right < left) return;
  const width = right - left > 4 ? right - left - 1 : Math.max(right - left, 0.7);
  paintBox(category, left, y + 1, width, ROW_HEIGHT - 2);
  if (category === "copy") {
    const { latency, travel = 0 } = figuresOf(item);
    // Where there is room, even the shortest flow of data stays in sight.
    const most = width > 4 ? width - 1.5 : width;
    const head = Math.min(view.xOf(beginOf(item) + latency) - left, most);
    const tail = Math.min(left + width - view.xOf(endOf(item) - travel), most - head);
    if (head > 0) paintBox("latency", left, y + 1, head, ROW_HEIGHT - 2);
    if (tail > 0) paintBox("latency", left + width - tail, y + 1, tail, ROW_HEIGHT - 2);
  }
  if (width < LABEL_PIXELS || category === "unit") return;
  const x = Math.max(left, view.gutter) + 4;
  paintText(labelOf(item), x, y, left + width - x - 2, category === "idle" ? "muted" : "text");
}

// Each column is filled to the share of its time that each category has.
function paintShares(row, y) {
  const columns = Math.ceil((view.width - view.gutter) / COLUMN_PIXELS);
  const edge = (column) => view.gutter + column * COLUMN_PIXELS;
  const filled = new Float32Array(columns);
  const pixelsPerCycle = ((ROW_HEIGHT - 2) * view.scale) / COLUMN_PIXELS;
  for (const [color, integral] of (row.shares ??= sharesOf(row))) {
    brush.fillStyle = colors[color];
    let before = integral.upTo(view.from);
    for (let column = 0; column < columns; column++) {
      const after = integral.upTo(view.timeAt(edge(column + 1)));
      const height = (after - before) * pixelsPerCycle;
      filled[column] += height;
      const top = y + ROW_HEIGHT - 1 - filled[column];
      if (height > 0) brush.fillRect(edge(column), top, COLUMN_PIXELS, height);
      before = after;
    }
  }
  for (let x = view.gutter, last = -1; x < view.width; x += LABEL_PIXELS) {
    const item = nearestItem(row, view.timeAt(x));
    const [left, right] = extentOf(item);
    if (item.index !== last && right - left >= LABEL_PIXELS) paintSlice(item, y);
    last = item.index;
  }
}

function paintSlices(row, y) {
  const first = Math.max(0, row.events.firstEndingFrom(view.from) - 1);
  const end = row.events.firstBeginningAfter(view.to);
  if (end - first > view.width / COLUMN_PIXELS) return paintShares(row, y);
  for (let index = first; index < end; index++) paintSlice({ row, index }, y);
}

function paintTriangle(color, x, base, tip, halfWidth) {
  brush.fillStyle = colors[color];
  brush.beginPath();
  brush.moveTo(x - halfWidth, base);
  brush.lineTo(x + halfWidth, base);
  brush.lineTo(x, tip);
  brush.fill();
}

function paintInstants(row, y) {
  const first = row.events.firstEndingFrom(view.from);
  const end = row.events.firstBeginningAfter(view.to);
  // So many would hide the row that they stand on.
  if (row.track.kind !== "findings" && end - first > view.width / 6) return;
  for (let index = first; index < end; index++) {
    const x = view.xOf(row.events.begin[index]);
    const { category } = row.events.captionOf(index);
    if (category === "finding") paintTriangle("finding", x, y + 1, y + ROW_HEIGHT - 4, 7);
    else if (category === "signal") paintTriangle("text", x, y + ROW_HEIGHT - 1, y + 13, 3.5);
    else paintBox("muted", x - 0.5, y + ROW_HEIGHT - 5, 1, 4);
  }
}

function counterText(row, value) {
  if (row.track.unit === "bytes") return byteSize(value);
  return `${withCommas(value, 6)} ${row.track.unit}`.trim();
}

// Each column shows its mean, and at least a trace of whatever is not 0.
function paintCounter(row, y) {
  const { events } = row;
  const { size, largest, integral } = (row.sizes ??= sizesOf(row));
  brush.fillStyle = colors.counter;
  let [next, before] = [events.firstBeginningAfter(view.from), integral.upTo(view.from)];
  for (let x = view.gutter; x < view.width; x++) {
    const until = view.timeAt(x + 1);
    const [end, after] = [events.firstBeginningAfter(until), integral.upTo(until)];
    const changes = end > next;
    const mean = changes ? (after - before) * view.scale : size(next - 1);
    const height =
      mean > 0 || changes ? Math.max(1.5, ((ROW_HEIGHT - 3) * mean) / (largest || 1)) : 0;
    if (height > 0) brush.fillRect(x, y + ROW_HEIGHT - 1 - height, 1, height);
    [next, before] = [end, after];
  }
  paintText(`up to ${counterText(row, largest)}`, view.gutter + 12, y, 200);
}

// Underlines the events at `indices`.
function paintMatches(row, indices, y) {
  const { begin, end } = row.events;
  for (let x = view.gutter; x < view.width; ) {
    const time = view.timeAt(x);
    const index = indices[firstWhere(indices.length, (i) => end[indices[i]] >= time)];
    if (index === undefined || begin[index] > view.to) return;
    const [left, right] = extentOf({ row, index });
    paintBox("match", left, y + ROW_HEIGHT - 4, Math.max(right - left, 3), 3);
    x = Math.max(x, right) + COLUMN_PIXELS;
  }
}

const ROW_PAINTERS = { slices: paintSlices, instants: paintInstants, counter: paintCounter };
