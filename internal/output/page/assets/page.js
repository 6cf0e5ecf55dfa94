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

const isDark = () => document.documentElement.classList.contains("dark");
const systemDark = matchMedia("(prefers-color-scheme: dark)");
setDark(systemDark.matches);
// A browser may report a light scheme while it prints, which must not undo the reader's choice.
let darkBeforePrint = null;
systemDark.addEventListener("change", () => darkBeforePrint === null && setDark(systemDark.matches));
document.getElementById("theme").addEventListener("click", () => setDark(!isDark()));

// Paper is white, and a style sheet alone cannot recolour a canvas.
addEventListener("beforeprint", () => {
  darkBeforePrint ??= isDark();
  setDark(false);
});
addEventListener("afterprint", () => {
  setDark(darkBeforePrint);
  darkBeforePrint = null;
});

// If the browser refuses the clipboard, the text stays shown and selected.
function copy(button, holder) {
  holder.hidden = false;
  getSelection().selectAllChildren(holder);
  if (!document.execCommand("copy")) return;
  holder.hidden = true;
  button.dataset.label ??= button.textContent;
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = button.dataset.label), 1500);
}

for (const button of document.querySelectorAll(".copy")) {
  button.addEventListener("click", () => copy(button, button.closest(".body").querySelector(".as-text")));
}

// A browser may break a line after any hyphen, which would cut a flag in two.
for (const prose of document.querySelectorAll(".note, .advice, .hint, :is(.note, .advice, .hint) code")) {
  for (const text of [...prose.childNodes].filter((node) => node instanceof Text && node.data.includes("-"))) {
    text.replaceWith(...text.data.split(/(\s+)/).map((word) => (word.includes("-") ? element("span", "word", word) : word)));
  }
}

// Each part of the page that has a view of its own adds a function here, which shows what the address says of it.
const viewers = [];
