"use strict";
// The case table. Data reaches the page only as text nodes, never as markup.
const PAGE = 50;
const { cases, documents } = JSON.parse(document.getElementById("data").textContent);
const [search, split, order, count, list, more] = ["search", "split", "order", "count", "list", "more"].map(
  (id) => document.getElementById(id),
);
let matches = [];

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

function shown(value) {
  if (typeof value === "number") return String(Number(value.toPrecision(4)));
  return typeof value === "string" ? value : JSON.stringify(value);
}

function outcome(value, otherwise) {
  if (value === undefined) return otherwise;
  return typeof value === "number" ? String(value) : shown(value);
}

function quantiles(byLevel) {
  const levels = Object.keys(byLevel).sort((a, b) => a - b);
  return levels.map((level) => `${shown(100 * level)}%: ${Number(byLevel[level].toPrecision(12))}`).join(" · ");
}

function answer(given, item) {
  const what = given.cause ? `failed (${given.cause})` : ("low" in item ? quantiles : shown)(given.prediction);
  const score = given.score === undefined ? "" : `score ${shown(given.score)} · `;
  return element(
    "div", "document",
    element("strong", "", given.run), " ",
    given.mode !== "blind" && element("span", "badge unblinded", given.mode),
    ` ${what} `, element("small", "", `${score}event ${given.seq}`),
    given.rationale && element("p", "text", given.rationale),
    given.cites && element("p", "quiet", `Cites ${given.cites.join(", ")}`),
    given.unseen && element("strong", "warning", `Cited but never shown: ${given.unseen.join(", ")}`),
  );
}

function evidence(found) {
  const about = [`set ${found.evidence_set}`, found.status, found.run && `asked by ${found.run}`,
    found.withheld && `${found.withheld} withheld as too late`, found.problem];
  return element(
    "div", "",
    element("h4", "", `Evidence for “${found.query}” `, element("small", "", about.filter(Boolean).join(" · "))),
    ...found.documents.map((number) => {
      const [id, time, title, url, text] = documents[number];
      const heading = [id, time ? `indexed ${time}` : "no index time", title, url].filter(Boolean).join(" · ");
      return element("div", "document", element("small", "", heading), element("div", "text", text));
    }),
  );
}

function details(item) {
  const facts = { ...item.tags, ...item.context };
  return element(
    "div", "",
    element("h4", "", "Outcome"),
    element("p", "", outcome(item.outcome, item.state), item.revealed_seq && ` (revealed at event ${item.revealed_seq})`),
    "low" in item && element("p", "quiet", `Scored within the range ${item.low} to ${item.high}`),
    item.void_reason && element("p", "text", `Voided: ${item.void_reason}`),
    ...item.corrections.map((version) => element(
      "p", "quiet", `Event ${version.seq}: ${outcome(version.outcome, "withdrawn")} (${version.reason ?? "as first revealed"})`,
    )),
    ...Object.entries(facts).map(([name, value]) => element("p", "quiet text", `${name}: ${shown(value)}`)),
    item.answers.length > 0 && element("h4", "", "Predictions"),
    ...item.answers.map((given) => answer(given, item)),
    ...Object.values(item.searches).map(evidence),
  );
}

function row(item) {
  const about = [item.id, item.split, `cutoff ${item.cutoff}`, item.score > -Infinity && `mean score ${shown(item.score)}`];
  const end = item.state === "revealed" ? `outcome ${outcome(item.outcome).slice(0, 40)}` : item.state;
  const made = element("details", "case", element(
    "summary", "", element("span", "", item.question), element("span", "quiet", end),
    element("small", "", about.filter(Boolean).join(" · ")),
  ));
  made.addEventListener("toggle", () => made.append(details(item)), { once: true });
  return made;
}

function extend() {
  list.append(...matches.slice(list.children.length, list.children.length + PAGE).map(row));
  count.textContent = `Showing ${list.children.length.toLocaleString("en")} of ${matches.length.toLocaleString("en")}`;
  more.hidden = list.children.length >= matches.length;
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  matches = cases.filter((item) => (!split.value || item.split === split.value) && words.every((word) => item.words.includes(word)));
  if (order.value) matches.sort((a, b) => (a.score === b.score ? 0 : b.score - a.score));
  list.replaceChildren();
  extend();
}

for (const item of cases) {
  const scores = item.answers.map((given) => given.score).filter((score) => score !== undefined);
  item.score = scores.length ? scores.reduce((a, b) => a + b) / scores.length : -Infinity;
  item.words = [item.id, item.question, item.state, ...Object.values(item.tags ?? {}), ...item.answers.map((given) => given.rationale)]
    .join(" ").toLowerCase();
}
for (const name of new Set(cases.map((item) => item.split))) split.append(new Option(name, name));
for (const control of [search, split, order]) control.addEventListener("input", filter);
more.addEventListener("click", extend);
filter();
