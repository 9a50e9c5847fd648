// What an open case shows: its outcomes, each run's answer with its conversation, and the evidence.

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function command(verb, item, ...options) {
  const words = [...options, "--db", byId("cases").dataset.ledger];
  const id = quoted(item.label);
  return ["ledger", verb, ...(item.label.startsWith("-") ? [...words, "--", id] : [id, ...words])].join(" ");
}

const fact = (name, ...value) => element("div", "", element("dt", "", name), element("dd", "", ...value));

function outcomeFacts(item) {
  const facts = item.outcomes.map((outcome, at) => {
    const about = [
      `${at === 0 ? "revealed" : "corrected"} at event ${grouped(outcome.seq)}`,
      outcome.on && `resolved on ${outcome.on}`,
    ];
    const isReplaced = at < item.outcomes.length - 1;
    return fact(
      isReplaced ? "Earlier outcome" : "Outcome",
      element(isReplaced ? "s" : "strong", "", outcomeInWords(item, outcome.value)),
      ` (${about.filter(Boolean).join(", ")})`,
      outcome.reason && prose(outcome.reason),
    );
  });
  if (item.outcomes.length === 0) facts.push(fact("Outcome", whyNoOutcome(item)));
  if (item.void) facts.push(fact("Voided", `at event ${grouped(item.void.seq)}, so it is in no score`, prose(item.void.reason)));
  return facts;
}

function factsOf(item) {
  const questionParts = linked(item.question);
  return element(
    "dl", "facts",
    questionParts.length > 1 && fact("Question", ...questionParts),
    ...outcomeFacts(item),
    fact("Cutoff", item.cutoff),
    fact("Resolves", item.resolves ?? "no day is given"),
    item.known !== undefined && fact("Outcome known on", item.known),
    item.options && fact("Options", item.options.join(" · ")),
    item.low !== undefined && fact("Scored within", `the range ${grouped(item.low)} to ${grouped(item.high)}`),
    item.tags.size > 0 && fact("Tags", ...linked([...item.tags].map(([name, value]) => `${name}: ${value}`).join(" · "))),
    ...Object.entries(item.context ?? {}).map(([name, text]) => fact(element("i", "", name), prose(texts[text]))),
  );
}

/** The forecast in `inWords`, or else why there is none. */
function forecastOf(item, answer, inWords) {
  if (answer.forecast !== undefined) return inWords(item, answer.forecast);
  return element("span", "failed-text", answer.cause ? `failed (${answer.cause})` : "no answer");
}

function withUnclipped(score, unclipped) {
  return unclipped === undefined ? scoreFigure(score) : `${scoreFigure(score)} (${scoreFigure(unclipped)} unclipped)`;
}

function scoreOf(answer) {
  if (answer.score === undefined) return undefined;
  return `${answer.imputed ? "imputed score" : "score"} ${withUnclipped(answer.score, answer.unclipped)}`;
}

function conversationOf(answer, isOpen) {
  const messages = answer.conversation.map(({ role, text }) => {
    if (role === null) return element("p", "remark", texts[text]);
    const made = element("div", "message", element("small", "role", role), prose(texts[text]));
    made.dataset.role = role;
    return made;
  });
  if (answer.messages === 0) return element("div", "", ...messages); // only remarks, such as that it is withheld
  const kept = answer.conversation.filter((message) => message.role !== null).length;
  const size = `${kept < answer.messages ? `${kept} of ` : ""}${counted(answer.messages, "message")}`;
  const made = element("details", "conversation", element("summary", "", `Conversation (${size})`), ...messages);
  made.open = isOpen;
  return made;
}

const targetOfLink = new WeakMap();

/** A link to a part of an open case, which has no address of its own. */
function linkWithin(item, target, text) {
  const made = link(addressOfCase(item), text);
  targetOfLink.set(made, target);
  return made;
}

/** Only to a document that this run was shown, since another set may have other words under the same id. */
function citation(item, answer, id, evidence) {
  for (const seq of answer.read ?? []) {
    const target = evidence.get(seq).documents.get(id);
    if (target) return linkWithin(item, target, id);
  }
  return element("span", "", ...linked(id));
}

function whereTheRestIs(answer) {
  const lead = answer.omitted ? "Some of its text did not fit in this page. " : "";
  return `${lead}${isPublishedCopy ? "All that this copy has of it" : "In full"}: `;
}

