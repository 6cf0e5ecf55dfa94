// The address is #PLACE?VIEW. The place is a section or a finding, and the view has the chosen process, its zoom and the flame graph's.
// Each entry of the history also keeps what was unfolded, and the browser keeps how far it was scrolled.
const foldables = [...document.querySelectorAll("details")];

function encodePlace(place) {
  return encodeURIComponent(place).replaceAll("%2F", "/");
}

function readAddress() {
  const [place, view] = location.hash.slice(1).split("?");
  // Unlike decodeURIComponent, this accepts a link that was cut short.
  return { place: new URLSearchParams(`place=${place}`).get("place"), view: new URLSearchParams(view) };
}

function saveFolds() {
  const unfolded = foldables.map((details) => details.open);
  // Browsers limit how often the history may change.
  if (String(unfolded) !== String(history.state?.unfolded)) history.replaceState({ unfolded }, "");
}

function showAddress() {
  const { place, view } = readAddress();
  for (const show of viewers) show(view);
  const { target, top } = followLink(place);
  // The lengths differ if the file has been replaced by another report.
  if (history.state?.unfolded.length === foldables.length) {
    foldables.forEach((details, i) => (details.open = history.state.unfolded[i]));
    return;
  }
  // The reader has just come to this address, by a link or by typing it.
  if (target?.matches(".finding")) target.open = true;
  if (place) top.scrollIntoView();
  saveFolds();
}

// Changes some keys of the view, and keeps the rest. An empty value removes its key.
function addressWith(changes) {
  const { place, view } = readAddress();
  for (const [key, value] of Object.entries(changes)) {
    if (value) view.set(key, value);
    else view.delete(key);
  }
  return addressOf(place, view);
}

function addressOf(place, view) {
  return `#${encodePlace(place)}${view.size > 0 ? "?" : ""}${view}`;
}

function changeView(changes) {
  history.pushState(history.state, "", addressWith(changes));
  showAddress();
}

// Notes a change that is already shown, and is too small to be a step of the history.
function noteView(changes) {
  const address = addressWith(changes);
  if (address !== (location.hash || "#")) history.replaceState(history.state, "", address);
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  saveFolds();
  history.pushState(null, "", addressOf(decodeURIComponent(link.hash.slice(1)), readAddress().view));
  showAddress();
});
// This event does not bubble, so it is caught on its way down.
document.addEventListener("toggle", saveFolds, { capture: true });
addEventListener("popstate", showAddress);
showAddress();
