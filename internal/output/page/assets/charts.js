// Counts over time, drawn with uPlot.
const plots = new Map(); // by the element that holds each
const chartFont = (scale = 1) => `${11 * scale}px ${getComputedStyle(document.body).fontFamily}`;
const color = (name, alpha = "") => () => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim() + alpha;
const resizes = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const plot = plots.get(target);
    if (plot && target.clientWidth > 0) plot.setSize({ width: target.clientWidth, height: plot.height });
  }
});
document.addEventListener("theme", () => plots.forEach((plot) => plot.redraw(false)));

function clock(seconds) {
  if (data.dumps) return "";
  if (data.duration < 120) return `${+seconds.toFixed(4)} s`;
  const millis = Math.round(seconds * 1000);
  const [hours, minutes, rest] = [Math.floor(millis / 3600e3), Math.floor(millis / 60e3) % 60, (millis % 60e3) / 1000];
  const tail = `:${rest < 10 ? "0" : ""}${rest}`;
  return data.duration < 3600 ? minutes + tail : `${hours}:${String(minutes).padStart(2, "0")}${tail}`;
}

const decades = (from, count) => Array.from({ length: count }, (_, i) => [1, 2, 5].map((n) => n * 10 ** (from + i))).flat();
const timeSteps = [...decades(-4, 5), 10, 15, 30, 60, 120, 300, 600, 1800, ...[1, 2, 6, 12, 24, 48, 168, 720].map((hours) => hours * 3600)];

// Draws collections, snapshots and marks. Crowded collections keep only their ticks, which would otherwise bury the curve.
function drawMoments(plot, process, labelled) {
  const { ctx, bbox } = plot;
  const px = uPlot.pxRatio;
  const place = (time) => Math.round(plot.valToPos(time, "x", true));
  const inView = (x) => x >= bbox.left && x <= bbox.left + bbox.width;
  const rule = (x, stroke, dash) => {
    ctx.strokeStyle = stroke;
    ctx.setLineDash(dash.map((length) => length * px));
    ctx.beginPath();
    ctx.moveTo(x + 0.5, bbox.top);
    ctx.lineTo(x + 0.5, bbox.top + bbox.height);
    ctx.stroke();
  };
  ctx.save();
  Object.assign(ctx, { lineWidth: px, fillStyle: color("gc")(), font: chartFont(px), textBaseline: "bottom" });
  const gcs = [...new Set((process?.gcs ?? []).map(place).filter(inView))];
  for (const x of gcs) {
    if (gcs.length < bbox.width / px / 20) rule(x, color("gc", "66")(), []);
    ctx.fill(new Path2D(`M${x + 0.5} ${bbox.top} l${-4 * px} ${-6 * px} h${8 * px} z`));
  }
  for (const x of (process?.snapshots ?? []).map(place).filter(inView)) rule(x, color("unclear")(), [2, 3]);
  ctx.fillStyle = color("mark")();
  ctx.textAlign = "left";
  let free = 0;
  for (const { name, time } of data.marks ?? []) {
    const x = place(time);
    if (!inView(x)) continue;
    rule(x, ctx.fillStyle, [5, 3]);
    const width = ctx.measureText(name).width;
    const left = Math.min(x - width / 2, bbox.left + bbox.width - width);
    if (!labelled || left < free) continue;
    ctx.fillText(name, left, bbox.top - 7 * px);
    free = left + width + 8 * px;
  }
  ctx.restore();
}

// A limit that is further off than this many times the peak would flatten the curve, so only its gauge is drawn.
const farthestLimit = 5;
const nearLimit = ({ limit, peak }) => (limit <= farthestLimit * Math.max(...peak) ? limit : 0);

function drawLimit(plot, limit) {
  const { ctx, bbox } = plot;
  const px = uPlot.pxRatio;
  const y = Math.round(plot.valToPos(limit, "y", true));
  const tone = color("limit")();
  ctx.save();
  Object.assign(ctx, { lineWidth: 2 * px, strokeStyle: tone, fillStyle: tone, font: chartFont(px), textAlign: "left", textBaseline: "top" });
  ctx.setLineDash([8 * px, 4 * px]);
  ctx.stroke(new Path2D(`M${bbox.left} ${y} h${bbox.width}`));
  ctx.fillText(`limit ${number(limit)}`, bbox.left + 4 * px, y + 4 * px);
  ctx.restore();
}

