// A kernel's source, with the cycles and the register ops of each line and marks for what never ran.

const LINES_OF_CONTEXT = 4;
const COLUMNS = ["busy", "waiting", "registers", "relayouts", "spills", "of the launch"];

const sourceLines = new Map(data.sources.map(({ path, lines }) => [path, new Map(lines)]));
let kernelInSource = null;

// A link that shows a line. `site` is anything with a file and a line.
function sourceLink(site, text = place(site), kernel = null) {
  return linkButton(text, () => {
    showSource(site, kernel);
    byId("source").scrollIntoView({ block: "nearest" });
  });
}

// The numbers of the lines to show of one file: the sites, and the known lines around them.
function linesAround(sites, texts) {
  const numbers = new Set();
  for (const { line } of sites) {
    for (let near = line - LINES_OF_CONTEXT; near <= line + LINES_OF_CONTEXT; near++) {
      if (near === line || texts.has(near)) numbers.add(near);
    }
  }
  return [...numbers].sort((a, b) => a - b);
}

// What never happened on a line, in words. A line that never ran took no branch either.
function wordsForGaps(gaps) {
  const unrun = gaps.filter((gap) => !gap.is_branch);
  const told = gaps.filter((gap) => !gap.is_branch || unrun.every(({ core }) => core !== gap.core));
  const words = told.map(({ words, core }) =>
    core === "tensor core" ? words : `${words} on a ${core}`,
  );
  return [...new Set(words)].join(", ");
}

function fileRows(file, sites, marked) {
  const texts = sourceLines.get(file) ?? new Map();
  const costs = new Map(sites.filter((site) => "busy" in site).map((site) => [site.line, site]));
  const share = (cycles) => cycles / Math.max(1, kernelInSource?.cycles ?? 1);
  const numbers = linesAround(sites, texts);
  const lineRow = (line, i) => {
    const { busy = 0, stalled = 0, register_ops, relayouts, spills } = costs.get(line) ?? {};
    const gaps = data.never_ran.filter((gap) => gap.file === file && gap.line === line);
    const row = element(
      "tr",
      { className: gaps.some((gap) => !gap.is_branch) ? "never-ran" : "" },
      [busy, stalled, register_ops, relayouts, spills].map((count) =>
        numberCell(count > 0 && withCommas(count)),
      ),
      cell([
        busy + stalled > 0 && bar([share(busy), "compute"], [share(stalled), "wait"]),
        gaps.length > 0 && element("div", { className: "gap" }, wordsForGaps(gaps)),
      ]),
      element("td", { className: "number muted" }, String(line)),
      cell(texts.get(line) ?? "(the source is not available)"),
    );
    row.cost = busy + stalled;
    if (marked?.file === file && marked.line === line) row.ariaCurrent = "true";
    const follows = i === 0 || numbers[i - 1] === line - 1;
    return [
      !follows &&
        element(
          "tr",
          {},
          COLUMNS.map(() => cell()),
          numberCell("⋮"),
        ),
      row,
    ];
  };
  return [
    headings(...COLUMNS, "", file.split("/").pop() || "an unknown file"),
    numbers.map(lineRow),
  ];
}

// Marks a line, if one is given. Without a kernel, the last one stays.
function showSource(marked, kernel) {
  kernelInSource = kernel ?? kernelInSource;
  const sites = [
    ...(kernelInSource?.lines ?? []),
    ...(marked?.file ? [marked] : []),
    ...data.never_ran,
  ];
  const files = [...new Set(sites.map((site) => site.file))];
  const ofFile = (file) =>
    fileRows(
      file,
      sites.filter((site) => site.file === file),
      marked,
    );
  const pane = element(
    "div",
    { className: "scrolls", tabIndex: 0 },
    element("table", {}, files.map(ofFile)),
  );
  const note = kernelInSource && [
    "The line that launches it has the fixed overhead and the pipeline's waits. ",
    "Registers counts a line's ops on one register each, relayouts those that only move data, ",
    "and spills the registers of its results that go through VMEM. ",
    kernelInSource.launches > 1 && "In its longest launch. ",
    kernelInSource.devices > 1 && `On device ${kernelInSource.slowest_device}, the slowest. `,
    kernelInSource.cores.length > 1 && "Each figure is that of the core with the most. ",
    data.never_ran.length > 0 && "The marks for what never ran cover all kernels of this process.",
  ];
  fill(
    byId("source"),
    element("h2", {}, kernelInSource ? `Cycles by line: ${kernelInSource.name}` : "Source"),
    muted(note),
    pane,
  );
  const [costliest] = [...pane.querySelectorAll("tr")].sort(
    (a, b) => (b.cost ?? 0) - (a.cost ?? 0),
  );
  const current = pane.querySelector("[aria-current]") ?? costliest;
  if (current) pane.scrollTop = current.offsetTop - pane.clientHeight / 2;
}
