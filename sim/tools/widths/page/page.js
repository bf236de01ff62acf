"use strict";

// Where a key moves to in a list, or undefined for a key that does not move.
function moved(list, from, key, steps) {
  const step = { ...steps, Home: -list.length, End: list.length }[key];
  return step && list[Math.max(0, Math.min(list.length - 1, list.indexOf(from) + step))];
}

function element(name, ...children) {
  const made = document.createElement(name);
  made.append(...children); // strings become text
  return made;
}

// Scrolls a row's own pane, and never the window.
function reveal(row) {
  const pane = row.closest(".pane");
  const top = row.getBoundingClientRect().top - pane.getBoundingClientRect().top;
  const hidden = top < pane.querySelector("thead").offsetHeight;
  if (hidden || top + row.offsetHeight > pane.clientHeight) {
    pane.scrollTop += top - pane.clientHeight / 3;
  }
}

// Lights a line with its instructions: the one pointed at, or else the one last chosen.
function link(panel) {
  const rowsOf = new Map();
  for (const row of panel.querySelectorAll("[data-line]")) {
    if (!rowsOf.has(row.dataset.line)) rowsOf.set(row.dataset.line, []);
    rowsOf.get(row.dataset.line).push(row); // the source line comes first
  }
  const family = (row) => rowsOf.get(row.dataset.line) ?? [row];
  const marked = { lit: [], pinned: [] };

  function mark(name, rows) {
    for (const row of marked[name]) row.classList.remove(name);
    for (const row of rows) row.classList.add(name);
    marked[name] = rows;
  }

  function light(rows) {
    if (rows === marked.lit) return;
    mark("lit", rows);
    const facts = JSON.parse(rows[0]?.dataset.facts ?? '[["No source line", ""]]');
    panel.querySelector(".facts")?.replaceChildren(
      ...facts.map(([name, value]) => element("div", element("dt", name), element("dd", value))),
    );
  }

  function choose(row) {
    const rows = family(row);
    mark("pinned", rows);
    light(rows);
    const other = rows[row === rows[0] ? 1 : 0];
    if (other) reveal(other);
  }

  for (const pane of panel.querySelectorAll(".pane")) {
    const wanted = pane.matches(".source") ? "tr[data-line]" : "tbody tr:not(.block)";
    const rows = [...pane.querySelectorAll(wanted)];
    // A pane is one stop of the Tab key, however many rows it has.
    let stop = pane.querySelector("[data-hottest]") ?? rows[0];
    for (const row of rows) row.tabIndex = row === stop ? 0 : -1;
    pane.addEventListener("focusin", ({ target }) => {
      if (!target.matches(wanted)) return;
      stop.tabIndex = -1;
      stop = target;
      stop.tabIndex = 0;
      choose(target);
    });
    pane.addEventListener("mouseover", ({ target }) => {
      const row = target.closest(wanted);
      light(row ? family(row) : marked.pinned);
    });
    pane.addEventListener("mouseleave", () => light(marked.pinned));
    pane.addEventListener("keydown", (event) => {
      const steps = { ArrowUp: -1, ArrowDown: 1, PageUp: -20, PageDown: 20 };
      const next = moved(rows, stop, event.key, steps);
      if (!next) return;
      event.preventDefault();
      next.focus();
    });
  }

  const hottest = panel.querySelector("[data-hottest]");
  if (hottest) {
    choose(hottest);
    reveal(hottest);
  }
}

const tabs = [...document.querySelectorAll('[role="tab"]')];
const linked = new Set();

function show(chosen) {
  const panelOf = (tab) => document.getElementById(tab.getAttribute("aria-controls"));
  for (const tab of tabs) {
    tab.setAttribute("aria-selected", tab === chosen);
    tab.tabIndex = tab === chosen ? 0 : -1;
    panelOf(tab).hidden = tab !== chosen;
  }
  if (!linked.has(chosen)) link(panelOf(chosen));
  linked.add(chosen);
}

for (const tab of tabs) {
  tab.addEventListener("click", () => show(tab));
  tab.addEventListener("keydown", (event) => {
    const next = moved(tabs, tab, event.key, { ArrowLeft: -1, ArrowRight: 1 });
    if (!next) return;
    event.preventDefault();
    show(next);
    next.focus();
  });
}
document.body.classList.add("scripted");
if (tabs.length) show(tabs.find((tab) => tab.matches('[aria-selected="true"]')) ?? tabs[0]);