function limitGauge({ limit, peak }) {
  const used = Math.max(...peak);
  const gauge = element("label", "gauge", `the peak is ${+((100 * used) / limit).toFixed(1)}% of the limit of ${number(limit)}`);
  gauge.prepend(Object.assign(element("meter"), { max: limit, high: 0.8 * limit, value: used }));
  return gauge;
}

// Unzoomed charts span the trace, so that they line up, unless that would squeeze a brief process into a sliver.
function fullSpan(process, { time }) {
  if (data.window) return data.window;
  const [first, last] = [Math.min(process?.first ?? 0, time[0]), Math.max(process?.last ?? data.duration, time.at(-1))];
  return last > first && last - first < data.duration / 5 ? [first, last] : [0, Math.max(data.duration, last) || 1];
}

// The band has no height where the count stayed between its two ends, which the line already shows.
function bandTops({ value, floor, peak }) {
  return peak.map((top, i) => (i > 0 && top <= Math.max(value[i - 1], value[i]) && floor[i] >= Math.min(value[i - 1], value[i]) ? floor[i] : top));
}

function moveCursor(plot, event) {
  if (event.key === "Escape") return plot.over.dispatchEvent(new MouseEvent("dblclick")); // which resets the other charts too
  const step = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
  if (!step) return;
  event.preventDefault();
  const [first, last] = plot.series[0].idxs;
  const index = Math.max(first, Math.min(last, (plot.cursor.idx ?? first) + step * (event.shiftKey ? 10 : 1)));
  const at = { left: plot.valToPos(plot.data[0][index], "x"), top: plot.valToPos(plot.data[1][index], "y") };
  plot.setCursor(at, true, true); // fire the hooks, and move the other charts' cursors
}

// Nothing joins two points by a slope: a count is known only at them, and between them only by its band.
function lineOf({ style, time }, tone) {
  const line = { stroke: color(tone), fill: color(tone, "1c"), width: 1.75, points: { show: false } };
  if (style === "dots" || (!style && time.length === 1)) return { ...line, paths: () => null, points: { show: true, size: 11, fill: color(tone) } };
  if (style === "bars") return { ...line, fill: color(tone), paths: uPlot.paths.bars({ size: [0.6, 10, 2] }) };
  return { ...line, paths: uPlot.paths.stepped({ align: 1 }) };
}

const styleNotes = { dots: "Counted only in heap snapshots", bars: "How many the finalizer closed after each collection" };

