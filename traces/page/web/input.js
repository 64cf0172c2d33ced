// The mouse, the keyboard and the toolbar of the timeline.

const REACH_PIXELS = 4;
const ZOOM_STEP = 2;

function itemAt(x, y) {
  if (x < view.gutter || y < AXIS_HEIGHT) return null;
  const row = view.rowsInView().find((r) => y >= view.yOf(r) && y < view.yOf(r) + ROW_HEIGHT);
  if (!row) return null;
  const isOnOverlay = row.overlay && (row.isDevice || y > view.yOf(row) + ROW_HEIGHT - 8);
  const isInReach = (item) => {
    const [left, right] = extentOf(item);
    return x >= left - REACH_PIXELS && x <= right + REACH_PIXELS;
  };
  return (isOnOverlay ? [row.overlay, row] : [row])
    .map((candidate) => nearestItem(candidate, view.timeAt(x)))
    .find((item) => item && isInReach(item));
}

function moveSelection(down, right) {
  const shown = rows.filter((row) => view.shows(row) && row.events.count > 0);
  const item = timeline.selected;
  if (!item || !view.shows(item.row)) {
    const first = shown.find((row) => row.track.kind === "program");
    return first && timeline.reveal(nearestItem(first, view.from));
  }
  if (right) {
    const index = Math.min(Math.max(item.index + right, 0), item.row.events.count - 1);
    return timeline.reveal({ row: item.row, index });
  }
  const row = shown[shown.indexOf(item.row) + down];
  const middle = (Math.max(beginOf(item), view.from) + Math.min(endOf(item), view.to)) / 2;
  if (row) timeline.reveal(nearestItem(row, middle));
}

function followArrow() {
  const item = timeline.selected;
  const next = item && (flows.sourcesOf(item).at(-1) ?? flows.targetsOf(item).at(-1));
  if (next) timeline.reveal(next);
}

const KEYS = {
  w: () => timeline.zoom(ZOOM_STEP),
  "+": () => timeline.zoom(ZOOM_STEP),
  s: () => timeline.zoom(1 / ZOOM_STEP),
  "-": () => timeline.zoom(1 / ZOOM_STEP),
  a: () => timeline.pan((view.from - view.to) / 5),
  d: () => timeline.pan((view.to - view.from) / 5),
  0: () => timeline.showAll(),
  f: () => timeline.selected && timeline.fit(beginOf(timeline.selected), endOf(timeline.selected)),
  arrowleft: () => moveSelection(0, -1),
  arrowright: () => moveSelection(0, 1),
  arrowup: () => moveSelection(-1, 0),
  arrowdown: () => moveSelection(1, 0),
  enter: followArrow,
  escape: () => timeline.select(null),
};

function listenToKeys() {
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target === byId("search")) return;
    const action = event.target === byId("scroller") && KEYS[event.key.toLowerCase()];
    if (!action && event.key !== "/") return;
    event.preventDefault();
    if (action) action();
    else byId("search").focus();
  });
}

function listenToPointer() {
  const canvas = byId("canvas");
  let drag = null;
  canvas.onpointerdown = (event) => {
    if (event.button !== 0) return;
    drag = { x: event.clientX, from: view.from, hasMoved: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!drag) {
      const item = itemAt(event.offsetX, event.offsetY);
      canvas.title = item ? headlineOf(item) : "";
      canvas.style.cursor = item ? "pointer" : "grab";
      return;
    }
    drag.hasMoved ||= Math.abs(event.clientX - drag.x) > REACH_PIXELS;
    if (drag.hasMoved) timeline.pan(drag.from - view.from + (drag.x - event.clientX) / view.scale);
  };
  canvas.onpointerup = (event) => {
    if (drag && !drag.hasMoved) timeline.select(itemAt(event.offsetX, event.offsetY) ?? null);
    drag = null;
  };
  canvas.onpointercancel = () => (drag = null);
  canvas.ondblclick = KEYS.f;

  // The plain wheel is left to scroll the rows and the page.
  const onWheel = (event) => {
    if (event.ctrlKey || event.metaKey) {
      timeline.zoom(Math.exp(-event.deltaY / 200), view.timeAt(event.offsetX));
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      timeline.pan(event.deltaX / view.scale);
    } else {
      return;
    }
    event.preventDefault();
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
}

function listenToInput() {
  listenToKeys();
  listenToPointer();
  byId("zoom-in").onclick = KEYS.w;
  byId("zoom-out").onclick = KEYS.s;
  byId("zoom-all").onclick = KEYS[0];
  byId("level").onchange = (event) => timeline.setLevel(event.target.selectedIndex);
  byId("fold").onchange = (event) => timeline.setFolded(event.target.checked);
  byId("scroller").onscroll = () => timeline.redraw();
  globalThis.onresize = () => timeline.resize();
}
