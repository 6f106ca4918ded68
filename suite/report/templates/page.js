"use strict";
const collator = new Intl.Collator(undefined, { numeric: true });
let sources;

// Numbers sort largest first and text from A, until the heading is selected again.
function sort(heading) {
  const body = heading.closest("table").tBodies[0];
  const cell = (row) => row.cells[heading.cellIndex];
  const numeric = [...body.rows].some((row) => cell(row).dataset.v);
  const key = (row) => (numeric ? cell(row).dataset.v : cell(row).textContent);
  const was = heading.getAttribute("aria-sort");
  const ascending = was ? was === "descending" : !numeric || heading.cellIndex === 0;
  const compare = numeric ? (a, b) => a - b : collator.compare;
  const order = (a, b) => !key(a) - !key(b) || (ascending ? 1 : -1) * compare(key(a), key(b));
  for (const row of [...body.rows].sort(order)) body.append(row);
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
}

// A word that names some columns of a table, and none of its lines, chooses those columns.
function filter(text) {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  const has = (node, word) => node.textContent.toLowerCase().includes(word);
  for (const table of document.querySelectorAll(".table table")) {
    const [headings, rows] = [[...table.rows[0].cells], [...table.tBodies[0].rows]];
    const across = words.filter(
      (word) => !rows.some((row) => has(row, word)) && headings.some((th) => has(th, word)),
    );
    const down = words.filter((word) => !across.includes(word));
    for (const row of rows) row.hidden = !down.every((word) => has(row, word));
    const labels = Number(table.className.slice(-1));
    headings.forEach((heading, index) => {
      const hidden = index >= labels && !across.every((word) => has(heading, word));
      if (hidden !== heading.hidden) for (const row of table.rows) row.cells[index].hidden = hidden;
    });
  }
}

function explain(number) {
  sources ??= JSON.parse(document.getElementById("sources").textContent);
  const [texts, seeds, values] = sources.groups[number];
  const [title, condition, config, head, tail] = texts.map((index) => sources.texts[index]);
  const show = (id, text) => (document.getElementById(`source-${id}`).textContent = text);
  show("title", title);
  show("condition", condition);
  show("command", head ? `${head}${tail}${seeds}]'` : "It was trained elsewhere.");
  show("config", config ? JSON.stringify(JSON.parse(config), null, 2) : "Not in the table.");
  const columns = sources.columns.map((name, at) => [name, values[at]]).filter(([, v]) => v);
  const lines = seeds.map((seed, at) => [seed, ...columns.map(([, v]) => v[at] ?? "failed")]);
  const table = document.getElementById("source-seeds");
  table.replaceChildren();
  for (const line of [["seed", ...columns.map(([name]) => name)], ...lines]) {
    const row = table.insertRow();
    for (const value of line) row.insertCell().textContent = value;
  }
  document.querySelector("dialog").showModal();
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("th button")) sort(target.parentNode);
  else if (target.matches("td button")) explain(target.value);
});
document.querySelector("input").addEventListener("input", ({ target }) => filter(target.value));
