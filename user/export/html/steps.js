// Where the steps of a job went: over its run, by rank, and by line.

const HEAT_ROWS = 128;

const share = (part, whole) => `${Math.round((100 * part) / whole)}%`;

function describeRun({ run, requests }) {
  if (requests) {
    const times = ["p50", "p90", "p99", "longest"].map((key) => `${key} ${duration(requests[`${key}_ns`])}`);
    return `${plural(requests.count, "range")}: ${times.join(", ")}.`;
  }
  const others = [["start-up", run.startup_ns], ["pauses", run.pauses_ns]].filter(([, ns]) => ns >= run.total_ns / 100);
  const rest = others.map(([name, ns]) => `, ${name} ${share(ns, run.total_ns)}`).join("");
  return `Training took ${share(run.training_ns, run.total_ns)} of ${duration(run.total_ns)}${rest}.`;
}

// Long pauses are cut off at the top, or they would flatten all the other steps.
function showTurns(job, title) {
  const turns = job.turns.map(([number, mean, longest, isPause, isSlow]) => ({ number, isPause, isSlow, ns: isPause ? longest : mean }));
  const usual = largest(turns.filter((turn) => !turn.isPause).map((turn) => turn.ns));
  const top = Math.min(largest(turns.map((turn) => turn.ns)), 4 * usual) || largest(turns.map((turn) => turn.ns)) || 1;
  const [left, height, card] = [64, 130, element("div", "card")];
  const change = turns.findIndex((turn) => turn.isSlow);
  const marks = [change >= 0 ? " Orange is a lasting change." : "", turns.some((turn) => turn.isPause) ? " Red is a pause." : ""];
  let barWidth;
  section("turns", `Time of each ${job.unit}${title}`, describeRun(job) + marks.join("")).append(card);

  const draw = (context, width) => {
    const y = (ns) => 18 + height * (1 - Math.min(ns / top, 1));
    barWidth = (width - left) / turns.length;
    for (const ns of [0, top / 2, top]) {
      context.fillStyle = colour("--line");
      context.fillRect(left, y(ns), width - left, 1);
      label(context, ns ? duration(ns) : "0", left - 6, y(ns), "right");
    }
    let labelled = -Infinity;
    turns.forEach((turn, index) => {
      const x = left + index * barWidth;
      context.fillStyle = turn.isPause ? "#d63c1e" : turn.isSlow ? "#e8912d" : "#4c8fd6";
      context.fillRect(x, y(turn.ns), barWidth - (barWidth > 4), y(0) - y(turn.ns));
      const text = index === change ? `from ${job.unit} ${turn.number}` : turn.ns > top ? duration(turn.ns) : "";
      if (!text || x - labelled < (x > width - 80 ? 130 : 80)) return;
      labelled = x;
      label(context, text, x, 8, x > width - 80 ? "right" : "left", index === change ? "--warning" : "--error");
    });
    for (let index = 0; left + index * barWidth < width - 60; index += Math.ceil(90 / barWidth))
      label(context, String(turns[index].number), left + index * barWidth, y(0) + 12, "left");
  };
  const describe = (x) => {
    const turn = turns[Math.floor((x - left) / barWidth)];
    return turn && `${job.unit} ${turn.number}: ${duration(turn.ns)}`;
  };
  picture(card, height + 38, `The time of each ${job.unit}`, draw, describe);
}

function showLines(job, title) {
  const phases = Object.entries(job.phases).filter(([, ns]) => ns);
  const byPhase = phases.length ? ` By phase: ${phases.map(([key, ns]) => `${key.replace(/_ns$/, "")} ${duration(ns)}`).join(", ")}.` : "";
  const of = job.unit ? `the mean ${job.unit}${job.ranks.length > 1 ? " of all ranks" : ""}` : "the wall clock";
  const columns = [
    { title: "time", value: (line) => line.step_ns, show: duration },
    { title: "share", value: (line) => line.step_ns, show: (ns) => share(ns, job.step_ns) },
    { title: "mostly", value: (line) => report.parts.find(([key]) => key === line.part)[1], text: true },
    { title: "line", value: (line) => line.where, text: true },
  ];
  section("lines", `Top lines${title}`, `Of ${of}, ${duration(job.step_ns)}.${byPhase}`).append(sortableTable(columns, job.lines, 0));
}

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