// Adds a chart of one count: steps, in a band from the lowest to the highest value between points.
function addChart(parent, series, { title, split, tone, height, process, labelled, sync, onZoom }) {
  const host = Object.assign(element("div", "chart"), { tabIndex: 0, role: "group", ariaLabel: `${title || "Outstanding"} over time` });
  const caption = element("div", "caption");
  const readout = element("output");
  caption.append(element("b", "", title), readout);
  if (series.limit) caption.append(limitGauge(series));
  host.append(caption);
  const note = split ?? styleNotes[series.style];
  if (note) host.append(element("div", "hint", note));
  parent.append(host);
  const describe = ({ cursor: { idx } }) => {
    if (idx == null) return `peak ${number(Math.max(...series.peak))}, last ${number(series.value.at(-1))}`;
    const range = !series.style && series.floor[idx] < series.peak[idx] ? ` (${number(series.floor[idx])} to ${number(series.peak[idx])})` : "";
    return `${clock(series.time[idx]) || `dump ${idx + 1}`}: ${number(series.value[idx])}${range}`;
  };
  const axis = { stroke: color("dim"), font: chartFont(), ticks: { show: false }, grid: { stroke: color("rule"), width: 1 } };
  const unzoomed = (min, max) => series.time.length === 1 || (min === series.time[0] && max === series.time.at(-1));
  // A point's floor and peak belong to the span that it ends.
  const edge = { width: 0, paths: uPlot.paths.stepped({ align: -1 }), points: { show: false } };
  const plot = new uPlot({
    width: host.clientWidth,
    height,
    padding: [labelled && data.marks ? 22 : 10, 22, 0, 0],
    legend: { show: false },
    cursor: { y: false, sync: sync && { key: sync }, points: { size: (_, i) => (i === 1 ? 7 : 0) } },
    scales: {
      x: { time: false, range: (_, min, max) => (unzoomed(min, max) ? fullSpan(process, series) : [min, max]) },
      y: { range: (_, min, max) => [Math.min(0, min), Math.max(1, max, nearLimit(series)) * 1.06] },
    },
    axes: [
      { ...axis, size: 26, space: 80, incrs: timeSteps, grid: { show: false }, values: (_, ticks) => ticks.map(clock) },
      { ...axis, size: 60, space: 26, incrs: decades(0, 15), values: (_, ticks) => ticks.map((tick) => number(tick)) },
    ],
    series: [{}, lineOf(series, tone), edge, edge],
    bands: series.style ? [] : [{ series: [2, 3], fill: color(tone, "26") }],
    hooks: {
      draw: [(self) => drawMoments(self, process, labelled), (self) => nearLimit(series) && drawLimit(self, series.limit)],
      setScale: [(self, axis) => axis === "x" && onZoom?.(self.scales.x)],
      setCursor: [(self) => (readout.textContent = describe(self))],
      ready: [(self) => (readout.textContent = describe(self))],
    },
  }, [series.time, series.value, ...(series.style ? [series.value, series.value] : [bandTops(series), series.floor])], host);
  host.addEventListener("keydown", (event) => moveCursor(plot, event));
  plots.set(host, plot);
  resizes.observe(host);
}

function showProcess(index) {
  const process = data.processes[index];
  const charts = document.getElementById("charts");
  for (const host of charts.children) {
    resizes.unobserve(host);
    plots.get(host).destroy();
    plots.delete(host);
  }
  charts.replaceChildren();
  process.totals.forEach(({ title, series, split, verdict }, i) => {
    const onZoom = ({ min, max }) => noteView({ zoom: String([min, max]) === String(fullSpan(process, series)) ? "" : `${min}~${max}` });
    const options = i === 0 ? { height: 220, labelled: true, onZoom } : { height: 105 };
    addChart(charts, series, { title, split, tone: verdict ?? "count", process, sync: "timeline", ...options });
  });
  const keys = [["gc", "garbage collections", process.gcs], ["snapshot", "heap snapshots", process.snapshots], ["mark", "marks", data.marks]];
  document.getElementById("key").replaceChildren(...keys.filter(([, , list]) => list).map(([kind, name, list]) => element("span", kind, `${name}: ${number(list.length)}`)));
}

function showZoom(zoom) {
  const [min, max] = (zoom ?? "").split("~").map(Number);
  for (const host of document.getElementById("charts").children) {
    const plot = plots.get(host);
    plot.setScale("x", min < max ? { min, max } : { min: plot.data[0][0], max: plot.data[0].at(-1) });
  }
}

if (data.processes) {
  const select = document.getElementById("process");
  select.append(...data.processes.map(({ name, address, verdict }) => new Option(verdict ? `${name}: ${verdict}` : name, address)));
  select.addEventListener("change", () => changeView({ process: select.value, zoom: "" }));
  let shown;
  viewers.push((view) => {
    const chosen = data.processes.findIndex(({ address }) => address === view.get("process"));
    select.selectedIndex = Math.max(0, chosen);
    document.getElementById("no-such-process").hidden = chosen >= 0 || !view.has("process");
    if (shown !== select.selectedIndex) showProcess((shown = select.selectedIndex));
    showZoom(view.get("zoom"));
  });
}

// A finding's curve is drawn when its card first opens.
for (const host of document.querySelectorAll("[data-curve]")) {
  const card = host.closest("details");
  const { series, verdict, process } = data.curves[host.dataset.curve];
  const draw = () => series && card.open && !host.firstChild && addChart(host, series, { title: "", tone: verdict, height: 150, process: data.processes?.[process], labelled: true });
  card.addEventListener("toggle", draw);
  draw();
}
