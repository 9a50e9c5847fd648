// The list of cases. What the controls say is what is applied, and the address says the same.

const [form, list, more, linkedCase, notice] = ["controls", "list", "more", "linked", "notice"].map(byId);
const controls = Object.fromEntries([...form.querySelectorAll("[name]")].map((control) => [control.name, control]));

const SHOWS = {
  failed: (item, chosen) => answersThatCanFail(item, chosen).some((answer) => answer.cause),
  imputed: (item, chosen) => answersThatCanFail(item, chosen).some((answer) => answer.imputed),
  voided: (item) => item.state === "voided",
  corrected: isCorrected,
  unresolved: (item) => item.state !== "voided" && item.outcome === undefined,
};

function scoreFor(item, chosen) {
  return chosen.length === 0 ? meanScore(item) : answerOf(item, chosen[0])?.score;
}

/** The first run's score less the second's. */
function gapOn(item, chosen) {
  const [a, b] = chosen.map((run) => answerOf(item, run)?.score);
  return a === undefined || b === undefined ? undefined : a - b;
}

function distanceOn(item, chosen) {
  const [a, b] = chosen.map((run) => answerOf(item, run)?.forecast);
  return a === undefined || b === undefined ? undefined : FORMS[item.form].apart(item, a, b);
}

// The largest comes first. A case with no number for it comes last.
const ORDERS = {
  worst: scoreFor,
  best: (item, chosen) => -scoreFor(item, chosen),
  gap: (item, chosen) => Math.abs(gapOn(item, chosen)),
  apart: distanceOn,
};
const OF_TWO_RUNS = ["gap", "apart"];

let shown = { filters: undefined, matches: [], chosen: [], words: [] };
const itemOfRow = new WeakMap();

// Rows

function endOf(item) {
  const inShort = (value) => {
    const words = outcomeInWords(item, value);
    return words.length > 40 ? `${words.slice(0, 40)}…` : words;
  };
  const parts = [];
  if (item.outcome !== undefined) parts.push(element("span", "", "outcome ", element("strong", "", inShort(item.outcome))));
  else if (!item.void) parts.push(element("span", "", item.state));
  if (isCorrected(item)) parts.push(badge("corrected"), element("small", "", `was ${inShort(item.outcomes[0].value)}`));
  if (item.void) parts.push(badge("voided"));
  return element("span", "end", ...joined(parts, " "));
}

function forecastsInRow(item, chosen) {
  const lines = chosen.map((run) => {
    const answer = answerOf(item, run);
    if (!answer) return element("span", "forecast quiet", ...runName(run, []), " did not take this on");
    const parts = [forecastOf(item, answer, FORMS[item.form].short), scoreOf(answer)];
    return element("span", "forecast", ...runName(run, marksOf(item, run)), " ", ...joined(parts, " · "));
  });
  const gap = gapOn(item, chosen);
  if (gap !== undefined) {
    const better = gap === 0 ? "" : `, in favour of ${runs[gap < 0 ? chosen[0] : chosen[1]]}`;
    lines.push(element("small", "gap", `gap ${scoreFigure(Math.abs(gap))}${better}`));
  }
  const distance = controls.sort.value === "apart" ? distanceOn(item, chosen) : undefined;
  if (distance !== undefined) lines.push(element("small", "apart", `${scoreFigure(distance)} apart, on a scale from 0 to 1`));
  return lines;
}

/** With no run chosen. */
function ofAllRuns(item) {
  const usual = usualAnswers(item);
  const scored = usual.filter((answer) => answer.score !== undefined);
  const unmarked = splits[item.split].role === "held-out" ? "finished blind run" : "finished run";
  const noun = usual.length < item.answers.length ? unmarked : "run";
  const failed = answersThatCanFail(item, []).filter((answer) => answer.cause);
  const mean = scored.length > 0 && withUnclipped(meanScore(item), meanScore(item, "unclipped"));
  return [
    scored.length > 0 && `mean score ${mean} over ${counted(scored.length, noun)}`,
    failed.length > 0 && `${failed.length === 1 ? runs[failed[0].run] : counted(failed.length, "run")} failed`,
  ];
}

