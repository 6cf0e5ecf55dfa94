// The view follows from the address alone, so that Back, Forward, a reload and a shared link all agree with it.
let unfolded;
routes.push((anchor) => {
  if (unfolded) unfolded.open = false;
  const card = document.getElementById(anchor)?.closest(".finding");
  unfolded = card && !card.open ? card : null;
  if (card) card.open = true;
});

function route() {
  const pieces = location.hash.slice(1).split("/").map((piece) => new URLSearchParams(`piece=${piece}`).get("piece"));
  for (const follow of routes) follow(...pieces);
  const target = document.getElementById(pieces[0] || "top");
  const box = target?.getBoundingClientRect();
  // A change within a section that is in sight must not move it.
  if (target && (pieces.length === 1 || box.bottom < 0 || box.top > innerHeight)) target.scrollIntoView();
}

history.scrollRestoration = "manual";
addEventListener("hashchange", route);
route();
// A link to the address that is already there changes nothing, though its card may have been folded since.
for (const link of document.querySelectorAll("a[href^='#']")) link.addEventListener("click", () => link.hash === location.hash && route());
