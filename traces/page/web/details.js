// Says what the selected event is, and what it is tied to.

const MOST_TIES = 6;

const EXPLANATIONS = {
  compute: "A block of code, named after the line that takes most of its time.",
  overhead: "A fixed cost, such as that of a launch or a grid step.",
  xla: "One of XLA's own ops, or a fusion of them. Its time is a rougher estimate than a kernel's.",
  idle: "The core has no program to run.",
  unit: "How long the unit works during this block of code. When in the block is not modelled.",
  deadlock: "This wait never returns.",
};

function headlineOf(item) {
  const { row, index } = item;
  if (row.type === "counter") return `${row.label}: ${counterText(row, row.events.value[index])}`;
  const cycles = endOf(item) - beginOf(item);
  return row.type === "slices" ? `${nameOf(item)}: ${duration(cycles)}` : nameOf(item);
}

const timeInWords = (cycles) => `${duration(cycles)} (${counted(cycles, "cycle")})`;

function tieTo(item) {
  const text = `${nameOf(item)} at ${place(captionOf(item))}, on ${coreOf(item.row)}`;
  return element(
    "div",
    {},
    linkButton(text, () => timeline.jumpTo(item)),
  );
}

function tiesTo(items) {
  const more = items.length - MOST_TIES;
  return [more > 0 && `${withCommas(more)} earlier, and`, items.slice(-MOST_TIES).map(tieTo)];
}

// "[1, 0:8, 0:128]", from whether the slice is exact, and its begin and end in each dimension.
function sliceText([isExact, ...bounds]) {
  const ranges = [];
  for (let at = 0; at < bounds.length; at += 2) {
    const [begin, end] = bounds.slice(at, at + 2);
    ranges.push(end === begin + 1 ? begin : `${begin}:${end}`);
  }
  return `${isExact ? "" : "part of "}[${ranges.join(", ")}]`;
}

// Pairs of a heading and its content. Those without content are left out.
function factsOf(item) {
  const caption = captionOf(item);
  const figures = figuresOf(item);
  const cause = caption.category === "wait" && flows.causeOf(item);
  const sources = flows.sourcesOf(item).slice(0, cause ? -1 : undefined);
  const targets = flows.targetsOf(item);
  const hasEnd = item.row.type === "slices" && caption.category !== "deadlock";
  const device = (number) => number !== undefined && `device ${number}`;
  const detail = ([name, value]) => [name, [value, name === "ended by" && cause && tieTo(cause)]];
  return [
    ["line", caption.file && sourceLink(caption)],
    ["lasts", hasEnd && timeInWords(endOf(item) - beginOf(item))],
    ["moves", figures.bytes !== undefined && byteSize(figures.bytes)],
    ["queued earlier for", figures.queued > 0 && timeInWords(figures.queued)],
    ["data flows after", figures.latency > 0 && timeInWords(figures.latency)],
    ["last byte travels", figures.travel > 0 && timeInWords(figures.travel)],
    ...caption.details.map(detail),
    ["source slice", figures.sourceSlice.length > 0 && sliceText(figures.sourceSlice)],
    ["target slice", figures.targetSlice.length > 0 && sliceText(figures.targetSlice)],
    ["from", !cause && device(figures.fromDevice)],
    ["to", device(figures.toDevice)],
    [cause ? "also takes" : "takes", sources.length > 0 && tiesTo(sources)],
    ["taken by", targets.length > 0 && tiesTo(targets)],
  ];
}

// The span of the launch that an item lies in, if any.
function launchAround(item) {
  const row = rows.find((r) => r.isDevice && r.track.device === item.row.track.device);
  return nearestItem(row, beginOf(item));
}

// One line under the timeline, since the details may be out of sight.
function showHeadline(item) {
  const details = item && item.row.type !== "counter" ? captionOf(item).details : [];
  const cause = details.find(([name]) => name === "ended by");
  fill(byId("headline"), item && headlineOf(item), cause && `, ended by ${cause[1]}`).hidden =
    !item;
}

function showDetails(item) {
  showHeadline(item);
  if (!item) {
    const hint = "Click a wait, in orange, to see what ended it. Or click anything else.";
    fill(byId("details"), element("h2", {}, "Selection"), muted(hint));
    return;
  }
  const isCounter = item.row.type === "counter";
  const facts = [
    [
      "on",
      coreOf(item.row) + (item.row.track.name && !isCounter ? `, ${item.row.track.name}` : ""),
    ],
    ["at", `${duration(beginOf(item))} (cycle ${withCommas(beginOf(item))})`],
    ...(isCounter ? [] : factsOf(item)),
  ];
  const factRow = ([heading, content]) => content && headedRow(heading, cell(content));
  fill(
    byId("details"),
    element("h2", {}, isCounter ? headlineOf(item) : nameOf(item)),
    !isCounter && muted(EXPLANATIONS[captionOf(item).category]),
    element("table", {}, facts.map(factRow)),
  );
  if (isCounter) return;
  const launch = launchAround(item);
  showSource(captionOf(item), launch && kernelOfLaunch(captionOf(launch)));
}
