// Axes, lines and dots. Positions are percentages of the plot's sides, so a chart fits any width and its text keeps its size.

function shape(tag, className, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  made.setAttribute("class", className);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const across = (x) => `${x.toFixed(2)}%`;
const down = (y) => `${(100 - y).toFixed(2)}%`;
const lowest = (values) => values.reduce((a, b) => Math.min(a, b));
const highest = (values) => values.reduce((a, b) => Math.max(a, b));

/** An axis has `place(value)`, from 0 to 100, and `ticks`. This one holds the values, and ends at round ones. */
function linearAxis(values, label = grouped) {
  let low = lowest(values);
  let high = highest(values);
  if (high - low <= 1e-12 * Math.abs(high) + 1e-300) { // too close together for ticks between them
    const margin = Math.abs(high) > 1e-290 ? Math.abs(high) / 10 : 1;
    low -= margin;
    high += margin;
  }
  const power = 10 ** Math.floor(Math.log10((high - low) / 4));
  const step = [1, 2, 5, 10].map((times) => times * power).find((size) => (high - low) / size <= 5);
  const first = Math.floor(low / step);
  const steps = Math.ceil(high / step) - first;
  const ticks = [];
  for (let at = 0; at <= steps; at++) {
    ticks.push({ at: (100 * at) / steps, label: label(Number(((first + at) * step).toPrecision(14))) });
  }
  return { place: (value) => (100 * (value / step - first)) / steps, ticks };
}

/** For positive values. Each tick is ten times the one before, or more where there would be too many. */
function logAxis(values, label) {
  const first = Math.floor(Math.log10(lowest(values)));
  const steps = Math.ceil(Math.log10(highest(values))) - first;
  const ticks = [];
  for (let at = 0; at <= steps; at += Math.ceil(steps / 4)) {
    ticks.push({ at: (100 * at) / steps, label: label(Number(`1e${first + at}`)) });
  }
  return { place: (value) => (100 * (Math.log10(value) - first)) / steps, ticks };
}

const segment = (className, x1, y1, x2, y2) =>
  shape("line", className, { x1: across(x1), y1: down(y1), x2: across(x2), y2: down(y2) });

const dot = (x, y, title) => shape("circle", "dot", { cx: across(x), cy: down(y), r: 3.5 }, shape("title", "", {}, title));

/** Points have `x`, `y` and `title`. One that is undefined leaves a gap in the line. */
function polyline(points) {
  const parts = [];
  points.forEach((point, at) => {
    const before = points[at - 1];
    if (point && before) parts.push(segment("link", before.x, before.y, point.x, point.y));
  });
  return [...parts, ...points.filter(Boolean).map((point) => dot(point.x, point.y, point.title))];
}

/** The entries, each with the class that colours it. A run has the same colour in every chart, while there are enough. */
function coloured(entries) {
  const first = entries.slice(0, mostLines).map((entry) => entry.run);
  const spare = [...Array(mostLines).keys()].filter((colour) => !first.includes(colour));
  return entries.map((entry, place) => {
    if (place >= mostLines) return { ...entry, className: "series" };
    return { ...entry, className: `series s${entry.run < mostLines ? entry.run : spare.shift()}` };
  });
}

const series = (entry, parts) => shape("g", entry.className, {}, ...parts);

/** Each entry has `run`, `marks` and `className`, and perhaps `warnings`, a `place` and a `detail`. */
function legend(entries) {
  const items = entries.map((entry) => {
    const warnings = (entry.warnings ?? []).map((text) => element("span", "badge warning", text));
    const name = element("span", "", ...runName(entry.run, entry.marks));
    const parts = [entry.place && `${grouped(entry.place)}.`, name, ...warnings, entry.detail];
    return element("li", entry.className, element("i", "key"), ...joined(parts, " "));
  });
  return element("ul", "chart-legend", ...items);
}

const caption = (title, sentences) => element("figcaption", "", title, element("small", "", sentences.filter(Boolean).join(" ")));
const firstOnTop = (lines) => lines.toReversed();

/** The labels of `xTicks` are set in two rows where one would be too tight for a phone. */
function plot(description, xTicks, yTicks, parts) {
  const isTight = xTicks.reduce((length, tick) => length + tick.label.length + 1, 0) > 30;
  const axes = [];
  for (const tick of yTicks) {
    axes.push(segment("rule", 0, tick.at, 100, tick.at));
    axes.push(shape("text", "", { x: -6, y: down(tick.at), dy: "0.35em", "text-anchor": "end" }, tick.label));
  }
  xTicks.forEach((tick, at) => {
    const dy = isTight && at % 2 === 1 ? "2.6em" : "1.5em";
    axes.push(shape("text", "", { x: across(tick.at), y: "100%", dy, "text-anchor": "middle" }, tick.label));
  });
  const made = element("div", "plot", shape("svg", "", { role: "img", "aria-label": description }, ...axes, ...parts));
  made.style.paddingLeft = `${highest(yTicks.map((tick) => tick.label.length)) + 1}ch`;
  made.style.paddingBottom = isTight ? "3em" : "2em";
  return made;
}
