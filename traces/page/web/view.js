// Which part of the timeline is in view, and where things are on the canvas.

const AXIS_HEIGHT = 22;
const ROW_HEIGHT = 20;
const DEVICE_GAP = 6;
const FEWEST_CYCLES = 16;
// A wait that never returns is drawn on, past the end of its launch.
const DEADLOCK_PIXELS = 190;

function timeOfAllRows() {
  let [from, to] = [Infinity, 0];
  for (const { type, events } of rows) {
    if (events.count === 0) continue;
    from = Math.min(from, events.begin[0]);
    to = Math.max(to, (type === "counter" ? events.begin : events.end).at(-1));
  }
  from = Math.min(from, to);
  to = Math.max(from + FEWEST_CYCLES, Math.min(to, data.left_out?.from ?? Infinity));
  return { from, to };
}

const wholeTime = timeOfAllRows();
const categoriesInUse = new Set(data.captions.map((caption) => caption.category));

const view = {
  from: 0,
  to: 1,
  level: 0,
  isFolded: true,
  // The rows that are shown, each with its `top` on the sheet. Overlays are not among them.
  rows: [],
  sheetHeight: 0,
  // Of the canvas, and of the labels at its left.
  width: 0,
  height: 0,
  gutter: 0,
  scrollTop: 0,

  get scale() {
    return Math.max(1, this.width - this.gutter) / (this.to - this.from);
  },
  xOf(time) {
    return this.gutter + (time - this.from) * this.scale;
  },
  timeAt(x) {
    return this.from + (x - this.gutter) / this.scale;
  },
  shows(row) {
    return row.level <= this.level && !(this.isFolded && row.folds);
  },
  labelOf(row) {
    return (this.isFolded && row.foldedLabel) || row.label;
  },
  // On the canvas. A row that is not shown stands where the last shown one before it does.
  yOf(row) {
    return row.top - this.scrollTop;
  },
  rowsInView() {
    const isInView = (row) =>
      this.yOf(row) > AXIS_HEIGHT - ROW_HEIGHT && this.yOf(row) < this.height;
    return this.rows.filter(isInView);
  },

  setLevel(level) {
    this.level = level;
    this.rows = [];
    let bottom = AXIS_HEIGHT;
    for (const row of rows) {
      if (!row.host && this.shows(row)) {
        row.top = bottom + (row.isDevice ? DEVICE_GAP : 0);
        bottom = row.top + ROW_HEIGHT;
        this.rows.push(row);
      } else {
        row.top = bottom - ROW_HEIGHT;
      }
    }
    this.sheetHeight = bottom + DEVICE_GAP;
  },

  // Keeps within the run, and a margin.
  setTime(from, to) {
    const whole = wholeTime.to - wholeTime.from;
    const first = wholeTime.from - whole / 200;
    const last = wholeTime.to + (categoriesInUse.has("deadlock") ? whole / 4 : whole / 100);
    const length = Math.min(Math.max(to - from, FEWEST_CYCLES), last - first);
    this.from = Math.min(Math.max(from, first), last - length);
    this.to = this.from + length;
  },
};

// The most detail that fits in `pixels`.
function levelToFit(pixels) {
  const shown = rows.filter((row) => !row.host && !row.folds);
  const heightAt = (level) => ROW_HEIGHT * shown.filter((row) => row.level <= level).length;
  return [3, 2, 1].find((level) => heightAt(level) <= pixels) ?? 0;
}
