// Searching the cases, and showing why one matched.

const AROUND_A_MATCH = 50; // characters
// Letters whose accent is no separate mark in Unicode, and those that have two forms.
const PLAIN_LETTERS = { ø: "o", ł: "l", đ: "d", ħ: "h", ı: "i", ß: "ss", æ: "ae", œ: "oe", ς: "σ" };

/** In lower case, with no accents, and with one sign for all quotes and one for all dashes. */
function folded(text) {
  return text
    .replace(/["`´‘’‚‛“”„‟«»‹›′″ʼ＂「」『』]/g, "'")
    .replace(/[‐‑‒–—−]/g, "-")
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f]/g, "")
    .replace(/[øłđħıßæœς]/g, (letter) => PLAIN_LETTERS[letter]);
}

/** Words in double quotes are one phrase. Quotes around a word are dropped, so it is found with or without them. */
function wordsOf(query) {
  const terms = query.match(/["“”„«»][^"“”„«»]+["“”„«»]|\S+/g) ?? [];
  const words = terms.map(folded).map((term) => term.replace(/^[' ]+|[' ]+$/g, "") || term);
  return [...new Set(words.filter(Boolean))];
}

/** Calls `visit(text, where, run)` for all that is searched in a case. `run` is given for a run's own text. */
function forEachSearched(item, visit) {
  visit(item.question, "question");
  visit(item.label, "id");
  for (const [name, value] of item.tags) visit(value, `tag ${name}`);
  for (const option of item.options ?? []) visit(option, "options");
  visit(item.state, "state");
  if (item.void) visit(item.void.reason, "reason for the void");
  for (const outcome of item.outcomes) {
    if (outcome.reason) visit(outcome.reason, "reason for the correction");
  }
  for (const [name, text] of Object.entries(item.context ?? {})) visit(texts[text], `column ${name}`);
  for (const answer of item.answers) {
    if (answer.rationale !== undefined) visit(texts[answer.rationale], "rationale", answer.run);
    for (const failure of answer.failures ?? []) visit(texts[failure.message], "failure", answer.run);
    if (answer.cause) visit(answer.cause, "cause of the failure", answer.run);
  }
}

// Each text is folded once and searched once, however many cases have it.
const foldedTexts = [];
const searchedIn = new Map(); // by case: the positions of its texts in that list, each with the run whose text it is
{
  const positions = new Map();
  for (const item of cases) {
    const places = [];
    forEachSearched(item, (text, where, run) => {
      if (!positions.has(text)) positions.set(text, foldedTexts.push(folded(text)) - 1);
      places.push({ position: positions.get(text), run });
    });
    searchedIn.set(item, places);
  }
}

const isOfTheChosen = (run, chosen) => run === undefined || chosen.length === 0 || chosen.includes(run);

/** The cases that have every word. With runs chosen, the other runs' texts do not count. */
function withWords(items, words, chosen) {
  let left = items;
  for (const word of words) {
    const hasIt = foldedTexts.map((text) => text.includes(word));
    left = left.filter((item) => searchedIn.get(item).some(({ position, run }) => hasIt[position] && isOfTheChosen(run, chosen)));
  }
  return left;
}

/** Where the words are in the text as it is written: `start` and `end` of each place, in order. */
function placesOf(text, words) {
  let plain = "";
  const origins = []; // for each unit of `plain`, where its letter starts in the text
  let at = 0;
  for (const letter of text) {
    const plainLetter = letter < "\x7f" && !'"`'.includes(letter) ? letter.toLowerCase() : folded(letter);
    plain += plainLetter;
    while (origins.length < plain.length) origins.push(at);
    at += letter.length;
  }
  const places = [];
  for (const word of words) {
    for (let found = plain.indexOf(word); found >= 0; found = plain.indexOf(word, found + word.length)) {
      let after = found + word.length;
      while (origins[after] === origins[after - 1]) after += 1; // a letter that folds to several is marked whole
      places.push({ start: origins[found], end: origins[after] ?? text.length });
    }
  }
  return places.sort((a, b) => a.start - b.start);
}

function marked(text, words) {
  if (words.length === 0) return [text];
  const parts = [];
  let reached = 0;
  for (const { start, end } of placesOf(text, words)) {
    if (end <= reached) continue;
    parts.push(text.slice(reached, start), element("mark", "", text.slice(Math.max(start, reached), end)));
    reached = end;
  }
  return [...parts, text.slice(reached)];
}

function excerpt(text, word) {
  const [place = { start: 0, end: 0 }] = placesOf(text, [word]);
  const start = Math.max(0, place.start - AROUND_A_MATCH);
  const end = place.end + AROUND_A_MATCH;
  return `${start > 0 ? "…" : ""}${text.slice(start, end)}${end < text.length ? "…" : ""}`;
}

/** A line for each word that the row does not show in its question or its id. */
function whyItMatched(item, words, chosen) {
  const lines = [];
  let unexplained = words;
  forEachSearched(item, (text, where, run) => {
    if (unexplained.length === 0 || !isOfTheChosen(run, chosen)) return;
    const explain = (shown) => {
      const plain = folded(shown);
      unexplained = unexplained.filter((word) => !plain.includes(word));
    };
    if (where === "question" || where === "id") return explain(text);
    const plain = folded(text);
    for (const word of words) {
      if (!unexplained.includes(word) || !plain.includes(word)) continue;
      const shown = excerpt(text, word);
      const whose = run === undefined ? "" : ` of ${runs[run]}`;
      lines.push(element("small", "why", `Found in the ${where}${whose}: `, ...marked(shown, words)));
      explain(shown);
    }
  });
  return lines;
}
