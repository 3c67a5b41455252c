// Builds the page from the report's JSON. Whatever came from a trace is only ever set as text.
"use strict";

const report = JSON.parse(document.getElementById("data").textContent);
const main = document.querySelector("main");
const tip = document.getElementById("tip");

const HEAT_ROWS = 128;
const OPEN_FINDINGS = 3;

// Elements

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter((child) => child !== null));
  return made;
}

function section(id, title, note) {
  const made = element("section", "", element("h2", "", title), note ? element("p", "note", note) : null);
  made.dataset.section = id;
  main.append(made);
  return made;
}

function duration(ns) {
  const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([size]) => ns >= size) ?? [1, "ns"];
  return `${(ns / size).toFixed(size > 1 ? 1 : 0)} ${unit}`;
}

const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const rankName = (row) => (row.rank === null ? `pid ${row.pid}` : `rank ${row.rank}`);
const colour = (name) => getComputedStyle(document.body).getPropertyValue(name);
const largest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);

function stackOf(frames) {
  const line = (frame) =>
    frame.python ? `${frame.function}  ${frame.file}:${frame.line}` : `${frame.function || frame.offset}  ${frame.file.split("/").pop()}`;
  return element("pre", "", frames.map(line).join("\n"));
}

// A column is {title, value(row), show(value, row), text, swatch}. A click on its title sorts by it.
function sortableTable(columns, rows, firstSort, classOf = () => "") {
  const body = element("tbody");
  const lines = rows.map((row) => {
    const cell = (column) => {
      const value = column.value(row);
      return element("td", column.text ? "text" : "", value === null ? "–" : (column.show ?? String)(value, row));
    };
    return { row, line: element("tr", classOf(row), ...columns.map(cell)) };
  });
  const heads = columns.map((column) => {
    const swatch = column.swatch ? element("span", "swatch") : null;
    const head = element("th", column.text ? "text" : "", element("button", "", swatch, column.title));
    if (swatch) swatch.style.background = column.swatch;
    head.onclick = () => {
      const now = head.getAttribute("aria-sort");
      const descending = now ? now === "ascending" : !column.text;
      const key = ({ row }) => column.value(row) ?? -1;
      lines.sort((a, b) => ((key(a) > key(b)) - (key(a) < key(b))) * (descending ? -1 : 1));
      heads.forEach((other) => other.removeAttribute("aria-sort"));
      head.setAttribute("aria-sort", descending ? "descending" : "ascending");
      body.replaceChildren(...lines.map(({ line }) => line));
    };
    return head;
  });
  heads[firstSort].click();
  return element("div", "card scroll", element("table", "", element("thead", "", element("tr", "", ...heads)), body));
}

// `draw(context, width)` runs whenever the width changes; `describe(x, y)` gives the tooltip.
function picture(parent, height, label, draw, describe) {
  const canvas = element("canvas");
  canvas.style.height = `${height}px`;
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", label);
  parent.append(canvas);
  const paint = () => {
    const context = canvas.getContext("2d");
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "11px system-ui, sans-serif";
    context.textBaseline = "middle";
    draw(context, canvas.clientWidth);
  };
  paint();
  new ResizeObserver(paint).observe(canvas);
  canvas.onmouseleave = () => (tip.hidden = true);
  canvas.onmousemove = (event) => {
    tip.textContent = describe(event.offsetX, event.offsetY) ?? "";
    tip.hidden = !tip.textContent;
    tip.style.left = `${Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${event.clientY + 14}px`;
  };
}

function label(context, text, x, y, align, tone = "--faint") {
  context.fillStyle = colour(tone);
  context.textAlign = align;
  context.fillText(text, x, y);
}

// Findings

