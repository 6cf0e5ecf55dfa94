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

for (const link of document.querySelectorAll(".summary a")) {
  link.addEventListener("click", () => (document.querySelector(link.hash).open = true));
}
