// The chart of one question: each run's forecast at each cutoff, against the outcome.

const MOST_DATES = 3; // that fit under a chart, however close they are
const SHORT_LINE = 9; // percent of the plot, to each side of a cutoff whose outcome the others do not share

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

const haveOneOutcome = (items) => items.every((item) => item.outcome === items[0].outcome);

/** What a chart says of one case's outcome. A question's other cutoffs are other cases, and can have other outcomes. */
function aboutTheOutcome(items, item, isOpened) {
  const isShared = haveOneOutcome(items);
  const whose = isOpened ? "This case's outcome" : `Outcome for the cutoff ${item.cutoff}`;
  const subject = isShared ? "Outcome" : whose;
  const stated = item.outcome === undefined ? `: ${whyNoOutcome(item)}` : ` (dashed): ${outcomeInWords(item, item.outcome)}`;
  return [
    `${subject}${stated}.`,
    item.outcome !== undefined && isCorrected(item) && "It was corrected.",
    !isShared && "It is not the same for every cutoff.",
  ];
}

/** The outcome that is drawn is that of `item`. With no heading, the chart is shown inside that case. */
function questionChart(item, chosen, heading) {
  const items = drawnWith(item);
  const isOpened = heading === undefined;
  const all = runsToDraw(items, chosen);
  if (all.length === 0) return undefined;
  const lines = coloured(all.slice(0, mostLines));
  const form = FORMS[item.form];
  const chart = form.chart(item);
  const pointsOfLines = lines.map(({ run }) => items.map((each) => {
    const forecast = answerOf(each, run)?.forecast;
    if (forecast === undefined) return undefined;
    return { ...chart.point(forecast), title: `${runs[run]}, ${each.cutoff}: ${form.short(each, forecast)}` };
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
  const itsPlace = x.places[items.indexOf(item)];
  if (hasOutcome) {
    const [from, to] = haveOneOutcome(items) ? [0, 100] : [itsPlace - SHORT_LINE, itsPlace + SHORT_LINE];
    parts.unshift(segment("outcome-line", from, y.place(chart.outcome), to, y.place(chart.outcome)));
  }
  const marksItsCutoff = isOpened && items.length > 1;
  if (marksItsCutoff) parts.unshift(segment("this-cutoff", itsPlace, 0, itsPlace, 100));

  const voided = items.filter((each) => each.void);
  const widths = barsOf(pointsOfLines.flat().find(Boolean).intervals).map((interval) => percent(interval.share));
  const about = [
    `${chart.title}${widths.length > 0 ? ` (${widths.join(" and ")})` : ""}.`,
    ...aboutTheOutcome(items, item, isOpened),
    marksItsCutoff && "The band is this case's cutoff.",
    voided.length > 0 && `Voided: ${counted(voided.length, "case")}.`,
    all.length > lines.length && `These are ${lines.length} of ${counted(all.length, "run")}.`,
  ];
  return element(
    "figure", "question",
    caption(heading, about),
    plot(`The forecasts for: ${item.question}`, x.ticks, y.ticks, parts),
    legend(lines),
  );
}

/** The widest interval, and of the others the one nearest to 50%. */
function barsOf([widest, ...others]) {
  const [inner] = others.sort((a, b) => Math.abs(a.share - 0.5) - Math.abs(b.share - 0.5));
  return [widest, inner].filter(Boolean);
}
