// The arrows: from a copy or a signal to the wait that takes it.

const flows = {
  // Made on first use, so that the page opens sooner. They map an arrow to a packed item.
  ends: null,

  find(side, id) {
    if (!this.ends) {
      this.ends = { flowsOut: new Map(), flowsIn: new Map() };
      for (const row of rows) {
        if (row.type !== "instants" && row.track.kind !== "copies") continue;
        let index = 0;
        const note = (key, value) => this.ends[key]?.set(value, index * rows.length + row.number);
        for (; index < row.events.count; index++) row.events.forEachFigure(index, note);
      }
    }
    const packed = this.ends[side].get(id);
    if (packed === undefined) return null;
    return { row: rows[packed % rows.length], index: Math.floor(packed / rows.length) };
  },

  // A wait's arrows end at an instant of their own, when it returns.
  returnOf(wait) {
    const { overlay } = wait.row;
    const index = overlay.events.firstEndingFrom(endOf(wait));
    return overlay.events.begin[index] === endOf(wait) ? { row: overlay, index } : null;
  },

  // The wait that returns at this instant, or the instant itself if the core did not have to wait.
  waitOf(instant) {
    const { host } = instant.row;
    if (!host) return instant;
    const wait = { row: host, index: host.events.firstEndingFrom(beginOf(instant)) };
    const isIt = endOf(wait) === beginOf(instant) && captionOf(wait).category === "wait";
    return isIt && this.returnOf(wait).index === instant.index ? wait : instant;
  },

  // The copies and signals that an item takes, in the order of their arrival.
  sourcesOf(item) {
    if (item.row.type === "counter") return [];
    const end = captionOf(item).category === "wait" ? this.returnOf(item) : item;
    const ids = end ? figuresOf(end).flowsIn : [];
    return ids.map((id) => this.find("flowsOut", id)).filter(Boolean);
  },

  targetsOf(item) {
    if (item.row.type === "counter") return [];
    const ends = figuresOf(item).flowsOut.map((id) => this.find("flowsIn", id));
    return ends.filter(Boolean).map((end) => this.waitOf(end));
  },

  // What ended a wait, or null if the timeline has left that out.
  causeOf(wait) {
    const isKnown = captionOf(wait).details.some(([name]) => name === "ended by");
    return (isKnown && this.sourcesOf(wait).at(-1)) || null;
  },
};
