// Numbers and places in words, and elements that hold text. Nothing in the page is parsed as HTML.

const data = JSON.parse(document.getElementById("data").textContent);
// The page as it is before any script has filled it, from which a witness gets one of its own.
const blankPage = data.findings.some((finding) => finding.witness?.page)
  ? document.documentElement.cloneNode(true)
  : null;

const withCommas = (number, digits = 0) =>
  number.toLocaleString("en-US", { maximumFractionDigits: digits });

const counted = (count, one, many = `${one}s`) =>
  `${withCommas(count)} ${count === 1 ? one : many}`;

const percent = (fraction) =>
  fraction > 0 && fraction < 0.005 ? "<1%" : `${Math.round(100 * fraction)}%`;

const place = ({ file, line }) => (file ? `${file.split("/").pop()}:${line}` : "an unknown line");

function timeUnit(seconds) {
  if (seconds < 1e-6) return [1e-9, "ns"];
  if (seconds < 1e-3) return [1e-6, "µs"];
  return seconds < 1 ? [1e-3, "ms"] : [1, "s"];
}

function duration(cycles) {
  const seconds = cycles / data.clock_hz;
  const [unit, name] = timeUnit(seconds);
  return `${Number((seconds / unit).toPrecision(3))} ${name}`;
}

function byteSize(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(4, Math.max(0, Math.floor(Math.log2(Math.abs(bytes) || 1) / 10)));
  return `${Number((bytes / 1024 ** power).toPrecision(3))} ${units[power]}`;
}

const byId = (id) => document.getElementById(id);

// Children may be nested arrays. Those that are false or null are left out.
function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child) parent.append(child);
  }
  return parent;
}

function element(tag, properties, ...children) {
  return fill(Object.assign(document.createElement(tag), properties), children);
}

function svgElement(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return fill(made, children);
}

const linkButton = (text, onclick) =>
  element("button", { type: "button", className: "link", onclick }, text);

const muted = (...children) => element("p", { className: "muted" }, children);
const notice = (text) => element("p", { className: "notice" }, text);
const cell = (...children) => element("td", {}, children);
const numberCell = (text) => element("td", { className: "number" }, text);
const headedRow = (heading, ...cells) =>
  element("tr", {}, element("th", { scope: "row" }, heading), cells);
const headings = (...texts) =>
  element(
    "tr",
    {},
    texts.map((text) => element("th", {}, text)),
  );

// Each part is [fraction, the name of its colour].
function bar(...parts) {
  const piece = ([fraction, color]) =>
    element("span", { style: `width: ${100 * fraction}%; background: var(--${color})` });
  return element("span", { className: "bar" }, parts.map(piece));
}