function answerBlock(item, answer, evidence, isUnfolded) {
  const about = [
    scoreOf(answer),
    answer.confidence !== undefined && `confidence ${figure(answer.confidence)}`,
    answer.cost && `cost ${answer.cost}`,
    answer.tokens > 0 && counted(answer.tokens, "token"),
    answer.model !== undefined && `model ${texts[answer.model]}`,
    answer.made && `made at ${answer.made}`,
    answer.seq !== undefined && `event ${grouped(answer.seq)}`,
  ];
  const failures = (answer.failures ?? []).map((failure) => element(
    "div", "failure",
    element("small", "", `${answer.cause ? "It" : "An earlier attempt"} failed at event ${grouped(failure.seq)}: ${failure.cause}`),
    prose(texts[failure.message]),
  ));
  const cites = (answer.cites ?? []).map((id) => citation(item, answer, texts[id], evidence));
  const asked = (answer.asked ?? []).map((seq) => linkWithin(item, evidence.get(seq).heading, evidence.get(seq).label));
  const hasMore = answer.omitted || answer.conversation || answer.rationale !== undefined || failures.length > 0;
  return element(
    "div", "answer",
    element("p", "", ...runName(answer.run, marksOf(item, answer.run)), " ", forecastOf(item, answer, FORMS[item.form].whole)),
    element("p", "quiet", about.filter(Boolean).join(" · ")),
    ...failures,
    answer.rationale !== undefined && prose(texts[answer.rationale]),
    cites.length > 0 && element("p", "quiet cites", "Cites ", ...joined(cites, ", ")),
    answer.unseen && element("p", "", element("strong", "warning", `Cited but never shown: ${answer.unseen}`)),
    asked.length > 0 && element("p", "quiet asked", "It searched for ", ...joined(asked, ", ")),
    answer.conversation && conversationOf(answer, isUnfolded),
    hasMore && element("p", "quiet", whereTheRestIs(answer), element("code", "", command("show", item, "--run", quoted(runs[answer.run])))),
  );
}

function lookupBlock(lookup) {
  const about = [
    counted(lookup.documents.length, "document"),
    lookup.source && `source ${lookup.source}`,
    `set ${lookup.set}`,
    lookup.status !== "ok" && lookup.status,
    lookup.run && `asked by ${lookup.run}`,
    lookup.withheld && `${grouped(lookup.withheld)} more withheld as too late`,
    lookup.problem,
  ];
  const query = `“${texts[lookup.query]}”`;
  const label = lookup.lookup ? `${lookup.lookup} ${query}` : query; // a search does not name its kind
  const heading = element("summary", "", `${label} `, element("small", "", about.filter(Boolean).join(" · ")));
  const block = element("details", "search", heading);
  const documents = new Map(); // by id
  for (const position of lookup.documents) {
    const { id, indexed_at: time, title, url, text, fields } = texts[position];
    const line = [id, time ? `indexed ${time}` : "no index time", title, url].filter(Boolean).join(" · ");
    const made = element("div", "document", element("small", "", ...linked(line)), prose(text ?? ""));
    if (fields) made.append(element("small", "", fields));
    documents.set(id, made);
    block.append(made);
  }
  return { block, heading, label, documents };
}

/** The chosen runs come first, with their conversations unfolded. */
function caseDetails(item, chosen) {
  const lookups = [...(item.searches ?? [])].sort((a, b) => a.seq - b.seq);
  const evidence = new Map(lookups.map((lookup) => [lookup.seq, lookupBlock(lookup)]));
  if (evidence.size === 1) evidence.get(lookups[0].seq).block.open = true;
  const first = answersOf(item, chosen);
  const answers = [...first, ...item.answers.filter((answer) => !first.includes(answer))];
  const { howToRead } = FORMS[item.form];
  const isUnfolded = (answer) => first.includes(answer) && first.length <= 2;
  return element(
    "div", "inside",
    factsOf(item),
    questionChart(item, chosen) ?? questionChart(item, []),
    answers.length > 0 && element("h4", "", "Forecasts"),
    answers.length > 0 && howToRead && element("p", "quiet lead", howToRead),
    ...answers.map((answer) => answerBlock(item, answer, evidence, isUnfolded(answer))),
    evidence.size > 0 && element("h4", "", "Searches and the evidence that they found"),
    ...[...evidence.values()].map((lookup) => lookup.block),
    item.omitted && element(
      "p", "quiet", "Some of this case's evidence or columns did not fit in this page. ",
      isPublishedCopy ? "To read what this copy has: " : "To read them: ",
      element("code", "", command("brief", item)),
    ),
    element("p", "quiet permalink", link(addressOfCase(item), "Link to this case")),
  );
}
