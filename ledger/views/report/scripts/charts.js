// The score by horizon, the score against cost, and each question's forecasts.

const CHARTS_AT_ONCE = 6;
const MOST_DATES = 3; // that fit under a chart, however close they are

const caption = (title, about) => element("figcaption", "", title, element("small", "", about));
const firstOnTop = (lines) => lines.toReversed();
const xTitle = (text) => element("p", "x-title", text);

function horizonChart({ rows, horizons }) {
  const { labels, sizes, scores, undated } = horizons;
  const y = linearAxis(scores.flat());
  const x = (at) => (100 * (at + 0.5)) / labels.length;
  const entries = coloured(rows);
  const lines = scores.map((ofTheRun, place) => series(entries[place], polyline(ofTheRun.map((score, at) => ({
    x: x(at),
    y: y.place(score),
    title: `${runs[rows[place].run]}, ${labels[at]} days: ${scoreFigure(score)} on ${counted(sizes[at], "case")}`,
  })))));
  const [fewest, most] = [lowest(sizes), highest(sizes)];
  const about = [
    `Each point rests on ${fewest === most ? "" : `${fewest.toLocaleString("en")} to `}${counted(most, "case")}.`,
    undated > 0 && `This leaves out ${counted(undated, "case")} with no day to resolve.`,
    rows.length > scores.length && `These are the first ${scores.length} of ${rows.length} runs.`,
    "It is only for exploring.",
  ];
  return element(
    "figure", "horizon",
    caption("Score by horizon", about.filter(Boolean).join(" ")),
    plot("The score by horizon", labels.map((label, at) => ({ at: x(at), label })), y.ticks, firstOnTop(lines)),
    xTitle("days from the cutoff until the question resolves"),
    legend(entries),
  );
}

function costChart({ rows }) {
  const priced = coloured(rows.filter((row) => row.dollars !== undefined));
  const costs = priced.map((row) => row.dollars);
  const isLog = lowest(costs) > 0 && highest(costs) > 30 * lowest(costs);
  const inDollars = (cost) => `$${cost}`;
  const x = isLog ? logAxis(costs, inDollars) : linearAxis([0, ...costs], inDollars);
  const y = linearAxis(priced.flatMap((row) => row.ci ?? [row.score]));
  const points = priced.map((row) => {
    const at = x.place(row.dollars);
    const parts = [dot(at, y.place(row.score), `${runs[row.run]}: ${scoreFigure(row.score)} for ${row.cost}`)];
    if (row.ci) parts.unshift(segment("bar", at, y.place(row.ci[0]), at, y.place(row.ci[1])));
    return series(row, parts);
  });
  const unpriced = rows.filter((row) => row.dollars === undefined).map((row) => runs[row.run]);
  const about = [
    "Lower and further left is better. The bars are 95% intervals.",
    unpriced.length > 0 && `Not drawn, since their cost is unknown: ${unpriced.join(", ")}.`,
    priced.length > mostLines && `The runs after the first ${mostLines} are grey.`,
  ];
  return element(
    "figure", "cost",
    caption("Score against cost", about.filter(Boolean).join(" ")),
    plot("The score against cost", x.ticks, y.ticks, points),
    xTitle(`the run's cost, in US dollars${isLog ? ", on a log scale" : ""}`),
    legend(priced.map((row) => ({ ...row, detail: row.cost }))),
  );
}

/** The cases that are drawn together with this one, or none if it has no chart. */
function drawnWith(item) {
  const form = FORMS[item.form];
  const items = questionOf.get(item) ?? (form.isDrawnAlone ? [item] : []);
  const hasForecasts = items.some((each) => each.answers.some((answer) => answer.forecast !== undefined));
  return form.chart && hasForecasts ? items : [];
}

/** The runs that forecast any of these cases: the chosen ones, or else all. */
function runsToDraw(items, chosen) {
  const marks = new Map(); // by run
  for (const item of items) {
    for (const answer of answersOf(item, chosen)) {
      if (answer.forecast === undefined) continue;
      marks.set(answer.run, new Set([...(marks.get(answer.run) ?? []), ...marksOf(item, answer.run)]));
    }
  }
  return [...marks.keys()].sort((a, b) => a - b).map((run) => ({ run, marks: [...marks.get(run)] }));
}

/** Where each cutoff lies, and how far apart the runs stand at one, so that their intervals do not hide each other. */
function cutoffAxis(items, lines, hasIntervals) {
  const days = items.map((item) => Date.parse(item.cutoff));
  const span = days.at(-1) - days[0];
  if (span === 0) {
    return { places: days.map(() => 50), spread: Math.min(80 / lines, 16), ticks: [{ at: 50, label: items[0].cutoff }] };
  }
  const places = days.map((day) => 10 + (80 * (day - days[0])) / span);
  const ticks = items.map((item, at) => ({ at: places[at], label: item.cutoff }));
  return {
    places,
    spread: hasIntervals ? Math.min(14 / lines, 3) : 0,
    ticks: ticks.length <= MOST_DATES ? ticks : [ticks[0], ticks.at(-1)],
  };
}

