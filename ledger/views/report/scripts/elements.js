// Text and numbers as parts of the page. Data reaches it only as text nodes, never as markup.

const byId = (id) => document.getElementById(id);

/** A child that is false, null, undefined or "" is left out. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

const badge = (word) => element("span", `badge ${word}`, word);

/** The parts with a separator between each two. */
const joined = (parts, separator) => parts.filter(Boolean).flatMap((part, at) => (at === 0 ? [part] : [separator, part]));

function link(address, ...children) {
  const made = element("a", "", ...children);
  made.href = address;
  return made;
}

/** Without the sentence's own punctuation after it. A bracket that it opens itself is kept. */
function trimmedAddress(found) {
  let address = found.replace(/[.,;:!?'*]+$/, "");
  while (address.endsWith(")") && address.split(")").length > address.split("(").length) {
    address = address.slice(0, -1).replace(/[.,;:!?'*]+$/, "");
  }
  return address;
}

/** The text, with each http(s) address as a link that reads as where it leads. One that was cut stays text. */
function linked(text) {
  const parts = [];
  let reached = 0;
  for (const match of text.matchAll(/\bhttps?:\/\/[^\s<>"`\\[\]{}“”‘’«»，。、；）]+/gi)) {
    const address = trimmedAddress(match[0]);
    if (address.includes("…") || address.endsWith("//")) continue;
    const made = link(address, address);
    made.rel = "noopener noreferrer nofollow";
    made.target = "_blank";
    parts.push(text.slice(reached, match.index), made);
    reached = match.index + address.length;
  }
  return [...parts, text.slice(reached)];
}

const prose = (text) => element("div", "text", ...linked(text));

/** A number with all its digits, and a comma between thousands. */
const grouped = (number) => String(number).replace(/\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));

const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;

/**
 * A number as it is, if it is short. Else it is rounded, and led by "≈". No digit before the point is lost, and what
 * is not whole is never rounded to a whole number, so that 0.9999999999 does not read as certain.
 */
function figure(value, longest = 8) {
  if (Number.isInteger(value) || Number(value.toPrecision(longest)) === value) return grouped(value);
  let digits = 4;
  while (Number.isInteger(Number(value.toPrecision(digits)))) digits += 1;
  const rounded = Number(value.toPrecision(digits));
  return rounded === value ? grouped(value) : `≈${grouped(rounded)}`;
}

/** A score is worked out and not recorded, so the last digits of a float's arithmetic are no part of it. */
const scoreFigure = (value) => figure(Number(value.toPrecision(14)), 4);

/** The point is moved in the digits, since multiplying would change them. */
function percent(probability) {
  const [, mark, digits, exponent] = figure(probability).match(/^(≈?)([\d.]+)(?:e(.+))?$/);
  return `${mark}${Number(`${digits}e${Number(exponent ?? 0) + 2}`)}%`;
}

/** The controls of a form that have a value, as in an address. */
function valuesOf(controls) {
  return new URLSearchParams(Object.values(controls).filter((each) => each.value).map((each) => [each.name, each.value]));
}

const controlsOf = (form) => Object.fromEntries([...form.querySelectorAll("[name]")].map((control) => [control.name, control]));

/** Give an element the keyboard's focus, and bring it to the top of the window. */
function moveTo(target) {
  if (!target.matches("summary, a")) target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}
