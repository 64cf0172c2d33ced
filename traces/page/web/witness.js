// The schedule that makes a race happen.

// It has this page's own styles and scripts, and the data of the witness's run.
function witnessFrame(witness) {
  const page = blankPage.cloneNode(true);
  page.querySelector("#data").textContent = witness.page;
  page.dataset.inset = "";
  return element("iframe", {
    className: "witness",
    title: "The timeline of the witness",
    srcdoc: `<!doctype html>${page.outerHTML}`,
  });
}

function witnessView(witness) {
  if (witness.outcome === "not-found") return muted(`No witness: ${witness.effect}.`);
  const schedule = element("details", {}, element("summary", {}, "Show that schedule"));
  schedule.addEventListener("toggle", () => schedule.append(witnessFrame(witness)), { once: true });
  return [
    element("p", {}, element("strong", {}, "Witness: "), `${witness.slow}; ${witness.effect}.`),
    witness.page && schedule,
  ];
}