/** `opened` is the case that the chart is shown in, if any. */
function questionChart(items, chosen, heading, opened) {
  const all = runsToDraw(items, chosen);
  if (all.length === 0) return undefined;
  const lines = coloured(all.slice(0, mostLines));
  const settled = items.findLast((item) => item.state === "revealed") ?? items.at(-1);
  const form = FORMS[settled.form];
  const chart = form.chart(settled);
  const pointsOfLines = lines.map(({ run }) => items.map((item) => {
    const forecast = answerOf(item, run)?.forecast;
    if (forecast === undefined) return undefined;
    return { ...chart.point(forecast), title: `${runs[run]}, ${item.cutoff}: ${form.short(item, forecast)}` };
  }));
  const values = pointsOfLines.flat().filter(Boolean)
    .flatMap((point) => [point.value, ...point.intervals.flatMap((interval) => [interval.low, interval.high])]);
  const hasOutcome = chart.outcome !== undefined;
  const y = chart.isProbability ? linearAxis([0, 1], percent) : linearAxis(hasOutcome ? [...values, chart.outcome] : values);
  const x = cutoffAxis(items, lines.length, !chart.isProbability);

  const drawnLines = pointsOfLines.map((points, place) => {
    const bars = [];
    const placed = points.map((point, at) => {
      if (!point) return undefined;
      const middle = x.places[at] + (place - (lines.length - 1) / 2) * x.spread;
      for (const { share, low, high } of barsOf(point.intervals)) {
        bars.push(segment(share === point.intervals[0].share ? "bar" : "bar inner", middle, y.place(low), middle, y.place(high)));
      }
      return { x: middle, y: y.place(point.value), title: point.title };
    });
    return series(lines[place], [...bars, ...polyline(placed)]);
  });
  const parts = firstOnTop(drawnLines);
  if (hasOutcome) parts.unshift(segment("outcome-line", 0, y.place(chart.outcome), 100, y.place(chart.outcome)));
  const marksItsCutoff = opened !== undefined && items.length > 1;
  if (marksItsCutoff) {
    const place = x.places[items.indexOf(opened)];
    parts.unshift(segment("this-cutoff", place, 0, place, 100));
  }

  const widths = barsOf(pointsOfLines.flat().find(Boolean).intervals).map((interval) => percent(interval.share));
  const about = [
    `${chart.title}${widths.length > 0 ? ` (${widths.join(" and ")})` : ""}.`,
    hasOutcome ? `Outcome (dashed): ${outcomeInWords(settled, settled.outcome)}.` : "There is no outcome.",
    isCorrected(settled) && "It was corrected.",
    marksItsCutoff && "The band is this case's cutoff.",
    items.some((item) => item.void) && `Voided: ${counted(items.filter((item) => item.void).length, "case")}.`,
    all.length > lines.length && `These are ${lines.length} of ${all.length} runs.`,
  ];
  return element(
    "figure", "question",
    caption(heading, about.filter(Boolean).join(" ")),
    plot(`The forecasts for: ${settled.question}`, x.ticks, y.ticks, parts),
    legend(lines),
  );
}

/** The widest interval, and of the others the one nearest to 50%. */
function barsOf([widest, ...others]) {
  const [inner] = others.sort((a, b) => Math.abs(a.share - 0.5) - Math.abs(b.share - 0.5));
  return [widest, inner].filter(Boolean);
}

const addressOfCase = (item) => `#case=${encodeURIComponent(item.id)}`;

function drawBoards() {
  for (const fold of document.querySelectorAll("[data-board]")) {
    const board = boards[fold.dataset.board];
    const grid = fold.querySelector(".grid");
    if (board.horizons) grid.append(horizonChart(board));
    if (board.rows.some((row) => row.dollars > 0)) grid.append(costChart(board));
  }
}

function drawGallery() {
  const charted = cases.map(drawnWith).filter((items, at) => items[0] === cases[at]);
  if (charted.length === 0) return;
  const [gallery, more] = [byId("gallery"), byId("more-charts")];
  function extend() {
    const next = charted.slice(gallery.children.length, gallery.children.length + CHARTS_AT_ONCE);
    const charts = next.map((items) => questionChart(items, [], link(addressOfCase(items.at(-1)), items.at(-1).question)));
    gallery.append(...charts);
    byId("drawn").textContent = `Showing ${gallery.children.length.toLocaleString("en")} of ${counted(charted.length, "question")}`;
    more.hidden = gallery.children.length >= charted.length;
    return charts[0];
  }
  more.addEventListener("click", () => extend().querySelector("a").focus());
  extend();
  byId("forecasts").hidden = false;
  document.querySelector("nav a[href='#forecasts']").hidden = false;
}