function factsOf(finding) {
  const { stack, call_sites: sites, ...evidence } = finding.evidence;
  const { cause, host, pid, job, where, since_ns, cost_ns } = finding;
  const facts = { cause, host, pid, job, after_restart: finding.attempt || null, where, since_ns, cost_ns, ...evidence };
  const list = element("dl");
  for (const [key, value] of Object.entries(facts)) {
    if (value === null) continue;
    const text = Array.isArray(value) ? value.join("\n") : key.endsWith("_ns") ? duration(value) : String(value);
    const width = Array.isArray(value) || text.length > 45 ? "wide" : "";
    list.append(element("dt", width, key.replace(/_ns$/, "").replaceAll("_", " ")), element("dd", width, text));
  }
  const siteColumns = [
    { title: "time per step", value: (site) => site.time_per_step_ns, show: duration },
    { title: "calls per step", value: (site) => site.calls_per_step },
    { title: "call", value: (site) => site.call, text: true },
    { title: "where", value: (site) => site.where, text: true },
  ];
  return [
    list,
    sites ? sortableTable(siteColumns, sites, 0) : null,
    stack ? element("details", "", element("summary", "", "stack"), stackOf(stack)) : null,
  ];
}

function showFindings() {
  const parent = section("findings", "Findings");
  if (report.verdict === "healthy")
    parent.append(element("div", "card", "No problem was found. Slowness that all ranks share is not judged."));
  for (const { decisive, reason, advice } of report.verdict === "cannot_judge" ? report.not_judged : []) {
    const title = element("p", "", element("span", "badge", "cannot judge"), `${reason}.`);
    if (decisive) parent.append(element("div", "card finding info", title, element("p", "", element("b", "", "Try: "), advice)));
  }
  report.findings.forEach((finding, index) => {
    const badge = element("span", "badge", `${finding.severity}: ${finding.rule}`);
    const advice = finding.advice ? element("p", "", element("b", "", "Try: "), finding.advice) : null;
    const title = element("summary", "", badge, finding.summary);
    const card = element("details", `card finding ${finding.severity}`, title, ...factsOf(finding), advice);
    card.open = index < OPEN_FINDINGS && finding.severity !== "info";
    parent.append(card);
  });
}

// Steps

// Where ranks share a row, each cell shows the latest of them, so that one among 1,024 still shows.
function heatRows(job) {
  const size = Math.ceil(job.ranks.length / HEAT_ROWS);
  return Array.from({ length: Math.ceil(job.ranks.length / size) }, (_, index) => {
    const ranks = job.ranks.slice(index * size, (index + 1) * size);
    const latest = (column) => ranks.reduce((a, b) => ((b.late_us[column] ?? -1) > (a.late_us[column] ?? -1) ? b : a));
    return { ranks, cells: job.columns.map((_, column) => latest(column)) };
  });
}

