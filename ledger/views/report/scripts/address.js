// The page's address holds the filters, an open case and a section, as in #run=gpt&sort=worst&case=rate%20cut.

/** A plus sign is itself, as in any percent-encoded text. */
const parsedAddress = (hash) => new URLSearchParams(hash.slice(1).replaceAll("+", "%2B"));

/** `isNewStep` gives Back somewhere to return to. */
function writeAddress(parameters, isNewStep) {
  const hash = parameters.toString().replaceAll("+", "%20");
  if (hash === location.hash.slice(1)) return;
  const address = new URL(location.href);
  address.hash = hash;
  if (isNewStep) history.pushState(null, "", address);
  else history.replaceState(null, "", address);
}
