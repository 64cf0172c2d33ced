// The timeline's state, and the moves that the rest of the page asks of it.

const timeline = {
  selected: null,
  // Maps rows to the indices that the search has found.
  matches: new Map(),
  isStale: false,

  redraw() {
    byId("range").value = `${duration(view.to - view.from)} in view`;
    if (this.isStale) return;
    this.isStale = true;
    requestAnimationFrame(() => {
      this.isStale = false;
      view.scrollTop = byId("scroller").scrollTop;
      paint(this.selected, this.matches);
    });
  },

  resize() {
    const [scroller, canvas] = [byId("scroller"), byId("canvas")];
    byId("sheet").style.height = `${view.sheetHeight}px`;
    view.width = scroller.clientWidth;
    view.height = scroller.clientHeight;
    brush.font = FONT;
    const labels = [...new Set(view.rows.map((row) => view.labelOf(row)))];
    const widest = labels.reduce(
      (most, label) => Math.max(most, brush.measureText(label).width),
      0,
    );
    view.gutter = Math.ceil(Math.min(32 + widest, 260, view.width / 3));
    canvas.width = Math.round(view.width * devicePixelRatio);
    canvas.height = Math.round(view.height * devicePixelRatio);
    canvas.style.width = `${view.width}px`;
    canvas.style.height = `${view.height}px`;
    this.redraw();
  },

  setLevel(level) {
    byId("level").selectedIndex = level;
    view.setLevel(level);
    this.resize();
  },

  setFolded(isFolded) {
    byId("fold").checked = view.isFolded = isFolded;
    this.setLevel(view.level);
  },

  showTime(from, to) {
    view.setTime(from, to);
    this.redraw();
  },

  showAll() {
    this.showTime(-Number.MAX_SAFE_INTEGER, Number.MAX_SAFE_INTEGER);
  },

  // `around` stays where it is. Without it, that is the selection if it is in view.
  zoom(factor, around) {
    const selected = this.selected && beginOf(this.selected);
    const isInView = this.selected && selected >= view.from && selected <= view.to;
    around ??= isInView ? selected : (view.from + view.to) / 2;
    const length = view.to - view.from;
    const scaled = Math.max(length / factor, FEWEST_CYCLES);
    const from = around - ((around - view.from) * scaled) / length;
    this.showTime(from, from + scaled);
  },

  pan(cycles) {
    this.showTime(view.from + cycles, view.to + cycles);
  },

  fit(from, to) {
    const margin = Math.max((to - from) / 20, FEWEST_CYCLES);
    this.showTime(from - margin, Math.min(to, 2 * wholeTime.to) + margin);
  },

  select(item) {
    this.selected = item;
    showDetails(item);
    this.redraw();
  },

  // Selects an item, and moves no more than it takes to make it plain to see.
  reveal(item) {
    if (item.row.folds) this.setFolded(false);
    if (!view.shows(item.row)) this.setLevel(item.row.level);
    const scroller = byId("scroller");
    const { top } = item.row;
    if (top < scroller.scrollTop + AXIS_HEIGHT) scroller.scrollTop = top - 2 * AXIS_HEIGHT;
    if (top + ROW_HEIGHT > scroller.scrollTop + view.height) {
      scroller.scrollTop = top + 2 * ROW_HEIGHT - view.height;
    }

    const [begin, end] = [beginOf(item), endOf(item)];
    // An instant has no length, so it must stand out among its neighbours.
    const { events } = item.row;
    const around = (events.begin[item.index + 4] ?? Infinity) - (events.begin[item.index - 4] ?? 0);
    const size = end > begin ? end - begin : Math.max(around, FEWEST_CYCLES);
    const isTiny = size * view.scale < 4;
    if (isTiny || end < view.from || begin > view.to) {
      const length = isTiny ? 40 * size : view.to - view.from;
      this.showTime(begin - length / 3, begin + (2 * length) / 3);
    }
    this.select(item);
  },

  // The same, from elsewhere on the page.
  jumpTo(item) {
    this.reveal(item);
    byId("scroller").focus({ preventScroll: true });
    byId("scroller").scrollIntoView({ block: "nearest" });
  },
};
