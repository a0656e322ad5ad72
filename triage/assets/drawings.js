// Draws the SVG figures of the findings page: progress, errors and dataflow.
"use strict";

// Sets a DOM node's attributes and appends its children. A string child becomes a text node, so
// nothing from a program or an exception is ever parsed as markup.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child !== null));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function figure(caption, width, height, ...shapes) {
  return html("figure", {}, html("figcaption", {}, caption),
    svg("svg", {width, height, role: "img", "aria-label": caption}, ...shapes));
}

const PLOT = {width: 370, height: 170, left: 52, right: 358, top: 10, bottom: 140};

// Draws a plot's grid lines and labels. Each tick is a pair of a position from 0 to 1 and a label.
function axes(xTicks, yTicks) {
  return [
    ...yTicks.flatMap(([at, label]) => [
      svg("line", {class: "axis", x1: PLOT.left, x2: PLOT.right, y1: plotY(at), y2: plotY(at)}),
      svg("text", {x: PLOT.left - 6, y: plotY(at) + 4, "text-anchor": "end"}, label)]),
    ...xTicks.map(([at, label]) =>
      svg("text", {x: plotX(at), y: PLOT.bottom + 16, "text-anchor": at ? "end" : "start"}, label)),
  ];
}
const plotX = (at) => PLOT.left + at * (PLOT.right - PLOT.left);
const plotY = (at) => PLOT.bottom - at * (PLOT.bottom - PLOT.top);
const duration = (seconds) => seconds < 180 ? `${Math.round(seconds)} s` : `${Math.round(seconds / 60)} min`;

// Plots how one count, such as the number of findings, grew during a campaign. Each `gradiff fuzz`
// command in `runs` gets one line, plotted against the time since that command started.
function overTime(caption, runs, field) {
  const moments = runs.flatMap((run) => run.history);
  const end = moments.reduce((most, moment) => Math.max(most, moment.seconds), 1);
  const top = moments.reduce((most, moment) => Math.max(most, moment[field]), 1);
  const lines = runs.map((run) => svg("polyline", {
    class: "line",
    points: run.history.map((moment) => `${plotX(moment.seconds / end)},${plotY(moment[field] / top)}`).join(" "),
  }));
  return figure(caption, PLOT.width, PLOT.height,
    axes([[0, "0"], [1, duration(end)]], [[0, "0"], [1, top.toLocaleString("en")]]), lines);
}

// Plots errors.tsv, whose rows hold an element's rounding limit and its eager and compiled
// distances from float64.
function errorPlot(table) {
  const rows = table.trim().split("\n").slice(1).map((line) => line.split("\t").map(Number))
    .sort((a, b) => a[0] - b[0]);
  const exponents = rows.flat().filter((value) => value > 0 && isFinite(value)).map(Math.log10);
  if (!exponents.length) return null;
  const high = Math.ceil(Math.max(...exponents));
  const low = Math.max(high - 12, Math.floor(Math.min(...exponents)) - 1);
  const y = (value) => plotY(Math.min(1, Math.max(0, (Math.log10(value) - low) / (high - low))));
  const x = (index) => plotX(index / rows.length);
  const outline = rows.flatMap(([limit], i) => [`${x(i)},${y(limit)}`, `${x(i + 1)},${y(limit)}`]);
  const dots = (name, column) =>
    rows.map((row, i) => svg("circle", {class: name, cx: x(i + 0.5), cy: y(row[column]), r: name === "eager" ? 3 : 2.2}));
  const middle = Math.round((low + high) / 2);
  return figure("Distance from float64", PLOT.width, PLOT.height + 16,
    axes([[0, `${counted(rows.length, "element")}, by envelope`]],
      [[0, `≤ 1e${low}`], [(middle - low) / (high - low), `1e${middle}`], [1, `1e${high}`]]),
    svg("polygon", {class: "envelope", points: [`${x(0)},${PLOT.bottom}`, ...outline, `${PLOT.right},${PLOT.bottom}`].join(" ")}),
    dots("eager", 1), dots("compiled", 2),
    svg("text", {x: PLOT.left, y: PLOT.height + 6},
      svg("tspan", {class: "eager"}, "● eager"), svg("tspan", {class: "compiled", dx: 12}, "● compiled"),
      svg("tspan", {dx: 12}, "▆ what rounding explains")));
}

// Lays a program out with one row for each statement, and with each called function's body under
// its call. Returns the rows, the boxes around scopes and the dataflow edges.
function layOut(outline) {
  const rows = [], boxes = [], edges = [], globals = new Map();
  const visit = (nodes, depth, names) => {
    const source = (name) => names.get(name) ?? globals.get(name);
    for (const node of nodes) {
      const row = rows.length;
      const wrappers = (node.wrappers ?? []).join(" ");
      rows.push({text: `${node.text} ${wrappers}`.trim(), depth, results: names === globals ? node.results : []});
      if (node.params) {
        const inner = new Map(node.params.map((param, i) => [param, source(node.arguments[i])]));
        visit(node.body, depth + 1, inner);
        node.results.forEach((name, i) => names.set(name, inner.get(node.returns[i]) ?? globals.get(node.returns[i])));
      } else {
        for (const from of new Set(node.uses.map(source))) if (from !== undefined) edges.push([from, row]);
        node.results.forEach((name) => names.set(name, row));
        if (node.body) visit(node.body, depth + 1, names);
      }
      if (node.body) boxes.push({first: row, last: rows.length - 1, depth, kind: node.box});
    }
  };
  visit(outline, 0, globals);
  return {rows, boxes, edges};
}

function dataflow(outline, tensor) {
  const ROW = 26, INDENT = 14, CHARACTER = 7.3, LONGEST = 80;
  const {rows, boxes, edges} = layOut(outline);
  const gutter = 16 + Math.min(90, 5 * Math.max(0, ...edges.map(([from, to]) => to - from)));
  for (const row of rows) {
    row.wrong = row.results.includes(tensor.replace(/\.grad$/, ""));
    if (row.text.length > LONGEST) row.text = row.text.slice(0, LONGEST) + "…";
    if (row.wrong) row.text += `  ◀ ${tensor} diverges`;
  }
  const left = (depth) => gutter + 8 + depth * INDENT;
  const middle = (row) => row * ROW + ROW / 2 + 2;
  const width = Math.max(...rows.map((row) => left(row.depth) + row.text.length * CHARACTER + row.depth * 4)) + 16;
  return figure("Scopes and dataflow", width, rows.length * ROW + 6,
    boxes.map(({first, last, depth, kind}) => svg("rect", {
      class: `scope ${kind}`, rx: 5, x: left(depth) - 6, y: first * ROW + 4,
      width: width - left(depth) - depth * 4, height: (last - first + 1) * ROW - 2 - Math.min(depth, 3) * 2,
    })),
    edges.map(([from, to]) => {
      const bend = gutter - Math.min(gutter, 8 + 6 * (to - from));
      return svg("path", {class: "flow", d: `M${gutter},${middle(from)} C${bend},${middle(from)} ${bend},${middle(to)} ${gutter},${middle(to)} m-4,-3 l4,3 l-4,3`});
    }),
    rows.map((row, i) => svg("text", {class: row.wrong ? "code wrong" : "code", x: left(row.depth), y: middle(i) + 4}, row.text)));
}
