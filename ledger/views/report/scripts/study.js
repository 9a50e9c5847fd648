// The data that cases.py wrote, and what follows from it. A run is its position in `runs`.

const { runs, splits, cases, questions, texts, boards, mostLines, rowsAtOnce, isPublishedCopy } = JSON.parse(byId("data").textContent);

const casesById = new Map(cases.map((item) => [item.id, item]));
const questionOf = new Map(); // by each of its cases: all of them, by cutoff
for (const positions of questions) {
  const items = positions.map((at) => cases[at]);
  for (const item of items) questionOf.set(item, items);
}
for (const item of cases) {
  item.label ??= item.id;
  item.tags = new Map(Object.entries(item.tags));
  item.outcome = item.outcomes.at(-1)?.value; // undefined if there is none, or it was withdrawn
  item.answers.sort((a, b) => a.run - b.run);
}

const answerOf = (item, run) => item.answers.find((answer) => answer.run === run);

/** The answers of the chosen runs, or all of them if none is chosen. */
function answersOf(item, chosen) {
  if (chosen.length === 0) return item.answers;
  return chosen.map((run) => answerOf(item, run)).filter(Boolean);
}

const isCorrected = (item) => item.outcomes.length > 1;

/** Whether the run is unblinded, open or abandoned on the case's split. */
const marksOf = (item, run) => splits[item.split].marks[run];

/** For a menu, which can hold only text. A mark that the run has on only some of its splits says where. */
function runInWords(run) {
  const tried = splits.filter((split) => run in split.marks);
  const marks = [...new Set(tried.flatMap((split) => split.marks[run]))].map((mark) => {
    const marked = tried.filter((split) => split.marks[run].includes(mark));
    if (marked.length === tried.length) return mark;
    return `${mark} on ${marked.length === 1 ? marked[0].name : counted(marked.length, "split")}`;
  });
  return marks.length === 0 ? runs[run] : `${runs[run]} (${marks.join(", ")})`;
}

const runName = (run, marks) => joined([element("bdi", "run", runs[run]), ...marks.map(badge)], " ");

/** The answers that speak for a case when no run is chosen: those of runs with no marks, if it has any. */
function usualAnswers(item) {
  const unmarked = item.answers.filter((answer) => marksOf(item, answer.run).length === 0);
  return unmarked.length > 0 ? unmarked : item.answers;
}

/** `field` is "score" or "unclipped". */
function meanScore(item, field = "score") {
  const scores = usualAnswers(item).map((answer) => answer[field]).filter((score) => score !== undefined);
  return scores.length === 0 ? undefined : scores.reduce((a, b) => a + b) / scores.length;
}

/** An abandoned run failed all that it never tried, so it counts only if it is chosen. */
function answersThatCanFail(item, chosen) {
  if (chosen.length > 0) return answersOf(item, chosen);
  return item.answers.filter((answer) => !marksOf(item, answer.run).includes("abandoned"));
}

/** A question's own id, without a cutoff, stands for its last case. */
function caseNamed(id) {
  return casesById.get(id) ?? cases.filter((item) => item.id === `${id}@${item.cutoff}`).sort(byCutoff).at(-1);
}

const byCutoff = (a, b) => a.cutoff.localeCompare(b.cutoff);

const addressOfCase = (item) => `#case=${encodeURIComponent(item.id)}`;