function showHeatmap(job, title, isBlamed) {
  const rows = heatRows(job);
  const rowHeight = Math.max(3, Math.min(18, Math.floor(320 / rows.length)));
  const [left, bottom] = [64, rows.length * rowHeight + 6];
  const full = job.ranks[0].step_ns / 3;
  const shared = rows[0].ranks.length > 1 ? ` Each row shows the latest of ${rows[0].ranks.length} ranks.` : "";
  const note = `Time over its own work beyond the typical rank's. Full colour is a third of a step, ${duration(full)}.${shared}`;
  const card = element("div", "card");
  let cellWidth;
  section("heatmap", `Who was late, by step${title}`, note).append(card);

  const draw = (context, width) => {
    const named = [];
    cellWidth = (width - left) / job.columns.length;
    rows.forEach(({ cells }, y) =>
      cells.forEach((row, x) => {
        const late = row.late_us[x];
        const from = Math.round(left + x * cellWidth);
        const gap = cellWidth > 8 && rowHeight > 8 ? 1 : 0;
        context.fillStyle = late === null ? "#8884" : `rgba(214, 60, 30, ${0.03 + 0.97 * Math.min((late * 1e3) / full, 1) ** 1.3})`;
        context.fillRect(from, 6 + y * rowHeight, Math.round(left + (x + 1) * cellWidth) - from - gap, rowHeight - gap);
      }),
    );
    const name = (row, y, tone) => {
      if (!row || named.some((other) => Math.abs(other - y) * rowHeight < 14)) return;
      named.push(y);
      label(context, rankName(row), left - 6, 6 + (y + 0.5) * rowHeight, "right", tone);
    };
    rows.forEach(({ ranks }, y) => name(ranks.find(isBlamed), y, "--error"));
    rows.forEach(({ ranks }, y) => y % (rowHeight < 14 ? 8 : 1) || name(ranks[0], y));
    for (let x = 0; left + x * cellWidth < width - 60; x += Math.ceil(90 / cellWidth))
      label(context, `step ${job.columns[x]}`, left + x * cellWidth, bottom + 10, "left");
  };
  const describe = (x, y) => {
    const column = Math.floor((x - left) / cellWidth);
    const row = rows[Math.floor((y - 6) / rowHeight)]?.cells[column];
    if (!row) return null;
    const late = row.late_us[column] === null ? "not compared" : `${duration(row.late_us[column] * 1e3)} late`;
    return `${rankName(row)} on ${row.host}, step ${job.columns[column]}: ${late}`;
  };
  picture(card, bottom + 18, "Lateness of each rank in each step", draw, describe);
}

function showBreakdown(job, title, isBlamed) {
  const longest = largest(job.ranks.map((row) => row.step_ns));
  const parts = report.parts.filter(([key]) => job.ranks.some((row) => row[`${key}_ns`] >= 50e3));
  const ms = (ns) => (ns / 1e6).toFixed(1);
  const piece = (row, [key, name, tone]) => {
    const made = element("span");
    made.style.cssText = `width: ${(100 * row[`${key}_ns`]) / longest}%; background: ${tone}`;
    made.title = name;
    return made;
  };
  const bar = (_, row) => element("div", "bar", ...parts.map((part) => piece(row, part)));
  const columns = [
    { title: "rank", value: (row) => row.rank, text: true },
    { title: "host", value: (row) => row.host, text: true },
    { title: "late", value: (row) => row.late_ns, show: ms },
    { title: "step", value: (row) => row.step_ns, show: ms },
    { title: "breakdown", value: (row) => row.step_ns - row.wait_ns, show: bar },
    ...parts.map(([key, name, swatch]) => ({ title: name, value: (row) => row[`${key}_ns`], show: ms, swatch })),
  ];
  if (job.ranks.some((row) => row.between_steps_ns >= Math.max(row.step_ns / 100, 50e3)))
    columns.push({ title: "between steps", value: (row) => row.between_steps_ns, show: ms });
  const inferred = job.steps_inferred ? " A step here runs from one wait for a collective to the next." : "";
  section("steps", `Where the mean step went${title}`, `In ms, after warm-up. The rank that waits least holds up the others.${inferred} ${job.bound_sentence}`.trim())
    .append(sortableTable(columns, job.ranks, 2, (row) => (isBlamed(row) ? "blamed" : "")));
}

function showJob(job) {
  const restart = job.attempt ? `, after restart ${job.attempt}` : "";
  const title = report.jobs.length > 1 ? `: job ${job.job ?? "without a name"}${restart}` : "";
  const isBlamed = (row) =>
    report.findings.some(({ severity, pid, host }) => severity !== "info" && pid === row.pid && host === row.host);
  if (job.ranks.length > 1) showHeatmap(job, title, isBlamed);
  if (job.ranks.length > 0) showBreakdown(job, title, isBlamed);
}

// Devices

function lineOf(series) {
  const flat = series.ms_and_thousandths;
  const points = Array.from({ length: flat.length / 2 }, (_, i) => [flat[2 * i] / 1e3, flat[2 * i + 1] / 1e3]);
  const mean = points.reduce((sum, [, value]) => sum + value, 0) / points.length;
  return { name: `${series.host} ${series.device}`, points, mean };
}