function row(item) {
  const { chosen, words } = shown;
  const about = [splits[item.split].name, `cutoff ${item.cutoff}`, ...(chosen.length === 0 ? ofAllRuns(item) : [])];
  const made = element("details", "case", element(
    "summary", "",
    element("span", "question-text", ...marked(item.question, words)),
    endOf(item),
    element("small", "", element("bdi", "id", ...marked(item.label, words)), ` · ${about.filter(Boolean).join(" · ")}`),
    ...forecastsInRow(item, chosen),
    ...whyItMatched(item, words, chosen),
  ));
  itemOfRow.set(made, item);
  made.addEventListener("toggle", () => {
    if (made.open) fill(made);
    noteOpenCase(made);
  });
  return made;
}

function fill(made) {
  if (made.children.length === 1) made.append(caseDetails(itemOfRow.get(made), shown.chosen));
}

/** Returns the first new row. */
function extend() {
  const rows = shown.matches.slice(list.children.length, list.children.length + rowsAtOnce).map(row);
  list.append(...rows);
  byId("count").textContent = `Showing ${list.children.length.toLocaleString("en")} of ${shown.matches.length.toLocaleString("en")}`;
  byId("no-match").hidden = shown.matches.length > 0 || shown.filters === "";
  more.hidden = list.children.length >= shown.matches.length;
  return rows[0];
}

// The controls

function setOptions(select, values) {
  const options = new DocumentFragment(); // added one by one, thousands take a noticeable time
  options.append(select.options[0]);
  for (const value of values) options.append(new Option(value, value));
  select.replaceChildren(options);
  select.value = "";
}

let tagOfTheValues = "";

/** Offer only what can be applied, given the other controls. */
function reconcile() {
  controls.vs.disabled = controls.run.value === "";
  if (controls.vs.disabled || controls.vs.value === controls.run.value) controls.vs.value = "";
  for (const option of controls.vs.options) option.disabled = option.value !== "" && option.value === controls.run.value;
  for (const option of controls.sort.options) option.disabled = OF_TWO_RUNS.includes(option.value) && controls.vs.value === "";
  if (controls.sort.selectedOptions[0].disabled) controls.sort.value = "";
  if (controls.tag.value !== tagOfTheValues) {
    tagOfTheValues = controls.tag.value;
    const values = new Set(cases.map((item) => item.tags.get(tagOfTheValues)).filter(Boolean));
    setOptions(controls.value, [...values].sort(new Intl.Collator("en", { numeric: true }).compare));
  }
  controls.value.disabled = controls.tag.value === "";
}

function filtersNow() {
  return new URLSearchParams(Object.values(controls).filter((each) => each.value).map((each) => [each.name, each.value]));
}

function matching(chosen, words) {
  const [split, show, tag, value, sort] = ["split", "show", "tag", "value", "sort"].map((name) => controls[name].value);
  const kept = cases.filter((item) => {
    if (chosen.length > 0 && !item.answers.some((answer) => chosen.includes(answer.run))) return false;
    if (split && splits[item.split].name !== split) return false;
    if (tag && (value ? item.tags.get(tag) !== value : !item.tags.has(tag))) return false;
    return !show || SHOWS[show](item, chosen);
  });
  const found = withWords(kept, words, chosen);
  if (!sort) return found;
  const sized = found.map((item) => ({ item, size: ORDERS[sort](item, chosen) }));
  const sorted = sized.filter(({ size }) => Number.isFinite(size)).sort((a, b) => b.size - a.size);
  return [...sorted, ...sized.filter(({ size }) => !Number.isFinite(size))].map(({ item }) => item);
}

/** What is applied, for a printed page, which has no controls. */
function filtersInWords() {
  const applied = Object.values(controls).filter((control) => control.value);
  const words = (control) => `${control.labels[0].firstChild.textContent}: ${control.selectedOptions?.[0].text ?? control.value}`;
  return applied.map((control) => ` · ${words(control)}`).join("");
}

