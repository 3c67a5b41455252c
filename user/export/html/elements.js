// What every part of the page is made of. Whatever came from a trace is only ever set as text.
"use strict";

const report = JSON.parse(document.getElementById("data").textContent);
const main = document.querySelector("main");
const tip = document.getElementById("tip");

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

// It opens at the user's frame, with what that called folded away above it.
function stackOf(frames, own) {
  const line = (frame) =>
    frame.python ? `${frame.function}  ${frame.file}:${frame.line}` : `${frame.function || frame.offset}  ${frame.file.split("/").pop()}`;
  const [inner, [first, ...outer]] = [frames.slice(0, own).map(line), frames.slice(own).map(line)];
  const folded = element("details", "note", element("summary", "", `${plural(own, "inner frame")}`), element("pre", "", inner.join("\n")));
  return element("div", "", own ? folded : null, element("pre", "", element("b", "", first ?? ""), ["", ...outer].join("\n")));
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
