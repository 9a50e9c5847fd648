// One object for each form that a forecast can have. No other code looks inside a forecast or an outcome.
//
//   short(item, forecast)   for a row
//   whole(item, forecast)   for an open case
//   outcome(item, value)
//   apart(item, a, b)       how far two forecasts are from each other, from 0 to 1. disagreements.py has the same measure
//   chart(item)             how a question is drawn, by the case whose outcome is drawn; see `questionChart`
//   howToRead               a sentence on `whole`, if that needs one

const MOST_OPTIONS_IN_A_ROW = 3;

const likeliestFirst = (item, forecast) => [...item.options].sort((a, b) => forecast[b] - forecast[a]);
const shares = (options, forecast) => options.map((option) => `${option} ${percent(forecast[option])}`).join(" · ");
const levelsOf = (forecast) => Object.keys(forecast).sort((a, b) => a - b);

/** The central intervals, from the widest in. The levels are symmetric about the median. */
function intervalsOf(forecast) {
  const levels = levelsOf(forecast);
  return levels.slice(0, levels.length >> 1).map((level, at) => ({
    share: Number((1 - 2 * level).toPrecision(12)),
    low: forecast[level],
    high: forecast[levels.at(-1 - at)],
  }));
}

const FORMS = {
  probability: {
    short: (item, forecast) => `${percent(forecast)} yes`,
    whole: (item, forecast) => `${percent(forecast)} yes`,
    outcome(item, value) {
      if (value === 1) return "yes";
      if (value === 0) return "no";
      return `${figure(value)}, between no (0) and yes (1)`;
    },
    apart: (item, a, b) => Math.abs(a - b),
    chart: (item) => ({
      title: "Probability of yes",
      isProbability: true,
      point: (forecast) => ({ value: forecast, intervals: [] }),
      outcome: item.outcome,
    }),
  },

  probabilities: {
    short(item, forecast) {
      const options = likeliestFirst(item, forecast);
      const shown = options.filter((option, at) => at < MOST_OPTIONS_IN_A_ROW || option === item.outcome);
      const more = options.length > shown.length ? ` · ${grouped(options.length - shown.length)} more` : "";
      return shares(shown, forecast) + more;
    },
    whole: (item, forecast) => shares(likeliestFirst(item, forecast), forecast),
    outcome: (item, value) => value,
    apart: (item, a, b) => item.options.reduce((total, option) => total + Math.abs(a[option] - b[option]), 0) / 2,
    chart(item) {
      const option = item.outcome ?? item.options[0];
      return {
        title: `Probability of “${option}”`,
        isProbability: true,
        point: (forecast) => ({ value: forecast[option], intervals: [] }),
        outcome: item.outcome === undefined ? undefined : 1,
      };
    },
  },

  quantiles: {
    short(item, forecast) {
      const [widest] = intervalsOf(forecast);
      const interval = widest ? ` (${percent(widest.share)}: ${figure(widest.low)} to ${figure(widest.high)})` : "";
      return `median ${figure(forecast["0.5"])}${interval}`;
    },
    whole(item, forecast) {
      const pair = (level) => element("span", "unbroken", `${percent(Number(level))}: ${figure(forecast[level])}`);
      return element("span", "", ...joined(levelsOf(forecast).map(pair), " · "));
    },
    outcome(item, value) {
      if (value === "below") return `below ${grouped(item.low)}`;
      if (value === "above") return `above ${grouped(item.high)}`;
      return grouped(value);
    },
    apart(item, a, b) {
      const levels = levelsOf(a);
      const inRange = (value) => Math.min(Math.max(value, item.low), item.high);
      const total = levels.reduce((sum, level) => sum + Math.abs(inRange(a[level]) - inRange(b[level])), 0);
      return total / levels.length / (item.high - item.low);
    },
    chart: (item) => ({
      title: "Median and intervals",
      isProbability: false,
      point: (forecast) => ({ value: forecast["0.5"], intervals: intervalsOf(forecast) }),
      outcome: { below: item.low, above: item.high }[item.outcome] ?? item.outcome,
    }),
    howToRead: "Each pair gives a chance, and then the value that the outcome has that chance of being below.",
    isDrawnAlone: true, // even at one cutoff
  },

  // A custom case's forecast and outcome come as text.
  value: {
    short: (item, forecast) => (forecast.length > 120 ? `${forecast.slice(0, 120)}…` : forecast),
    whole: (item, forecast) => forecast,
    outcome: (item, value) => value,
    apart: (item, a, b) => (a === b ? 0 : 1),
  },
};

const outcomeInWords = (item, value) => (value === undefined ? "withdrawn" : FORMS[item.form].outcome(item, value));

/** For a case that has no outcome to show. */
function whyNoOutcome(item) {
  if (item.state === "sealed") return "still sealed";
  if (item.outcomes.length > 0) return "withdrawn";
  return item.void ? "none was revealed" : "none yet";
}
