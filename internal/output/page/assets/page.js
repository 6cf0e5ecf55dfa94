// What the charts and the flame graph share. Text from the trace only ever goes into textContent or onto a canvas.
const data = JSON.parse(document.getElementById("data").textContent);
const number = new Intl.NumberFormat("en").format;

function element(tag, className = "", textContent = "") {
  return Object.assign(document.createElement(tag), { className, textContent });
}

function setDark(dark) {
  document.documentElement.classList.toggle("dark", dark);
  document.dispatchEvent(new Event("theme"));
}

const systemDark = matchMedia("(prefers-color-scheme: dark)");
setDark(systemDark.matches);
systemDark.addEventListener("change", () => setDark(systemDark.matches));
document.getElementById("theme").addEventListener("click", () => setDark(!document.documentElement.classList.contains("dark")));

// The text is shown and selected too, for a browser that refuses the clipboard.
for (const button of document.querySelectorAll(".copy")) {
  button.addEventListener("click", () => {
    const text = button.closest(".body").querySelector(".as-text");
    text.hidden = false;
    getSelection().selectAllChildren(text);
    if (document.execCommand("copy")) button.textContent = "Copied";
  });
}

// Each part of the page that has a state adds a function here, which is given the pieces of the address after its #.
const routes = [];
const go = (...pieces) => (location.hash = pieces.map(encodeURIComponent).join("/"));
