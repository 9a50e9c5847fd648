// The page's address holds the filters, the open cases and a section, as in #run=gpt&sort=worst&case=a&case=b.
// Each step of the history also holds how many rows and charts were shown, so that reload and Back find the same page.

/** A plus sign is itself, as in any percent-encoded text. */
const parsedAddress = (hash) => new URLSearchParams(hash.slice(1).replaceAll("+", "%2B"));

function addressNow() {
  const parameters = new URLSearchParams([...valuesOf(controls), ...valuesOf(chartControls)]);
  for (const item of openCases) parameters.append("case", item.id);
  return parameters;
}

const extentNow = () => ({ rows: list.children.length, charts: gallery.children.length });
const pageHeight = () => document.documentElement.scrollHeight;

/** What a reader unfolds inside a case is not kept, so the browser's memory of a position would be of a longer page. */
function chooseWhoScrolls() {
  history.scrollRestoration = openCases.size > 0 ? "manual" : "auto";
}

/** Note where the reader is, for when they come Back. */
function notePosition() {
  history.replaceState({ ...history.state, position: scrollY, height: pageHeight() }, "");
}

/** `isNewStep` gives Back somewhere to return to. */
function writeAddress(parameters, isNewStep) {
  const address = new URL(location.href);
  address.hash = parameters.toString().replaceAll("+", "%20");
  if (isNewStep && address.hash !== location.hash) history.pushState(extentNow(), "", address);
  else history.replaceState(extentNow(), "", address);
  chooseWhoScrolls();
}

function tell(problems) {
  byId("notice").textContent = problems.join(" ");
  byId("notice").hidden = problems.length === 0;
}

/** Returns what the address asks for that this page cannot apply. */
function setControls(parameters) {
  const problems = [];
  for (const [name, control] of Object.entries({ ...controls, ...chartControls })) { // each after those that it depends on
    const wanted = parameters.get(name) ?? "";
    control.value = wanted;
    if (control.selectedIndex === -1) control.value = "";
    reconcile();
    if (control.value !== wanted) problems.push(`The address asks for ${name}=${wanted}, which this page cannot apply.`);
  }
  return problems;
}

let typingIn; // a search box. All the letters of one search are one step for Back

function followAddress() {
  const parameters = parsedAddress(location.hash);
  const { rows = 0, charts = 0, position, height } = history.state ?? {};
  typingIn = undefined;
  const problems = setControls(parameters);
  refreshGallery();
  extendGallery(charts);
  refresh();
  extend(rows);
  const items = [];
  for (const id of parameters.getAll("case")) {
    const item = caseNamed(id);
    if (item) items.push(item);
    else problems.push(`No case has the id “${id}”.`);
  }
  setOpenCases(items);
  tell(problems);
  history.replaceState(extentNow(), ""); // a noted position is good for one return
  chooseWhoScrolls();

  const section = parameters.has("section") && byId(parameters.get("section"));
  if (height === pageHeight()) scrollTo(0, position);
  else if (section && problems.length === 0) moveTo(section);
  else if (items.length > 0) moveTo(rowOfItem.get(items.at(-1)).firstChild);
  else if (problems.length > 0) moveTo(byId("cases"));
}

function applyControls(control) {
  reconcile();
  refreshGallery();
  refresh();
  tell([]);
  const isNewStep = control !== typingIn;
  typingIn = control.type === "search" ? control : undefined;
  writeAddress(addressNow(), isNewStep);
}

/** A link to a section or a case keeps the filters, and the cases that are open. */
function followLink(event) {
  const clicked = event.target.closest("a[href^='#']");
  const isPlainClick = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  if (!clicked || !isPlainClick) return;
  event.preventDefault();
  const within = targetOfLink.get(clicked);
  if (within) {
    within.closest("details").open = true;
    notePosition();
    history.pushState(extentNow(), "");
    moveTo(within);
    return;
  }
  notePosition();
  const target = clicked.getAttribute("href");
  const id = parsedAddress(target).get("case");
  const parameters = addressNow();
  if (id === null) {
    parameters.set("section", target.slice(1));
  } else {
    parameters.delete("case", id); // the last one is where the page goes
    parameters.append("case", id);
  }
  writeAddress(parameters, true);
  followAddress();
}

function noteToggle({ target }) {
  const item = itemOfRow.get(target);
  if (!item || target.open === openCases.has(item)) return;
  if (target.open) {
    fill(target);
    openCases.add(item);
  } else {
    openCases.delete(item);
  }
  writeAddress(addressNow(), false);
}

followAddress();
if (document.activeElement === document.body) { // the address names no place, so go to what it filters
  if (shown.filters) byId("cases").scrollIntoView();
  else if (inGallery.filters) byId("forecasts").scrollIntoView();
}

for (const each of [form, chartForm]) {
  each.addEventListener("input", (event) => applyControls(event.target));
  each.addEventListener("submit", (event) => event.preventDefault());
}
byId("clear").addEventListener("click", (event) => {
  form.reset();
  applyControls(event.target);
});
more.addEventListener("click", () => {
  extend(list.children.length + rowsAtOnce).firstChild.focus();
  history.replaceState(extentNow(), "");
});
moreCharts.addEventListener("click", () => {
  extendGallery(gallery.children.length + CHARTS_AT_ONCE).querySelector("a").focus();
  history.replaceState(extentNow(), "");
});
byId("cases").addEventListener("toggle", noteToggle, { capture: true }); // it does not bubble
document.addEventListener("click", followLink);
addEventListener("popstate", followAddress);