// All devices share a chart, and the one furthest from the median is drawn on top and named.
function showChart(parent, name, unit, lines) {
  const median = lines.map((line) => line.mean).sort((a, b) => a - b)[lines.length >> 1];
  const odd = lines.reduce((a, b) => (Math.abs(b.mean - median) > Math.abs(a.mean - median) ? b : a));
  const top = largest(lines.map((line) => largest(line.points.map(([, value]) => value)))) * 1.05 || 1;
  const end = report.end_ns / 1e9 || 1;
  const number = (value) => Number(value.toPrecision(3)).toLocaleString("en", { maximumFractionDigits: 4 });
  const note = lines.length > 1 ? `${lines.length} devices; furthest from the median: ${odd.name}` : odd.name;
  const card = element("div", "card", element("h3", "", `${name} (${unit})`), element("p", "note", note));
  let place;
  parent.append(card);

  const draw = (context, width) => {
    place = ([time, value]) => [48 + (time / end) * (width - 52), 116 - (value / top) * 110];
    for (const value of [0, top / 2.1, top / 1.05]) {
      context.fillStyle = colour("--line");
      context.fillRect(48, place([0, value])[1], width - 52, 1);
      label(context, number(value), 42, place([0, value])[1], "right");
    }
    label(context, "0", 48, 128, "left");
    label(context, duration(report.end_ns), width - 4, 128, "right");
    for (const line of [...lines.filter((other) => other !== odd), odd]) {
      context.strokeStyle = line === odd ? "#d63c1e" : `rgba(76, 143, 214, ${Math.max(0.1, 2 / lines.length)})`;
      context.lineWidth = line === odd ? 2 : 1;
      context.lineCap = "round";
      context.beginPath();
      context.moveTo(...place(line.points[0]));
      line.points.forEach((point) => context.lineTo(...place(point)));
      context.stroke();
    }
  };
  const describe = (x, y) => {
    let nearest = { distance: 20 };
    for (const line of lines)
      for (const point of line.points) {
        const distance = Math.hypot(place(point)[0] - x, place(point)[1] - y);
        if (distance < nearest.distance) nearest = { distance, text: `${line.name}: ${number(point[1])} ${unit}` };
      }
    return nearest.text;
  };
  picture(card, 136, name, draw, describe);
}

function showCharts() {
  const all = (report.series ?? []).filter((series) => series.ms_and_thousandths.some((value, i) => i % 2 && value));
  if (!all.length) return;
  const parent = element("div", "charts");
  section("charts", "NICs and GPUs", "These count for a whole port or GPU, not only for this job.").append(parent);
  for (const name of new Set(all.map((series) => series.chart))) {
    const own = all.filter((series) => series.chart === name);
    showChart(parent, name, own[0].unit, own.map(lineOf));
  }
}

// The rest

function showPlaces() {
  const places = [...(report.places ?? [])].sort((a, b) => a.count - b.count);
  if (!places.length) return;
  const parent = section("stacks", "Where the ranks were last seen", "Ranks in the same place are shown once, the fewest first.");
  places.forEach((place, index) => {
    const card = element("details", "card", element("summary", "", `${place.ranks}: ${place.state}`), stackOf(place.stack));
    card.open = index < 2;
    parent.append(card);
  });
}

function showNotCovered() {
  const lines = ["which kernels ran on the GPU, and when: only the host's calls and polls are seen", ...report.not_covered];
  section("not-covered", "Not covered").append(element("ul", "", ...lines.map((line) => element("li", "", line))));
}

document.getElementById("extent").textContent =
  `${plural(report.ranks, "rank")} on ${plural(report.hosts, "host")}, ${duration(report.end_ns)}`;
showFindings();
report.jobs.forEach(showJob);
showCharts();
showPlaces();
showNotCovered();
