// Running sums over a row's events, so that any stretch of time is summed up in two look-ups.

// The integral over time of something that is spread evenly over each event.
class Integral {
  // `amountOf(index)` is all of it during that event.
  constructor(events, amountOf) {
    this.events = events;
    this.sums = new Float64Array(events.count + 1);
    for (let i = 0; i < events.count; i++) this.sums[i + 1] = this.sums[i] + amountOf(i);
  }

  upTo(time) {
    const { events, sums } = this;
    const last = events.firstBeginningAfter(time) - 1;
    if (last < 0) return 0;
    if (time >= events.end[last]) return sums[last + 1];
    const share = (time - events.begin[last]) / (events.end[last] - events.begin[last]);
    return sums[last] + share * (sums[last + 1] - sums[last]);
  }
}

// Pairs of a colour and the cycles that it takes, from the bottom of a column to its top.
function sharesOf({ events, track }) {
  const length = (i) => events.end[i] - events.begin[i];
  if (track.kind === "copies") {
    const idle = new Float64Array(events.count);
    let index = 0;
    const add = (key, value) => (idle[index] += key === "latency" || key === "travel" ? value : 0);
    for (; index < events.count; index++) events.forEachFigure(index, add);
    return [
      ["copy", new Integral(events, (i) => Math.max(0, length(i) - idle[i]))],
      ["latency", new Integral(events, (i) => Math.min(length(i), idle[i]))],
    ];
  }
  const categories = new Set([...new Set(events.caption)].map((n) => data.captions[n].category));
  return [...categories]
    .sort()
    .map((category) => [
      category,
      new Integral(events, (i) => (events.captionOf(i).category === category ? length(i) : 0)),
    ]);
}

// A counter's largest size, and the integral of its size. Its last value lasts for ever, and is
// left out of that.
function sizesOf({ events }) {
  const size = (i) => (Number.isFinite(events.value[i]) ? Math.abs(events.value[i]) : 0);
  const area = (i) => (i + 1 < events.count ? size(i) * (events.end[i] - events.begin[i]) : 0);
  const largest = events.value.reduce((most, _, i) => Math.max(most, size(i)), 0);
  return { size, largest, integral: new Integral(events, area) };
}
