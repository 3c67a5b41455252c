// A flame graph for each rank, which can show how it differs from its peers.

const FLAME_ROW = 17;

// The time in each frame and all that it calls: in ns a step, or in all if there are no steps.
function totalsOf(job, flame) {
  const totals = new Float64Array(job.frames.length);
  const flat = flame.frames_and_us;
  for (let i = 0; i < flat.length; i += 2)
    for (let frame = flat[i]; frame >= 0; frame = job.frames[frame][0]) totals[frame] += (1e3 * flat[i + 1]) / (flame.steps || 1);
  return totals;
}

function medianOf(graphs) {
  return graphs[0].map((_, frame) => graphs.map((totals) => totals[frame]).sort((a, b) => a - b)[(graphs.length - 1) >> 1]);
}

// Folded, a run of library frames keeps only its first, which is the one that the user's code called.
function treeOf(job, totals, peers, folded) {
  const root = { name: "all", place: "", ns: 0, peers: 0, children: new Map() };
  const nodes = [];
  const hasOwnCaller = [];
  const anyOwn = job.frames.some(([, , , , isOwn], index) => isOwn && totals[index]);
  job.frames.forEach(([caller, name, file, line, isOwn], index) => {
    const parent = nodes[caller] ?? root;
    hasOwnCaller[index] = caller >= 0 && job.frames[caller][4];
    if (caller < 0) [root.ns, root.peers] = [root.ns + totals[index], root.peers + (peers?.[index] ?? 0)];
    nodes[index] = parent;
    if (folded && anyOwn && !isOwn && !hasOwnCaller[index]) return;
    const place = line ? `${file}:${line}` : file;
    const key = `${name} ${place}`;
    if (!parent.children.has(key)) parent.children.set(key, { name, place, isOwn, ns: 0, peers: 0, children: new Map() });
    nodes[index] = parent.children.get(key);
    nodes[index].ns += totals[index];
    nodes[index].peers += peers?.[index] ?? 0;
  });
  return root;
}

function layOut(node, x, width, depth, boxes) {
  if (width < 0.001) return boxes;
  boxes.push({ node, x, width, depth });
  for (const child of [...node.children.values()].sort((a, b) => b.ns - a.ns)) {
    layOut(child, x, (width * child.ns) / node.ns, depth + 1, boxes);
    x += (width * child.ns) / node.ns;
  }
  return boxes;
}

function toneOf(node, compared) {
  if (!compared) return node.isOwn ? "#f2b661" : "#b4c6db";
  const change = (node.ns - node.peers) / Math.max(node.ns, node.peers);
  return `hsl(${change > 0 ? 8 : 212} ${Math.round(85 * Math.abs(change))}% ${Math.round(86 - 18 * Math.abs(change))}%)`;
}

function drawFlame(parent, root, { compared, unit, zoom }) {
  const boxes = layOut(root, 0, 1, 0, []);
  const shortName = ({ name, place }) => (place ? `${name} (${place.split("/").pop()})`.trim() : name);
  let pixels;
  const draw = (context, width) => {
    pixels = width;
    for (const box of boxes) {
      const [x, y, w] = [box.x * width, box.depth * FLAME_ROW, box.width * width - 1];
      context.fillStyle = toneOf(box.node, compared);
      context.fillRect(x, y, Math.max(w, 0.5), FLAME_ROW - 1);
      if (w < 24) continue;
      context.save();
      context.beginPath();
      context.rect(x, y, w - 2, FLAME_ROW);
      context.clip();
      context.fillStyle = "#1b2430";
      context.fillText(`${shortName(box.node)}  ${duration(box.node.ns)}`, x + 3, y + FLAME_ROW / 2);
      context.restore();
    }
  };
  const nodeAt = (x, y) =>
    boxes.find((box) => box.depth === Math.floor(y / FLAME_ROW) && x >= box.x * pixels && x < (box.x + box.width) * pixels)?.node;
  const describe = (x, y) => {
    const node = nodeAt(x, y);
    return node && `${node.name} ${node.place}: ${duration(node.ns)}${unit}${compared ? `, and ${duration(node.peers)} on its peers` : ""}`;
  };
  parent.replaceChildren();
  picture(parent, (largest(boxes.map((box) => box.depth)) + 1) * FLAME_ROW, "Flame graph", draw, describe);
  parent.firstChild.onclick = (event) => zoom(nodeAt(event.offsetX, event.offsetY));
}

function checkbox(text, checked) {
  const box = Object.assign(element("input"), { type: "checkbox", checked });
  return [box, element("label", "", box, text)];
}

function showFlames(job, title) {
  const graphs = job.flames.map((flame) => totalsOf(job, flame));
  const nameOf = (flame) => `${flame.of_workers ? "workers of " : ""}${rankName(flame)}`;
  const blamed = job.flames.findIndex((flame) => report.findings.some(({ severity, rank, pid }) => severity !== "info" && pid === flame.pid && rank === flame.rank));
  const choice = element("select", "", ...job.flames.map((flame) => element("option", "", nameOf(flame))));
  const [compare, compareLabel] = checkbox("difference from its peers: red is more, blue is less", blamed >= 0);
  const [unfold, unfoldLabel] = checkbox("all library frames", false);
  const graph = element("div");
  const drawn = job.flames.filter((flame) => !flame.of_workers).length;
  const some = drawn < job.ranks.length ? ` ${drawn} of the ${job.ranks.length} ranks are here; report --rank chooses others.` : "";
  const note = `By wall clock, running or waiting. Callers are above, and your own code is orange. Click a frame to zoom in, and the top one to zoom out.${some}`;

  const redraw = () => {
    const flame = job.flames[choice.selectedIndex];
    const peers = graphs.filter((_, index) => job.flames[index] !== flame && job.flames[index].of_workers === flame.of_workers);
    const compared = compare.checked && peers.length > 0;
    const root = treeOf(job, graphs[choice.selectedIndex], compared ? medianOf(peers) : null, !unfold.checked);
    const show = (top) => drawFlame(graph, top, { compared, unit: flame.steps ? " a step" : "", zoom: (node) => node && show(node === top ? root : node) });
    compareLabel.hidden = !peers.length;
    show(root);
  };
  choice.setAttribute("aria-label", "Whose flame graph");
  choice.selectedIndex = Math.max(blamed, 0);
  choice.onchange = compare.onchange = unfold.onchange = redraw;
  section("flames", `Flame graph${title}`, note).append(element("div", "card", element("p", "controls", choice, compareLabel, unfoldLabel), graph));
  redraw();
}
