// Links to findings. One has the form finding-ID/PID.KEY/PROCESS, and may come from another report.
const cards = [...document.querySelectorAll(".finding")];
const linkNotice = Object.assign(element("p", "note"), { id: "link-notice", role: "status" });
const ownerOf = (card) => card.querySelector(".owner").textContent;

// Returns the element that a link leads to, if any, and a notice for the reader unless it is an exact match.
function resolveLink(place) {
  const exact = document.getElementById(place || "top");
  if (exact) return { target: exact, notice: [] };
  const [, id, rest] = place.match(/^finding-(\w+)(.*)/s) ?? [];
  if (!id) return { notice: ["This link leads to nothing in this report."] };
  const alike = cards.filter((card) => card.dataset.id === id);
  if (alike.length === 0) {
    return { notice: [`This report shows no finding with the id ${id}. It may be fixed or suppressed, or its code may not have run.`] };
  }
  const [, pid, process] = rest.match(/^\/(-?\d+)[\d.]*\/(.*)/s) ?? [];
  if (alike.length === 1 && !rest) return { target: alike[0], notice: [] };
  if (alike.length === 1 && alike[0].dataset.process === process) {
    const moved = `This link was made for pid ${pid}. Here is the same finding in ${ownerOf(alike[0])}.`;
    return { target: alike[0], notice: alike[0].dataset.pid === pid ? [] : [moved] };
  }
  const choices = alike.map((card) => Object.assign(element("a", "", ownerOf(card)), { href: `#${encodePlace(card.id)}` }));
  const problem = pid ? `This report does not have that finding for ${process} (pid ${pid}).` : "This link does not say which process it is for.";
  return { notice: [`${problem} The finding ${id} is in these processes:`, ...choices] };
}

// Shows or removes the notice for a link, and returns its target and what to scroll to.
function followLink(place) {
  const { target, notice } = resolveLink(place);
  linkNotice.replaceChildren(...notice);
  linkNotice.remove();
  if (notice.length > 0) (target ?? document.querySelector("header")).before(linkNotice);
  for (const card of cards) card.classList.toggle("linked", card === target);
  return { target, top: linkNotice.isConnected ? linkNotice : target };
}

for (const button of document.querySelectorAll(".copy-link")) {
  button.addEventListener("click", () => {
    const card = button.closest(".finding");
    const holder = card.querySelector(".as-link");
    holder.textContent = new URL(`#${encodePlace(card.id)}`, location.href);
    copy(button, holder);
  });
}
