// Puts the page together.

// The colour, the category that calls for the entry, and its words.
const LEGEND = [
  ["compute", "compute", "computing"],
  ["xla", "xla", "XLA's op (rough)"],
  ["wait", "wait", "waiting"],
  ["deadlock", "deadlock", "waiting for ever"],
  ["overhead", "overhead", "fixed overhead"],
  ["idle", "idle", "idle"],
  ["unit", "unit", "unit at work"],
  ["latency", "copy", "copy: queued or on its way"],
  ["copy", "copy", "copy: data flows"],
  ["link", "link", "link in use"],
];

function showLegend() {
  const swatch = (color) =>
    element("span", { className: "swatch", style: `background: var(--${color})` });
  const entry = (category, ...content) =>
    categoriesInUse.has(category) && element("li", {}, content);
  fill(
    byId("legend"),
    LEGEND.map(([color, category, words]) => entry(category, swatch(color), words)),
    entry("signal", "▲ signal"),
    entry("wait", "↗ ends a wait"),
    entry("finding", element("span", { style: "color: var(--finding)" }, "▼ "), "finding"),
  );
}

function showNotices() {
  const { left_out: leftOut, limits } = data;
  const notices = [
    limits.length > 0 && `The timeline keeps only ${limits.join("; ")}.`,
    leftOut &&
      `A page holds ${withCommas(leftOut.most)} events, so the timeline stops at ` +
        `${duration(leftOut.from)} and leaves out ${counted(leftOut.events, "later event")}. ` +
        "Choose a part with --trace-window, --trace-kernel or --trace-devices; --trace has no limit.",
    rows.length === 0 &&
      (data.launches > 0 ? "No event is within these limits." : "No kernel ran."),
  ];
  fill(
    byId("notices"),
    notices.map((text) => text && notice(text)),
  );
}

function showRun() {
  const findings =
    data.findings.length > 0 ? counted(data.findings.length, "finding") : "no findings";
  const launches = counted(data.launches, "launch", "launches");
  fill(
    byId("run"),
    `${launches} on ${counted(data.devices, "device")} of ${data.chip}, ${findings}. Times are simulated.`,
  );
  if (data.kernels.length > 0) document.title = `${data.kernels[0].name} - pallas-sim`;
}

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  readColors();
  timeline.redraw();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme(prefersDark.matches);
byId("theme").onclick = () => setTheme(document.documentElement.dataset.theme !== "dark");
setTheme(prefersDark.matches);

showRun();
showFindings();
showProgram();
showSummary();
showNotices();
showLegend();
showDetails(null);
showLinks();
byId("folding").hidden = !hasFolds;
timeline.setLevel(levelToFit(560));
timeline.showAll();
listenToInput();
listenToSearch();
