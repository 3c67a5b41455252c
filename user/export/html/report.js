// Builds the page from the report's JSON.

const OPEN_FINDINGS = 3;

// Findings

function factsOf(finding) {
  const { stack, call_sites: sites, ...evidence } = finding.evidence;
  const { cause, host, pid, job, where, since_ns, cost_ns } = finding;
  const gain = finding.gain_per && `${duration(finding.gain_ns)} ${finding.gain_per === "run" ? "of the run" : "a step"} (${finding.gain_percent}%)`;
  const action = finding.action === "unknown" ? null : finding.action;
  const facts = { cause, host, pid, job, after_restart: finding.attempt || null, where, since_ns, cost_ns, gain, action, ...evidence };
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
    stack ? stackOf(stack, finding.own_frame) : null,
  ];
}

function showFindings() {
  const parent = section("findings", "Findings");
  if (report.verdict === "healthy")
    parent.append(element("div", "card", `No problem was found.${report.sampled ? "" : " No Python was sampled, so slow code that all ranks share would not show."}`));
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

// Jobs

function showJob(job) {
  const restart = job.attempt ? `, after restart ${job.attempt}` : "";
  const title = report.jobs.length > 1 ? `: job ${job.job ?? "without a name"}${restart}` : "";
  const isBlamed = (row) =>
    report.findings.some(({ severity, pid, host }) => severity !== "info" && pid === row.pid && host === row.host);
  if (job.turns) showTurns(job, title);
  if (job.ranks.length > 1) showHeatmap(job, title, isBlamed);
  if (job.ranks.length > 0) showBreakdown(job, title, isBlamed);
  if (job.gpus.length > 0) showGpus(job, title, isBlamed);
  if (job.lines.length > 0) showLines(job, title);
  if (job.flames) showFlames(job, title);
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
    const card = element("details", "card", element("summary", "", `${place.ranks}: ${place.state}`), stackOf(place.stack, place.own_frame));
    card.open = index < 2;
    parent.append(card);
  });
}

function showNotCovered() {
  const kernels = "which kernels ran on the GPU, and when: only the host's calls and polls are seen";
  const lines = report.jobs.some((job) => job.gpus.length) ? report.not_covered : [kernels, ...report.not_covered];
  section("not-covered", "Not covered").append(element("ul", "", ...lines.map((line) => element("li", "", line))));
}

document.getElementById("extent").textContent =
  `${plural(report.ranks, "rank")} on ${plural(report.hosts, "host")}, ${duration(report.end_ns)}`;
showFindings();
report.jobs.forEach(showJob);
showCharts();
showPlaces();
showNotCovered();
