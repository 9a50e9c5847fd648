// The list of cases. What the controls say is what is applied.

const [form, list, more, linkedRows] = ["controls", "list", "more", "linked-rows"].map(byId);
const controls = controlsOf(form);

const SHOWS = {
  failed: (item, chosen) => answersThatCanFail(item, chosen).some((answer) => answer.cause),
  imputed: (item, chosen) => answersThatCanFail(item, chosen).some((answer) => answer.imputed),
  voided: (item) => item.state === "voided",
  corrected: isCorrected,
  sealed: (item) => item.state === "sealed",
  unresolved: (item) => item.state === "unresolved" || item.state === "withdrawn",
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
const rowOfItem = new Map(); // a case has at most one row, in the list or above it
const openCases = new Set(); // in the order in which they were opened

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
  rowOfItem.set(item, made);
  return made;
}

function fill(made) {
  if (made.children.length === 1) made.append(caseDetails(itemOfRow.get(made), shown.chosen));
}

/** List cases until there are that many. A row that was above the list moves into it. Returns the first new row. */
function extend(size) {
  const rows = shown.matches.slice(list.children.length, size).map((item) => rowOfItem.get(item) ?? row(item));
  list.append(...rows);
  byId("linked").hidden = linkedRows.children.length === 0;
  byId("count").textContent = `Showing ${grouped(list.children.length)} of ${grouped(shown.matches.length)}`;
  byId("no-match").hidden = shown.matches.length > 0 || shown.filters === "";
  more.hidden = list.children.length >= shown.matches.length;
  return rows[0];
}

/** Open these cases and no others. One that is not among the rows is put above them. */
function setOpenCases(items) {
  openCases.clear();
  for (const item of items) openCases.add(item);
  for (const [item, made] of rowOfItem) {
    made.open = openCases.has(item);
    if (!made.open && made.parentNode === linkedRows) {
      made.remove();
      rowOfItem.delete(item);
    }
  }
  for (const item of openCases) {
    if (!rowOfItem.has(item)) linkedRows.append(row(item));
    fill(rowOfItem.get(item));
    rowOfItem.get(item).open = true;
  }
  byId("linked").hidden = linkedRows.children.length === 0;
}

// The controls

function setOptions(select, values, labels = values) {
  const options = new DocumentFragment(); // added one by one, thousands take a noticeable time
  options.append(select.options[0]);
  values.forEach((value, at) => options.append(new Option(labels[at], value)));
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
  const filters = valuesOf(controls).toString();
  if (filters === shown.filters) return;
  const chosen = [controls.run.value, controls.vs.value].filter(Boolean).map((name) => runs.indexOf(name));
  const words = wordsOf(controls.q.value);
  shown = { filters, matches: matching(chosen, words), chosen, words };
  byId("chosen").textContent = filtersInWords();
  rowOfItem.clear();
  openCases.clear();
  linkedRows.replaceChildren();
  list.replaceChildren();
  extend(rowsAtOnce);
}

const runLabels = runs.map((name, run) => runInWords(run));
setOptions(controls.run, runs, runLabels);
setOptions(controls.vs, runs, runLabels);
setOptions(controls.split, splits.map((split) => split.name));
setOptions(controls.tag, [...new Set(cases.flatMap((item) => [...item.tags.keys()]))].filter(Boolean).sort());
