// The questions that have a chart, with controls of their own.

const CHARTS_AT_ONCE = 6;
const [chartForm, gallery, moreCharts] = ["chart-controls", "gallery", "more-charts"].map(byId);
const chartControls = controlsOf(chartForm);

const hasCountedOutcome = (item) => item.state === "revealed";

// Each question is drawn by its last case that has an outcome, or else by its last.
const charted = cases.map(drawnWith)
  .filter((items, at) => items[0] === cases[at])
  .map((items) => items.findLast(hasCountedOutcome) ?? items.at(-1))
  .sort((a, b) => hasCountedOutcome(b) - hasCountedOutcome(a));

let inGallery = { filters: undefined, matches: [] };

/** Draw charts until there are that many. Returns the first new one. */
function extendGallery(size) {
  const { matches } = inGallery;
  const next = matches.slice(gallery.children.length, size);
  const charts = next.map((item) => questionChart(item, [], link(addressOfCase(item), item.question)));
  gallery.append(...charts);
  byId("drawn").textContent = `Showing ${grouped(gallery.children.length)} of ${counted(matches.length, "question")}`;
  moreCharts.hidden = gallery.children.length >= matches.length;
  return charts[0];
}

function refreshGallery() {
  const filters = valuesOf(chartControls).toString();
  if (filters === inGallery.filters) return;
  const show = chartControls["chart-show"].value;
  const kept = charted.filter((item) => !show || hasCountedOutcome(item) === (show === "resolved"));
  const found = new Set(withWords(kept.flatMap(drawnWith), wordsOf(chartControls["chart-q"].value), []));
  inGallery = { filters, matches: kept.filter((item) => drawnWith(item).some((each) => found.has(each))) };
  gallery.replaceChildren();
  extendGallery(CHARTS_AT_ONCE);
}

byId("forecasts").hidden = charted.length === 0;
document.querySelector("nav a[href='#forecasts']").hidden = charted.length === 0;
