// The charts of a leaderboard: the score by horizon, and the score against cost.

const MARGIN = 4; // percent of the axis of costs, so that no dot covers the labels of the other axis
const FREE_WIDTH = 22; // percent of a logarithmic axis, which has no zero, that is set aside for what is free

const xTitle = (text) => element("p", "x-title", text);

/** A run whose score cannot be taken at face value is drawn hollow. */
const isDoubtful = (row) => row.marks.length + row.warnings.length > 0;
const styled = (rows) => coloured(rows).map((row) => (isDoubtful(row) ? { ...row, className: `${row.className} doubtful` } : row));
const aboutHollowDots = (rows) => rows.some(isDoubtful) && "A run with a hollow dot is no fair match for the others: see its mark below.";

/** The point at which a few cases count for the most, against an even share. Undefined if all cases weigh alike. */
function mostLopsided(points) {
  const excess = (point) => point.size / (point.strata * point.thinnest[0][1]);
  const [point] = points.toSorted((a, b) => excess(b) - excess(a));
  return excess(point) > 1 ? point : undefined;
}

function howPointsAreAveraged({ points, tag, strata }) {
  if (tag === null) return ["Each point is the plain mean of its cases."];
  const lopsided = mostLopsided(points);
  const sentences = [`Each point is averaged over “${tag}”: each value that it has weighs the same, however few its cases.`];
  if (lopsided) {
    const [[value, size]] = lopsided.thinnest;
    const share = lopsided.strata === 2 ? "half" : `1/${grouped(lopsided.strata)}`;
    sentences.push(`So at ${inDays(lopsided)}, ${share} of the point rests on ${counted(size, "case")} (${value}).`);
  }
  if (points.some((point) => point.strata < strata)) {
    sentences.push("The points do not all have the same values, which alone can make them differ.");
  }
  return sentences;
}

const inDays = (point) => `${point.label} ${point.label === "1" ? "day" : "days"}`;

/** What a point rests on, where scores are averaged over a tag. */
function makeUp(point) {
  const named = point.thinnest.map(([value, size]) => `${grouped(size)} ${value}`).join(", ");
  const parts = point.strata > point.thinnest.length ? ` in ${counted(point.strata, "value")}` : ` (${named})`;
  return element("li", "", `${inDays(point)}: ${counted(point.size, "case")}${parts}`);
}

function horizonChart({ rows, horizons }) {
  const { points, scores, tag, undated } = horizons;
  const y = linearAxis(scores.flat());
  const x = (at) => (100 * (at + 0.5)) / points.length;
  const entries = styled(rows.slice(0, scores.length));
  const lines = scores.map((ofTheRun, place) => series(entries[place], polyline(ofTheRun.map((score, at) => ({
    x: x(at),
    y: y.place(score),
    title: `${runs[rows[place].run]}, ${inDays(points[at])}: ${scoreFigure(score)} on ${counted(points[at].size, "case")}`,
  })))));
  const sizes = points.map((point) => point.size);
  const [fewest, most] = [lowest(sizes), highest(sizes)];
  const about = [
    ...howPointsAreAveraged(horizons),
    `Each point rests on ${fewest === most ? "" : `${grouped(fewest)} to `}${counted(most, "case")}.`,
    undated > 0 && `This leaves out ${counted(undated, "case")} with no day to resolve.`,
    rows.length > scores.length && `These are the first ${scores.length} of ${counted(rows.length, "run")}.`,
    aboutHollowDots(entries),
    "It is only for exploring.",
  ];
  return element(
    "figure", "horizon",
    caption("Score by horizon", about),
    plot("The score by horizon", points.map(({ label }, at) => ({ at: x(at), label })), y.ticks, firstOnTop(lines)),
    xTitle("days from the cutoff until the question resolves"),
    element("div", "", legend(entries), tag !== null && element("ul", "points quiet", ...points.map(makeUp))),
  );
}

/** Logarithmic if the costs that are not zero lie far apart. */
function costAxis(costs) {
  const inDollars = (cost) => `$${grouped(cost)}`;
  const paid = costs.filter((cost) => cost > 0);
  const isLog = highest(paid) > 30 * lowest(paid);
  const axis = isLog ? logAxis(paid, inDollars) : linearAxis([0, ...costs], inDollars);
  const setsFreeApart = isLog && paid.length < costs.length;
  const start = setsFreeApart ? FREE_WIDTH : MARGIN;
  const shifted = (at) => start + (at * (100 - start)) / 100;
  const ticks = axis.ticks.map((tick) => ({ ...tick, at: shifted(tick.at) }));
  return {
    place: (cost) => (cost === 0 ? MARGIN : shifted(axis.place(cost))),
    ticks: setsFreeApart ? [{ at: MARGIN, label: "free" }, ...ticks] : ticks,
    isLog,
  };
}

/** A dot with its run's row of the leaderboard in it, since there are fewer colours than there can be runs. */
function numberedDot(x, y, row) {
  const made = dot(x, y, `${runs[row.run]}: ${scoreFigure(row.score)} for ${row.cost}`);
  made.setAttribute("r", row.place < 100 ? 9 : 12);
  return [made, shape("text", "place", { x: across(x), y: down(y), dy: "0.35em" }, grouped(row.place))];
}

function costChart({ rows, isPart }) {
  const priced = styled(rows.map((row, at) => ({ ...row, place: at + 1 })).filter((row) => row.dollars !== undefined));
  const x = costAxis(priced.map((row) => row.dollars));
  const y = linearAxis(priced.flatMap((row) => row.ci ?? [row.score]));
  const bars = priced.filter((row) => row.ci).map((row) => {
    const at = x.place(row.dollars);
    return series(row, [segment("bar", at, y.place(row.ci[0]), at, y.place(row.ci[1]))]);
  });
  const dots = priced.map((row) => series(row, numberedDot(x.place(row.dollars), y.place(row.score), row)));
  const unpriced = rows.filter((row) => row.dollars === undefined).map((row) => runs[row.run]);
  const about = [
    "Lower and further left is better.",
    bars.length > 0 && "The bars are 95% intervals.",
    "The numbers are rows of the leaderboard.",
    aboutHollowDots(priced),
    isPart && "A cost includes the run's cases that are not on this leaderboard.",
    unpriced.length > 0 && `Not drawn, since their cost is unknown: ${unpriced.join(", ")}.`,
  ];
  return element(
    "figure", "cost",
    caption("Score against cost", about),
    plot("The score against cost", x.ticks, y.ticks, [...bars, ...firstOnTop(dots)]),
    xTitle(`the run's cost, in US dollars${x.isLog ? ", on a log scale" : ""}`),
    legend(priced.map((row) => ({ ...row, detail: row.cost }))),
  );
}

function drawBoards() {
  for (const fold of document.querySelectorAll("[data-board]")) {
    const board = boards[fold.dataset.board];
    const grid = fold.querySelector(".grid");
    if (board.horizons) grid.append(horizonChart(board));
    if (board.rows.some((row) => row.dollars > 0)) grid.append(costChart(board));
  }
}

drawBoards();
