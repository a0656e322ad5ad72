// Fills in the table of findings from the JSON that triage/report/page.cpp puts into the page.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const COLUMNS = {id: "id", state: "state", kind: "kind", first_backend: "first backend", op_count: "ops", hits: "hits", title: "title"};
const FILTERS = ["state", "kind", "first_backend"];
const PAGE = 200;
const view = {column: null, direction: 1, limit: PAGE, open: new Set([location.hash.slice(1)])};

function details(finding) {
  const versions = Object.entries(finding.versions).map(([version, verdict]) => `${verdict} on ${version}`);
  const source = (name, text) => text ? [html("h3", {}, name), html("pre", {}, text)] : [];
  return html("tr", {class: "details"}, html("td", {colspan: Object.keys(COLUMNS).length},
    finding.explanation.map((paragraph) => html("p", {}, paragraph)),
    html("p", {class: "hint"}, [`Found on ${finding.backend}, ${finding.device} ${finding.torch}`.trim(), ...versions].join("; ")),
    finding.marks.map((mark) => html("p", {}, html("b", {}, `Marked ${mark.state}. `), mark.note)),
    html("div", {class: "side-by-side"},
      finding.outline ? dataflow(finding.outline, finding.tensor) : null,
      finding.errors ? errorPlot(finding.errors) : null),
    source("repro.py", finding.repro), source("case.prog", finding.program)));
}

function row(finding) {
  const isOpen = view.open.has(finding.id);
  const cells = Object.keys(COLUMNS).map((column) => html("td", {class: column},
    column === "title" ? html("button", {type: "button", "aria-expanded": isOpen}, finding.title) : String(finding[column])));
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
  const text = [finding.id, finding.title, finding.blame, finding.program, ...finding.marks.map((mark) => mark.note)];
  return FILTERS.every((field) => !byId(field).value || finding[field] === byId(field).value) &&
    text.join("\n").toLowerCase().includes(byId("search").value.toLowerCase());
}

function render() {
  const shown = data.findings.filter(matches);
  const {column, direction} = view;
  if (column) shown.sort((a, b) => direction * ((a[column] > b[column]) - (a[column] < b[column])));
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
  byId("totals").textContent = `${data.findings.length} findings, ${fresh} of them new, from ${total("programs")} programs ` +
    `and ${total("comparisons")} comparisons.${data.flaky ? ` ${data.flaky} more did not repeat, and are in flaky/.` : ""}`;
  for (const [caption, field] of [["Programs", "programs"], ["Compiler lines reached", "lines"], ["Findings", "findings"]]) {
    if (data.runs.some((run) => run.history.some((moment) => moment[field]))) byId("progress").append(overTime(caption, data.runs, field));
  }
  for (const field of FILTERS) {
    const values = [...new Set(data.findings.map((finding) => finding[field]))].sort();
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
  render();
}

start();
