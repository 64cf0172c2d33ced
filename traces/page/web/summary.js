// The answer in words: each kernel's time, what bounds it, and where its cycles go.

const ENTRIES_SHOWN = 3;
const WORTH_TELLING = 0.01;

function kernelOfLaunch({ name, file, line }) {
  const isIt = (kernel) =>
    kernel.name === name && kernel.site.file === file && kernel.site.line === line;
  return data.kernels.find(isIt);
}

const verdictOf = (kernel) => (kernel.halted ? "halted" : `bound by ${kernel.bound_words}`);

function useTable(kernel) {
  const use = kernel.utilization;
  const row = (name, fraction, color) =>
    headedRow(name, numberCell(percent(fraction)), cell(bar([fraction, color])));
  return element(
    "table",
    {},
    row("MXU", use.mxu, "compute"),
    row("vector units", use.vector, "compute"),
    use.sparse_core_vector > 0 && row("SparseCore vector units", use.sparse_core_vector, "compute"),
    row("HBM", use.hbm, "copy"),
    use.links > 0 && row("busiest link", use.links, "link"),
    headedRow("peak VMEM", element("td", { colSpan: 2 }, byteSize(kernel.peak_vmem_bytes))),
  );
}

function shareTable(kernel, entries) {
  const shown = entries.filter((entry) => entry.cycles >= WORTH_TELLING * kernel.cycles);
  const row = (entry) =>
    element(
      "tr",
      {},
      numberCell(percent(entry.cycles / Math.max(1, kernel.cycles))),
      // A stall's text begins with its share.
      cell(sourceLink(entry, entry.text.replace(/^<?\d+% /, ""), kernel)),
    );
  if (shown.length === 0) return muted("None to speak of.");
  return element("table", {}, shown.slice(0, ENTRIES_SHOWN).map(row));
}

const titled = (heading, ...content) => element("div", {}, element("h3", {}, heading), content);

function adviceList(kernel) {
  const item = (text, i) =>
    element("li", {}, i < kernel.advice.length ? sourceLink(kernel.advice[i], text, kernel) : text);
  return titled(
    "To go faster",
    element("ul", {}, kernel.advice_lines.map(item)),
    muted(`Experiments: ${kernel.experiments}.`),
  );
}

function kernelCard(kernel) {
  const devices = kernel.devices > 1 ? ` on ${kernel.devices} devices` : "";
  const hasCopies = kernel.critical_path.some(({ activity }) => activity.endsWith("copy"));
  const note = hasCopies && muted("A copy counts from its start, not only while a core waits.");
  return [
    element(
      "h2",
      {},
      `${kernel.name}: ${timeInWords(kernel.cycles)}${devices}, ${verdictOf(kernel)}`,
    ),
    kernel.launches > 1 && muted(`The longest of ${withCommas(kernel.launches)} launches.`),
    !kernel.halted && adviceList(kernel),
    element(
      "div",
      { className: "columns" },
      titled("Use of the peak rate", useTable(kernel)),
      titled("Critical path: what decides the time", shareTable(kernel, kernel.critical_path), note),
      titled("Longest stalls", shareTable(kernel, kernel.stalls)),
    ),
  ];
}

function kernelTable(choose) {
  const row = (kernel) => {
    const made = element(
      "tr",
      {},
      cell(linkButton(kernel.name, () => choose(kernel, made))),
      cell(place(kernel.site)),
      numberCell(withCommas(kernel.launches)),
      numberCell(duration(kernel.total_cycles)),
      cell(verdictOf(kernel)),
    );
    return made;
  };
  const leftOut = data.kernel_count - data.kernels.length;
  return element(
    "div",
    { className: "scrolls" },
    element(
      "table",
      {},
      headings("kernel", "line", "launches", "in all", ""),
      data.kernels.map(row),
    ),
    leftOut > 0 && notice(`${counted(leftOut, "shorter kernel")} left out; --report has them all.`),
  );
}

function showSummary() {
  const section = byId("summary");
  const [longest] = data.kernels;
  showSource(null, longest);
  if (!longest) return;
  const card = element("div", {}, kernelCard(longest));
  const choose = (kernel, row) => {
    section.querySelector("[aria-current]")?.removeAttribute("aria-current");
    row.ariaCurrent = "true";
    fill(card, kernelCard(kernel));
    showSource(null, kernel);
    timeline.fit(kernel.begin, kernel.begin + kernel.cycles);
  };
  fill(section, data.kernels.length > 1 && kernelTable(choose), card).hidden = false;
}
