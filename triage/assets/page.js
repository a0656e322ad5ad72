// Fills in the table of findings from the JSON that triage/report/page.cpp puts into the page.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const COLUMNS = {state: "state", title: "title", harm: "harm", stage: "stage", op_count: "ops", hits: "hits", id: "id"};
const FILTERS = ["state", "harm", "stage"];
const PAGE = 200;
const view = {column: null, direction: 1, limit: PAGE, open: new Set([location.hash.slice(1)])};

const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const shownValue = (finding, field) =>
  field === "harm" ? finding.harm.replaceAll("_", " ") : String(finding[field] ?? "native");

// Only a web address becomes a link, because the text comes from a file that anyone may have written.
const withLinks = (text) => text.split(/(https:\/\/[^\s)]*[^\s).,])/).map((part, i) => i % 2 ? html("a", {href: part}, part) : part);

function details(finding) {
  const versions = Object.entries(finding.versions).map(([version, verdict]) => `${verdict} on ${version}`);
  const source = (name, text) => text ? [html("h3", {}, name), html("pre", {}, text)] : [];
  const folded = (name, text) => text ? html("details", {}, html("summary", {}, name), html("pre", {}, text)) : null;
  const [repro, interpreter] = (finding.repro ?? "").split(/\n(?=# Everything from here to the last line)/);
  const found = `Found on ${finding.backend}, ${finding.device}${finding.torch ? `, PyTorch ${finding.torch}` : ""}`;
  return html("tr", {class: "details"}, html("td", {colspan: shownColumns()},
    finding.explanation.map((paragraph) => html("p", {}, withLinks(paragraph))),
    html("p", {class: "hint"}, `${[found, ...versions].join("; ")}. Its id is ${finding.id}.`),
    finding.marks.map((mark) => html("p", {}, html("b", {}, `Marked ${mark.state}. `), mark.note)),
    html("h3", {}, "To see it for yourself"), html("pre", {class: "command"}, finding.command ?? ""),
    // The script's docstring repeats the explanation above.
    source("repro.py", repro.replace(/^"""(?:(?!""")[^\\]|\\[^])*\n"""\n/, "")),
    folded("The rest of repro.py, which runs Triton's interpreter", interpreter),
    source("Traceback", finding.exception?.traceback),
    html("div", {class: "side-by-side"},
      finding.outline ? dataflow(finding.outline, finding.tensor) : null,
      finding.errors ? errorPlot(finding.errors) : null),
    folded("case.prog", finding.program)));
}

// A narrow window hides some columns, and a cell that spans more than are left would add others.
function shownColumns() {
  return [...byId("columns").children].filter((header) => header.offsetParent !== null).length;
}

function titleOf(finding) {
  const name = finding.causes.find((each) => finding.title.endsWith(` [${each}]`));
  const words = name ? finding.title.slice(0, -name.length - 3) : finding.title;
  const parts = words.split("`").map((part, i) => i % 2 ? html("code", {}, part) : part);
  return [...parts, name ? html("span", {class: "cause"}, name) : null];
}

function showTested() {
  const backends = new Map();
  for (const run of data.runs) {
    const engines = run.tested.engines || "an earlier release of gradiff";
    const totals = backends.get(engines) ?? new Map(run.tested.backends.map((name) => [name, 0]));
    for (const [name, comparisons] of Object.entries(run.counts.conclusive)) totals.set(name, (totals.get(name) ?? 0) + comparisons);
    backends.set(engines, totals);
  }
  for (const [engines, totals] of backends) {
    const listed = [...totals].map(([name, comparisons]) => `${name} (${count(comparisons)})`).join(", ");
    byId("tested").append("Tested with ", html("b", {}, engines), `. Comparisons by backend: ${listed || "none"}.`, html("br", {}));
  }
}

function showReach() {
  const SHOWN = 15, SMALLEST = 200;
  const files = data.reach.files.filter((each) => each.lines >= SMALLEST)
    .sort((a, b) => a.reached / a.lines - b.reached / b.lines || b.lines - a.lines);
  if (!files.length) return;
  const table = (rows) => html("table", {class: "reach"}, rows.map(({file, lines, reached}) => html("tr", {},
    html("td", {}, html("code", {}, file.replace(/^torch\//, ""))),
    html("td", {class: "lines"}, `${count(reached)} of ${count(lines)}`),
    html("td", {class: "share"}, html("meter", {value: reached, max: lines}), ` ${Math.floor(100 * reached / lines)}%`))));
  const folded = (caption, rows) => rows.length ? html("details", {}, html("summary", {}, caption), table(rows)) : "";
  const entered = files.filter((each) => each.reached), others = files.filter((each) => !each.reached);
  byId("reach").hidden = false;
  byId("reach").append(
    html("p", {class: "hint"}, `The lines that ran in each file of PyTorch ${data.reach.torch} that has at least ${SMALLEST}. ` +
      "To aim a campaign at a file, give it to --focus."),
    table(entered.slice(0, SHOWN)),
    folded(`The other ${counted(entered.length - SHOWN, "file")}`, entered.slice(SHOWN)),
    folded(`${counted(others.length, "file")} in which no line ran, such as those for other devices`, others));
}

function row(finding) {
  const isOpen = view.open.has(finding.id);
  const cells = Object.keys(COLUMNS).map((column) => html("td", {class: column},
    column === "title" ? html("button", {type: "button", "aria-expanded": isOpen}, titleOf(finding)) : shownValue(finding, column)));
  const line = html("tr", {class: `finding${finding.state === "new" ? " new" : ""}${isOpen ? " open" : ""}`}, cells);
  line.onclick = () => {
    const opens = line.classList.toggle("open");
    line.querySelector("button").setAttribute("aria-expanded", opens);
    view.open[opens ? "add" : "delete"](finding.id);
    if (opens) line.after(details(finding));
    else line.nextSibling.remove();
  };
  return isOpen ? [line, details(finding)] : [line];
}

function matches(finding) {
  const text = [finding.id, finding.title, finding.blame, ...finding.causes, finding.program, ...finding.marks.map((mark) => mark.note)];
  return FILTERS.every((field) => !byId(field).value || shownValue(finding, field) === byId(field).value) &&
    text.join("\n").toLowerCase().includes(byId("search").value.toLowerCase());
}

function render() {
  const shown = data.findings.filter(matches);
  const {column, direction} = view;
  const key = (finding) => column === "harm" ? finding.harm_rank : finding[column];
  if (column) shown.sort((a, b) => direction * ((key(a) > key(b)) - (key(a) < key(b))));
  byId("rows").replaceChildren(...shown.slice(0, view.limit).flatMap(row));
  byId("shown").textContent = `${shown.length} of ${data.findings.length} findings`;
  byId("more").hidden = shown.length <= view.limit;
  for (const header of byId("columns").children) {
    header.setAttribute("aria-sort", header.className !== column ? "none" : direction > 0 ? "ascending" : "descending");
  }
}

function start() {
  const total = (field) => data.runs.reduce((sum, run) => sum + run.counts[field], 0).toLocaleString("en");
  const fresh = data.findings.filter((finding) => finding.state === "new").length;
  document.title = byId("heading").textContent = `gradiff: ${data.name}`;
  byId("totals").textContent = `${counted(data.findings.length, "finding")}, ${fresh} of them new, from ${total("programs")} programs ` +
    `and ${total("comparisons")} comparisons.${data.flaky ? ` ${data.flaky} more did not repeat, and are in flaky/.` : ""}`;
  showTested();
  showReach();
  for (const [caption, field] of [["Programs", "programs"], ["Compiler lines reached", "lines"], ["Findings", "findings"]]) {
    if (data.runs.some((run) => run.history.some((moment) => moment[field]))) byId("progress").append(overTime(caption, data.runs, field));
  }
  for (const field of FILTERS) {
    const values = [...new Set(data.findings.map((finding) => shownValue(finding, field)))].sort();
    byId(field).append(html("option", {value: ""}, "all"), ...values.map((value) => html("option", {value}, value)));
  }
  for (const [column, name] of Object.entries(COLUMNS)) {
    const header = html("th", {class: column}, html("button", {type: "button"}, name));
    header.onclick = () => {
      view.direction = view.column === column ? -view.direction : 1;
      view.column = column;
      render();
    };
    byId("columns").append(header);
  }
  byId("filters").oninput = render;
  byId("filters").onsubmit = (event) => event.preventDefault();
  byId("more").onclick = () => {
    view.limit += PAGE;
    render();
  };
  matchMedia("(max-width: 50rem)").onchange = render;
  render();
}

start();
