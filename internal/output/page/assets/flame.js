// The flame graph: callers on top, the type left open at the bottom, coloured by the worst verdict below each box.
const verdictOrder = ["leak", "undisposed", "unclear", "plateau", "balanced"];
const flameRowHeight = 24;
const narrowestBox = 0.001; // of the graph's width; narrower boxes appear on zooming
const maxBoxes = 1500; // beyond it, only wide boxes are followed down

function buildTree({ resource, count }, withLibrary) {
  const { frames, paths } = data.flame;
  const newNode = (frame, parent, id) => ({ frame, parent, id, value: 0, worst: verdictOrder.length, children: new Map() });
  const root = newNode({ name: "all" });
  for (const path of paths) {
    if (path.resource !== resource || !path[count]) continue;
    const own = path.frames.filter((id) => !frames[id].library);
    // A stack with none of the program's frames has only the process and the type left, so it stays whole.
    const ids = withLibrary || own.length === 2 ? path.frames : own;
    let node = root;
    for (const id of ids) {
      if (!node.children.has(id)) node.children.set(id, newNode(frames[id], node, id));
      node = node.children.get(id);
    }
    for (const rank = verdictOrder.indexOf(path.verdict); node; node = node.parent) {
      node.value += path[count];
      node.worst = Math.min(node.worst, rank);
    }
  }
  return root;
}

// Returns the boxes to draw when zoomed to a node: its callers at full width, then all that it calls.
function layOut(zoomed) {
  const boxes = [];
  for (let node = zoomed; node; node = node.parent) boxes.unshift({ node, left: 0, width: 1 });
  boxes.forEach((box, depth) => (box.depth = depth));
  for (let i = boxes.length - 1; i < boxes.length; i++) {
    let { left } = boxes[i];
    for (const node of [...boxes[i].node.children.values()].sort((a, b) => b.value - a.value)) {
      const width = node.value / zoomed.value;
      if (width >= (boxes.length < maxBoxes ? narrowestBox : 20 * narrowestBox)) boxes.push({ node, left, width, depth: boxes[i].depth + 1 });
      left += width;
    }
  }
  return boxes;
}

function neighbour(boxes, box, key) {
  const row = boxes.filter(({ depth }) => depth === box.depth);
  return {
    ArrowUp: boxes.find(({ node }) => node === box.node.parent),
    ArrowDown: boxes.find(({ node }) => node.parent === box.node),
    ArrowLeft: row[row.indexOf(box) - 1],
    ArrowRight: row[row.indexOf(box) + 1],
  }[key];
}

// An address names a box by the frames that lead to it.
const framesTo = (node) => (node.parent ? [...framesTo(node.parent), node.id] : []);

function drawFlame(root, zoomed, unit, zoomTo) {
  const graph = document.getElementById("flame-graph");
  const status = document.getElementById("flame-status");
  const boxes = layOut(zoomed);
  const describe = ({ frame, value }) =>
    `${frame.module ? frame.module + "!" : ""}${frame.name}: ${number(value)} ${unit} (${+((100 * value) / root.value).toFixed(1)}%)`;
  for (const box of boxes) {
    const { node } = box;
    const kind = node.frame.library ? "library" : node.children.size ? "" : "type";
    box.button = element("button", `${verdictOrder[node.worst]} ${kind}`, kind === "type" ? `${node.frame.name} × ${number(node.value)}` : node.frame.name);
    Object.assign(box.button, { title: describe(node), tabIndex: node === zoomed ? 0 : -1 });
    Object.assign(box.button.style, { left: `${100 * box.left}%`, width: `${100 * box.width}%`, top: `${box.depth * flameRowHeight}px` });
    box.button.onclick = () => zoomTo(node);
    box.button.onfocus = box.button.onmouseenter = () => (status.textContent = describe(node));
    box.button.onkeydown = (event) => {
      if (event.key === "Escape") zoomTo(root);
      if (!event.key.startsWith("Arrow")) return;
      event.preventDefault();
      neighbour(boxes, box, event.key)?.button.focus();
    };
  }
  const focused = graph.contains(document.activeElement);
  graph.replaceChildren(...boxes.map(({ button }) => button));
  graph.style.height = `${(boxes.at(-1).depth + 1) * flameRowHeight}px`;
  status.textContent = describe(zoomed);
  if (focused) boxes.find(({ node }) => node === zoomed).button.focus({ preventScroll: true });
  Object.assign(document.getElementById("flame-out"), { disabled: !zoomed.parent, onclick: () => zoomTo(zoomed.parent) });
  Object.assign(document.getElementById("flame-all"), { disabled: !zoomed.parent, onclick: () => zoomTo(root) });
}

if (data.flame.paths) {
  // Resources are never added together. Paths come worst first, so the first measure shows the worst finding.
  const measures = new Map();
  for (const path of data.flame.paths) {
    for (const count of ["outstanding", "finalized"]) {
      if (path[count]) measures.set(`${count} ${path.resource}`, { resource: path.resource, count });
    }
  }
  const select = document.getElementById("flame-measure");
  const library = document.getElementById("flame-library");
  select.append(...[...measures.keys()].map((name) => new Option(name)));
  const show = (frames) => changeView({ measure: select.value, library: library.checked && "yes", frames: frames.join(".") });
  select.onchange = library.onchange = () => show([]);
  viewers.push((view) => {
    const measure = view.get("measure");
    const frames = view.get("frames")?.split(".") ?? [];
    select.value = measures.has(measure) ? measure : select.options[0].value;
    library.checked = view.has("library");
    const root = buildTree(measures.get(select.value), library.checked);
    drawFlame(root, frames.reduce((node, id) => node.children.get(+id) ?? node, root), select.value, (node) => show(framesTo(node)));
  });
}
