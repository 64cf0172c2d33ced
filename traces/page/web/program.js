// The whole program's time: its kernels, XLA's ops around them, and what runs side by side.

const OPS_SHOWN = 5;

function partsTable(program, saved) {
  const most = Math.max(1, program.cycles, program.kernel_cycles, program.xla_cycles);
  const row = (name, cycles, color) =>
    headedRow(name, numberCell(duration(cycles)), cell(bar([cycles / most, color])));
  return element(
    "table",
    {},
    row("kernels", program.kernel_cycles, "compute"),
    row("XLA's ops (a rougher estimate)", program.xla_cycles, "xla"),
    saved > 0 && row("saved by running side by side", saved, "copy"),
  );
}

function opsTable(program) {
  const row = (op) =>
    element(
      "tr",
      {},
      numberCell(duration(op.cycles)),
      cell(sourceLink(op.site, `${op.name} at ${place(op.site)}`)),
      cell(`${op.count > 1 ? `${withCommas(op.count)} times, ` : ""}bound by ${op.bound}`),
    );
  if (program.ops.length === 0) return muted("None.");
  return element("table", {}, program.ops.slice(0, OPS_SHOWN).map(row));
}

function showProgram() {
  const { program } = data;
  if (program.runs === 0) return;
  const saved = program.kernel_cycles + program.xla_cycles - program.cycles;
  const what = program.runs === 1 ? "The whole program" : `${withCommas(program.runs)} runs of programs with kernels`;
  const part = (heading, content) => element("div", {}, element("h3", {}, heading), content);
  const hasParts = program.xla_cycles > 0 || saved > 0;
  fill(
    byId("program"),
    element("h2", {}, `${what}: ${timeInWords(program.cycles)}`),
    hasParts &&
      element(
        "div",
        { className: "columns" },
        part("Its parts", partsTable(program, saved)),
        part("XLA's longest ops", opsTable(program)),
      ),
    muted("What runs outside a jitted function with a kernel is not counted, except by estimate()."),
    program.notes.map((note) => notice(`Note: ${note}.`)),
  ).hidden = false;
}