function refresh() {
  const filters = filtersNow().toString();
  if (filters === shown.filters) return;
  const chosen = [controls.run.value, controls.vs.value].filter(Boolean).map((name) => runs.indexOf(name));
  const words = wordsOf(controls.q.value);
  shown = { filters, matches: matching(chosen, words), chosen, words };
  byId("chosen").textContent = filtersInWords();
  linkedCase.replaceChildren();
  list.replaceChildren();
  extend();
}

function tell(problems) {
  notice.textContent = problems.join(" ");
  notice.hidden = problems.length === 0;
}

let isTyping = false; // all the letters of one search are one step for Back

function applyControls(isInTheSearch) {
  reconcile();
  refresh();
  tell([]);
  const isNewStep = !(isTyping && isInTheSearch);
  isTyping = isInTheSearch;
  writeAddress(filtersNow(), isNewStep);
}

// The address

/** The address names the case that was opened last, so that it can be copied and sent. */
function noteOpenCase(made) {
  const { id } = itemOfRow.get(made);
  const isNamed = parsedAddress(location.hash).get("case") === id;
  if (!made.isConnected || made.open === isNamed) return;
  const parameters = filtersNow();
  if (made.open) parameters.set("case", id);
  writeAddress(parameters, false);
}

/** In its place if it is among the rows, and else above them. */
function openCase(item) {
  let made = [...list.children].find((each) => itemOfRow.get(each) === item);
  if (!made) {
    made = row(item);
    linkedCase.replaceChildren(element("p", "quiet lead", "The case that the address names:"), made);
  }
  fill(made);
  made.open = true;
  moveTo(made.firstChild);
}

/** Returns what the address asks for that this page cannot apply. */
function setControls(parameters) {
  const problems = [];
  for (const [name, control] of Object.entries(controls)) { // each comes after those that it depends on
    const wanted = parameters.get(name) ?? "";
    control.value = wanted;
    if (control.selectedIndex === -1) control.value = "";
    reconcile();
    if (control.value !== wanted) problems.push(`The address asks for ${name}=${wanted}, which this page cannot apply.`);
  }
  return problems;
}

function followAddress() {
  const parameters = parsedAddress(location.hash);
  isTyping = false;
  const problems = setControls(parameters);
  refresh();
  linkedCase.replaceChildren();
  const item = parameters.has("case") ? caseNamed(parameters.get("case")) : undefined;
  if (parameters.has("case") && !item) problems.push(`No case has the id “${parameters.get("case")}”.`);
  tell(problems);
  const section = parameters.has("section") && byId(parameters.get("section"));
  if (item) openCase(item);
  else if (problems.length > 0) moveTo(byId("cases"));
  else if (section) moveTo(section);
}

/** A link to a section or a case keeps the filters. */
function followLink(event) {
  const target = event.target.closest("a[href^='#']")?.getAttribute("href");
  const isPlainClick = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  if (!target || event.defaultPrevented || !isPlainClick) return;
  event.preventDefault();
  const parameters = filtersNow();
  const id = parsedAddress(target).get("case");
  if (id === null) parameters.set("section", target.slice(1));
  else parameters.set("case", id);
  writeAddress(parameters, true);
  followAddress();
}

setOptions(controls.run, runs);
setOptions(controls.vs, runs);
setOptions(controls.split, splits.map((split) => split.name));
setOptions(controls.tag, [...new Set(cases.flatMap((item) => [...item.tags.keys()]))].filter(Boolean).sort());
drawBoards();
drawGallery();
followAddress();
if (shown.filters && document.activeElement === document.body) byId("cases").scrollIntoView();

form.addEventListener("input", (event) => applyControls(event.target === controls.q));
form.addEventListener("submit", (event) => event.preventDefault());
byId("clear").addEventListener("click", () => {
  form.reset();
  applyControls(false);
});
more.addEventListener("click", () => extend().firstChild.focus());
document.addEventListener("click", followLink);
addEventListener("hashchange", followAddress);
