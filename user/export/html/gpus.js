// Where the time of a job's GPUs went, in a trace that has their kernels.

const GPU_SHARES = [
  ["computing", "#4c8fd6"],
  ["communication", "#e8912d"],
  ["copying", "#2fa58a"],
  ["idle", "#b9c1cc"],
];

function gpuBar(row) {
  const bar = element("div", "bar");
  for (const [name, tone] of GPU_SHARES) {
    const piece = element("span");
    piece.style.background = tone;
    piece.style.flexGrow = row[`${name}_ns`] / (row.span_ns || 1);
    bar.append(piece);
  }
  return bar;
}

function showGpus(job, title, isBlamed) {
  const percent = (share) => `${(100 * share).toFixed(1)}%`;
  const columns = [
    { title: "rank", value: (row) => row.rank, text: true },
    { title: "GPU", value: (row) => row.device, show: (device, row) => `${device}${row.model ? `, ${row.model}` : ""}`, text: true },
    { title: "time", value: (row) => row.span_ns, show: duration },
    { title: "", value: (row) => row.computing_ns, show: (_, row) => gpuBar(row) },
    ...GPU_SHARES.map(([name, swatch]) => ({ title: name, swatch, value: (row) => row[`${name}_ns`] / (row.span_ns || 1), show: percent })),
    { title: "kernels", value: (row) => row.kernel_time_ratio, show: (ratio) => `${ratio.toFixed(2)} ×` },
  ];
  const pace = job.gpus.some((row) => row.kernel_time_ratio) ? " Under kernels is their time over that on the typical peer." : "";
  const note = `From each GPU's first work to its last. Communication counts while nothing computes, and includes waiting for peers.${pace}`;
  section("gpus", `Where the GPU's time went${title}`, note).append(sortableTable(columns, job.gpus, 0, (row) => (isBlamed(row) ? "blamed" : "")));
  if (!job.gpu_idle.length) return;

  const idle = job.gpus.reduce((sum, row) => sum + row.idle_ns, 0) / job.gpus.length || 1;
  const causes = [
    { title: "idle", value: (row) => row.idle_ns, show: duration },
    { title: "share", value: (row) => row.idle_ns / idle, show: percent },
    ...["part", "resource", "range", "where"].map((key) => ({ title: key, value: (row) => row[key], text: true })),
  ].filter((column) => job.gpu_idle.some((row) => column.value(row) !== null));
  const meaning = "For the mean GPU. Where it says queued, the next work was already launched.";
  section("gpu-idle", `What the host did while the GPU was idle${title}`, meaning).append(sortableTable(causes, job.gpu_idle, 0));
}
