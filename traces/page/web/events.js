// Unpacks the events that traces/page/event_store.cc packed.

// In the order of Figure::Key. The last five can repeat.
const FIGURE_KEYS = [
  "bytes",
  "queued",
  "latency",
  "travel",
  "fromDevice",
  "toDevice",
  "step",
  "flowsOut",
  "flowsIn",
  "sourceSlice",
  "targetSlice",
];

class Reader {
  constructor(bytes, at = 0) {
    this.bytes = bytes;
    this.at = at;
  }

  varint() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  }
}

function fromBase64(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

// The first index below `count` that passes the test, which all later ones pass too.
function firstWhere(count, test) {
  let low = 0;
  for (let high = count; low < high; ) {
    const middle = (low + high) >>> 1;
    if (test(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

// Events in the order of time, as columns.
class Events {
  constructor(bytes, count) {
    this.bytes = bytes;
    this.count = count;
    this.begin = new Float64Array(count);
    this.end = new Float64Array(count);
    this.caption = new Uint32Array(count);
    this.figuresAt = new Uint32Array(count);
  }

  static ofMarks(track) {
    const events = new Events(fromBase64(track.events), track.count);
    const reader = new Reader(events.bytes);
    for (let i = 0, time = 0; i < events.count; i++) {
      events.begin[i] = time += reader.varint();
      events.end[i] = time + reader.varint();
      events.caption[i] = reader.varint();
      events.figuresAt[i] = reader.at;
      const size = reader.varint();
      reader.at += size;
    }
    return events;
  }

  // A sample lasts until the next one.
  static ofSamples(track) {
    const events = new Events(fromBase64(track.events), track.count);
    const reader = new Reader(events.bytes);
    const view = new DataView(events.bytes.buffer);
    events.value = new Float64Array(events.count);
    for (let i = 0, time = 0; i < events.count; i++, reader.at += 8) {
      events.begin[i] = time += reader.varint();
      events.value[i] = view.getFloat64(reader.at, true);
    }
    events.end.fill(Infinity).set(events.begin.subarray(1));
    return events;
  }

  pick(indices) {
    const picked = new Events(this.bytes, indices.length);
    for (const name of ["begin", "end", "caption", "figuresAt"]) {
      const [from, to] = [this[name], picked[name]];
      for (let i = 0; i < indices.length; i++) to[i] = from[indices[i]];
    }
    return picked;
  }

  captionOf(index) {
    return data.captions[this.caption[index]];
  }

  forEachFigure(index, visit) {
    const reader = new Reader(this.bytes, this.figuresAt[index]);
    const size = reader.varint();
    for (const end = reader.at + size; reader.at < end; ) {
      visit(FIGURE_KEYS[reader.varint()], reader.varint());
    }
  }

  figuresOf(index) {
    const figures = { step: [], flowsOut: [], flowsIn: [], sourceSlice: [], targetSlice: [] };
    this.forEachFigure(index, (key, value) => {
      if (Array.isArray(figures[key])) figures[key].push(value);
      else figures[key] = value;
    });
    return figures;
  }

  nameOf(index) {
    const { category, name } = this.captionOf(index);
    return category === "step" ? `${name} (${this.figuresOf(index).step.join(", ")})` : name;
  }

  firstEndingFrom(time) {
    return firstWhere(this.count, (i) => this.end[i] >= time);
  }

  firstBeginningAfter(time) {
    return firstWhere(this.count, (i) => this.begin[i] > time);
  }
}
