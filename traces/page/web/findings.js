// The findings, each with its sites and its moment.

const MOST_FINDINGS = 100;
const EVENTS_AROUND = 8;

const slackInWords = (slack) =>
  slack > 0
    ? `The timeline has the two ${duration(slack)} apart. Nothing orders them, so on a chip they can overlap.`
    : "The two overlap in the timeline, and nothing orders them.";

// The marker of a finding, or null if the timeline has left it out.
function markerOf(finding) {
  const name = `${finding.severity}[${finding.kind}]`;
  const candidates = rows.filter((row) => row.track.kind === "findings");
  const line = finding.sites[0]?.line ?? 0;
  const isLike = (caption) => caption.name.startsWith(name) && caption.line === line;
  for (const [row, indices] of matchingEvents(isLike, candidates)) {
    const index = indices.find((i) => row.events.begin[i] === finding.cycle);
    if (index !== undefined) return { row, index };
  }
  return null;
}

// The last time that the site's core ran its line, up to the finding. A line that no event is
// named after has none.
function momentOf(site, finding) {
  const isOfCore = (row) => coreOf(row) === site.core && row.track.kind !== "unit";
  const isAtLine = ({ category, file, line }) =>
    file === site.file && line === site.line && !SPANS.has(category) && category !== "arrival";
  let latest = null;
  for (const [row, indices] of matchingEvents(isAtLine, rows.filter(isOfCore))) {
    const after = firstWhere(indices.length, (i) => row.events.begin[indices[i]] > finding.cycle);
    const item = after > 0 && { row, index: indices[after - 1] };
    // A copy says more than the wait for it at the same line.
    const wins = !latest || (row.track.kind === "copies" && latest.row.track.kind !== "copies");
    const isAlike = latest?.row.track.kind === row.track.kind;
    if (item && (wins || (isAlike && beginOf(item) > beginOf(latest)))) latest = item;
  }
  return latest;
}

// Zooms in to what the finding's cores do just before and after it.
function jumpToFinding(finding, item) {
  const cores = new Set(finding.sites.map((site) => site.core));
  let [from, to] = [Math.min(beginOf(item), finding.cycle), finding.cycle];
  for (const { events } of rows.filter((row) => row.overlay && cores.has(coreOf(row)))) {
    const next = events.firstBeginningAfter(finding.cycle);
    for (let i = Math.max(0, next - EVENTS_AROUND); i < next + EVENTS_AROUND; i++) {
      if (i >= events.count || ["idle", "overhead"].includes(events.captionOf(i).category))
        continue;
      [from, to] = [Math.min(from, events.begin[i]), Math.max(to, events.end[i])];
    }
  }
  timeline.fit(from, finding.blocked ? to + (to - from) / 4 : to);
  timeline.jumpTo(item);
}

function siteRow(site, finding, marker) {
  const text = sourceLines.get(site.file)?.get(site.line)?.trim();
  const jump = () => jumpToFinding(finding, momentOf(site, finding) ?? marker);
  return element(
    "tr",
    {},
    element("td", { className: "number" }, sourceLink(site)),
    cell(element("code", {}, text), element("div", {}, site.label)),
    cell(marker ? linkButton(`on ${site.core}`, jump) : `on ${site.core}`),
  );
}

function findingCard(finding) {
  const marker = markerOf(finding);
  const times = finding.count > 1 ? `Seen ${withCommas(finding.count)} times, first` : "Seen";
  const moment = `${times} at ${duration(finding.cycle)} (cycle ${withCommas(finding.cycle)})`;
  const help = finding.text.match(/^\s*= help: ([^]*?)(?=^\s*= |$(?![^]))/m)?.[1];
  return element(
    "article",
    { className: `finding ${finding.severity}` },
    element("h2", {}, `${finding.severity}[${finding.kind}]: ${finding.message}`),
    element(
      "table",
      {},
      finding.sites.map((site) => siteRow(site, finding, marker)),
    ),
    help && element("p", {}, `Help: ${help}`),
    element(
      "p",
      {},
      `${moment}. `,
      marker
        ? linkButton("Show it in the timeline", () => jumpToFinding(finding, marker))
        : "The timeline leaves it out.",
    ),
    finding.kind === "race" && muted(slackInWords(finding.slack_cycles)),
    finding.witness && witnessView(finding.witness),
    finding.blocked && deadlockView(finding.blocked),
    element(
      "details",
      {},
      element("summary", {}, "The whole finding"),
      element("pre", {}, finding.text),
    ),
  );
}

function showFindings() {
  const leftOut = data.findings.length - MOST_FINDINGS;
  fill(
    byId("findings"),
    data.findings.slice(0, MOST_FINDINGS).map(findingCard),
    leftOut > 0 && notice(`${counted(leftOut, "later finding")} left out; --report has them all.`),
  ).hidden = data.findings.length === 0;
}
