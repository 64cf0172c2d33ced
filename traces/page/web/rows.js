// Turns tracks into the timeline's rows. The events of a row never overlap. An *item* is one
// event, as { row, index }.
//
// A row has a `type`: "slices", "instants" or "counter". It is shown from its `level` of detail on.
// A row of instants with a `host` is drawn over that row.

const SPANS = new Set(["kernel", "step", "scope"]);
const INSTANTS = new Set(["signal", "arrival", "finding"]);
const LAUNCHER = "tensor core 0";

// The indices of a core's spans by depth, of what it does, and of its instants.
function splitProgram(events) {
  const parts = { spans: [], activity: [], instants: [] };
  const lists = data.captions.map(({ category }) =>
    SPANS.has(category) ? null : INSTANTS.has(category) ? parts.instants : parts.activity,
  );
  const openUntil = [];
  for (let i = 0; i < events.count; i++) {
    const list = lists[events.caption[i]];
    if (list) {
      list.push(i);
      continue;
    }
    if (events.captionOf(i).category === "kernel") openUntil.length = 0;
    while (openUntil.length > 1 && openUntil.at(-1) <= events.begin[i]) openUntil.pop();
    (parts.spans[openUntil.length] ??= []).push(i);
    openUntil.push(events.end[i]);
  }
  return parts;
}

// Every core has the kernel as its outermost span. The launcher's goes to the device's own row.
function programRows(track, deviceRow) {
  const events = Events.ofMarks(track);
  const { spans, activity, instants } = splitProgram(events);
  if (track.core === LAUNCHER) deviceRow.events = events.pick(spans[0] ?? []);
  const label = track.core || track.name;
  const host = { type: "slices", level: 0, label, events: events.pick(activity) };
  host.overlay = { type: "instants", level: 0, host, events: events.pick(instants) };
  // What runs beside the TensorCore has a row of its own for its launches.
  if (!track.core) {
    const launches = { ...host, overlay: null, events: events.pick(spans[0] ?? []) };
    return [launches, Object.assign(host, { label: "their start and end", indent: true }), host.overlay];
  }
  const spanRows = spans.slice(1).map((indices) => {
    const picked = events.pick(indices);
    const label = picked.captionOf(0).category === "step" ? "grid steps" : "named scopes";
    return { type: "slices", level: 2, label, indent: true, events: picked };
  });
  return [host, host.overlay, ...spanRows];
}

function plainRow(track) {
  const row = { label: track.name, indent: Boolean(track.core) };
  if (track.kind === "counter") {
    return { ...row, type: "counter", level: 3, events: Events.ofSamples(track) };
  }
  const events = Events.ofMarks(track);
  if (track.kind === "arrivals") return { ...row, type: "instants", level: 3, events };
  if (track.kind === "xla") return { ...row, type: "slices", level: 0, events };
  const level = track.kind === "copies" || track.name === "MXU" ? 1 : 2;
  return { ...row, type: "slices", level, events };
}

function makeRows() {
  const made = [];
  let deviceRow = null;
  let lastCore = null;
  for (const track of data.tracks) {
    if (deviceRow?.track.device !== track.device) {
      const place = data.mesh_places[track.device];
      deviceRow = {
        type: "slices",
        level: 0,
        label: `device ${track.device}${place && ` (${place})`}`,
        isDevice: true,
        track: { device: track.device, core: "" },
        events: new Events(null, 0),
      };
      made.push(deviceRow);
      lastCore = null;
    }
    let added;
    if (track.kind === "findings") {
      added = [{ type: "instants", level: 0, host: deviceRow, events: Events.ofMarks(track) }];
      deviceRow.overlay = added[0];
    } else if (track.kind === "program") {
      added = programRows(track, deviceRow);
      lastCore = track.core;
    } else {
      added = [plainRow(track)];
      // Each copy takes the first row that is free, so these rows are not engines.
      if (track.kind === "copies") {
        added[0].label = made.at(-1).track.kind === "copies" ? "" : `${track.name} in flight`;
      }
      // Such as the memory of a core that runs nothing.
      if (track.core && track.core !== lastCore) added[0].label = `${track.core}: ${track.name}`;
    }
    for (const row of added) made.push(Object.assign(row, { track }));
  }
  made.forEach((row, number) => (row.number = number));
  return made;
}

const rows = makeRows();

const beginOf = ({ row, index }) => row.events.begin[index];
const endOf = ({ row, index }) => row.events.end[index];
const captionOf = ({ row, index }) => row.events.captionOf(index);
const figuresOf = ({ row, index }) => row.events.figuresOf(index);
const nameOf = ({ row, index }) => row.events.nameOf(index);
const coreOf = ({ track }) => `device ${track.device}${track.core ? `, ${track.core}` : ""}`;

// The item of a row that is nearest to a time, or null if the row is empty.
function nearestItem(row, time) {
  const { events } = row;
  if (events.count === 0) return null;
  const next = events.firstBeginningAfter(time);
  const takesNext =
    next === 0 || (next < events.count && events.begin[next] - time < time - events.end[next - 1]);
  return { row, index: takesNext ? next : next - 1 };
}
