// A page's lists, with their search, filters and keys, the panel beside them, and their printing.
//
// A list has a `name`, a `title`, a sentence `about` it, `columns`, `rows()` and, for each row, the
// `subject(row)` that is searched and shown in the panel: { kind, place }. Its `filters`, if any,
// map a flag's name to a test of a row. Only one page of rows is ever in the document.

import { byId, count, counted, element, hint, isolated } from "./elements.js";
import { HAS_WORDS, IS_EXACT, folded, searchFor } from "./tables.js";

const PAGE_SIZE = 20;
const MOST_PRINTED_ROWS = 10_000; // about 170 pages; a browser needs minutes for many more
const collator = new Intl.Collator("en", { numeric: true });
const [searchBox, tableNode, panel] = ["search", "table", "panel"].map(byId);

let page = null; // what showLists was given
const found = new Map(); // for each list, the rows that fit the search, best first, and their best score
const view = { list: null, score: null, filters: new Set(), column: null, direction: 1, rows: [], chosen: 0 };
let trail = []; // the subjects that the panel has shown since a row was chosen

/**
 * Fill the page. `scoresFor` is as in searchFor, `panels` gives the panel's content for each kind of
 * subject, and `keys` maps further keys to what they do.
 */
export function showLists({ lists, scoresFor, panels, keys = {} }) {
  page = { lists: lists.filter((list) => !list.isHiddenIfEmpty || list.rows().length), scoresFor, panels, keys };
  for (const list of page.lists) {
    list.tab = element("button", { role: "tab", onclick: () => open(list) }, `${list.title} `, element("small", {}));
    list.filters = Object.fromEntries(Object.entries(list.filters ?? {}).filter(([, test]) => list.rows().some(test)));
    byId("tabs").append(list.tab);
  }
  for (const anchor of document.querySelectorAll("[data-list]")) {
    anchor.onclick = () => openList(anchor.dataset.list, anchor.dataset.filter);
  }
  [view.list] = page.lists;
  searchBox.oninput = search;
  search();
}

/** Show a row of the first list that has it, whatever was searched or filtered. */
export function openRow(row) {
  clearSearch();
  open([view.list, ...page.lists].find((list) => list.rows().includes(row)));
  choose(view.rows.indexOf(row));
  byId("review").scrollIntoView();
  focusRow();
  uncoverPanel();
}

/** Draw again after a change to what the rows say, and to the rows of the list `changed`. */
export function refresh(changed) {
  // The panel gets the same buttons again, and the keyboard stays on the one that was pressed.
  const buttons = () => [...panel.querySelectorAll("button")];
  const focused = buttons().indexOf(document.activeElement);
  find(changed);
  if (view.list === changed) {
    arrange();
    choose(view.chosen);
  } else {
    drawList();
    drawPanel();
  }
  buttons()[focused]?.focus({ preventScroll: true });
}

// Columns. A column has a `title`, a `value` for each row, by which it sorts, and a `style`. `show`
// gives a cell's content where that is not the value itself. As the page narrows, the style "least"
// gives way first, then "minor", and then "lesser".

export const textColumn = (title, value, style = "") => ({ title, value, style: `text ${style}` });
export const numberColumn = (title, value, format, style = "") => (
  { title, value, show: (row) => format(value(row), row), style: `number ${style}` }
);
export const where = (isWanted, ...columns) => (isWanted ? columns : []);

function cellOf(column, row) {
  const content = column.show ? column.show(row) : column.value(row)?.split("\n").map(isolated) ?? null;
  return element("td", { class: column.style, title: column.style.includes("text") ? column.value(row) : null }, content);
}

// Searching, filtering and sorting.

/** Search all lists. The open one stays open, unless another has a better fit. */
function search() {
  view.score = searchBox.value.trim() ? searchFor(searchBox.value, page.scoresFor) : null;
  page.lists.forEach(find);
  view.column = null;
  open([view.list, ...page.lists].reduce((one, other) => (found.get(other).best > found.get(one).best ? other : one)));
}

function clearSearch() {
  searchBox.value = "";
  view.filters.clear();
  search();
}

/** The name of a filter, or of its column in the CSV files, finds the rows that pass it. */
function find(list) {
  if (!view.score) return found.set(list, { rows: list.rows(), best: list.rows().length ? HAS_WORDS : 0 });
  const flag = folded(searchBox.value).trim().replaceAll("_", " ");
  const isFlagged = Object.entries(list.filters).find(([name]) => folded(name) === flag)?.[1];
  const scored = [];
  for (const row of list.rows()) {
    const subject = list.subject(row);
    const score = isFlagged?.(row) ? IS_EXACT : subject && view.score(subject);
    if (score) scored.push([score, row]);
  }
  scored.sort(([one], [other]) => other - one);
  return found.set(list, { rows: scored.map(([, row]) => row), best: scored[0]?.[0] ?? 0 });
}

function openList(name, filter) {
  clearSearch();
  open(page.lists.find((list) => list.name === name) ?? view.list);
  if (Object.hasOwn(view.list.filters, filter)) toggleFilter(filter);
}

function open(list) {
  if (list !== view.list) Object.assign(view, { list, column: null, filters: new Set() });
  arrange();
  choose(0);
}

function toggleFilter(name) {
  if (!view.filters.delete(name)) view.filters.add(name);
  open(view.list);
}

function sortBy(column) {
  Object.assign(view, { column, direction: column === view.column ? -view.direction : 1 });
  open(view.list);
}

function arrange() {
  const { list, column, direction } = view;
  view.rows = [...view.filters].reduce((rows, name) => rows.filter(list.filters[name]), found.get(list).rows);
  drawFilters();
  if (!column) return;
  const compare = column.style.includes("number") ? (a, b) => a - b : collator.compare;
  const keyed = view.rows.map((row) => [column.value(row), row]);
  keyed.sort(([a], [b]) => (a === null || b === null ? (a === null) - (b === null) : direction * compare(a, b)));
  view.rows = keyed.map(([, row]) => row);
}

function choose(place) {
  view.chosen = Math.max(0, Math.min(place, view.rows.length - 1));
  drawList();
  const subject = view.rows.length ? view.list.subject(view.rows[view.chosen]) : null;
  trail = subject ? [subject] : [];
  if (!subject) coverPanel();
  drawPanel();
}

// The list.

/** Each filter says how many of the rows on show pass it. One that the whole list passes is of no use. */
function drawFilters() {
  const holder = byId("filters");
  const focused = [...holder.children].indexOf(document.activeElement);
  const useful = Object.entries(view.list.filters).filter(([name, test]) => view.filters.has(name) || !view.list.rows().every(test));
  holder.replaceChildren(...useful.map(([name, test]) => element(
    "button",
    { "aria-pressed": view.filters.has(name), onclick: () => toggleFilter(name) },
    `${name} `,
    element("small", {}, count(view.rows.filter(test).length)),
  )));
  holder.children[focused]?.focus();
}

function drawList() {
  const { list, rows, chosen } = view;
  for (const each of page.lists) {
    const size = found.get(each).rows.length;
    each.tab.lastChild.textContent = count(size);
    each.tab.className = size ? "" : "empty";
    each.tab.setAttribute("aria-selected", each === list);
  }
  const start = chosen - (chosen % PAGE_SIZE);
  const shown = rows.slice(start, start + PAGE_SIZE);
  const focused = tableNode.contains(document.activeElement) && document.activeElement.closest("tr > th, tbody");
  tableNode.replaceChildren(
    element("thead", {}, element("tr", {}, rows.length ? list.columns.map(heading) : null)),
    element("tbody", {}, shown.map((row, place) => line(row, start + place))),
  );
  if (focused?.tagName === "TH") tableNode.rows[0].cells[focused.cellIndex]?.firstChild.focus();
  else if (focused) focusRow();
  const limits = [view.score && "the search", view.filters.size && "the filters"].filter(Boolean).join(" and ");
  const nothing = limits ? `Nothing in this list fits ${limits}.` : "There are none.";
  byId("about").textContent = list.about;
  byId("status").textContent = rows.length ? `${count(start + 1)} to ${count(start + shown.length)} of ${count(rows.length)}` : nothing;
  Object.assign(byId("previous"), { disabled: start === 0, onclick: () => choose(start - PAGE_SIZE) });
  Object.assign(byId("next"), { disabled: start + PAGE_SIZE >= rows.length, onclick: () => choose(start + PAGE_SIZE) });
  byId("print-list").disabled = rows.length === 0;
}

function heading(column) {
  const order = view.direction > 0 ? "ascending" : "descending";
  const attributes = { scope: "col", class: column.style, "aria-sort": column === view.column ? order : null };
  return element("th", attributes, column.isControl ? "" : element("button", { onclick: () => sortBy(column) }, column.title));
}

function line(row, place) {
  const isChosen = place === view.chosen;
  const onclick = ({ target }) => {
    if (target.closest("button")) return;
    if (!isChosen || !getSelection().toString()) choose(place);
    focusRow();
    uncoverPanel();
  };
  const attributes = { onclick, tabindex: isChosen ? 0 : -1, "aria-current": isChosen ? "true" : null };
  return element("tr", attributes, view.list.columns.map((column) => cellOf(column, row)));
}

function focusRow() {
  tableNode.querySelector("[aria-current]")?.focus({ preventScroll: true });
}

// A header cannot stick to the window from inside a box that scrolls, so the box scrolls only if it must.
const sizes = new ResizeObserver(() => {
  tableNode.parentNode.classList.toggle("fits", tableNode.offsetWidth <= tableNode.parentNode.clientWidth + 1);
});
sizes.observe(tableNode);
sizes.observe(byId("list"));

// The panel. On a narrow page it lies over the list, and is covered until a row is chosen.

function uncoverPanel() {
  panel.classList.toggle("opened", trail.length > 0);
}

function coverPanel() {
  panel.classList.remove("opened");
}

function drawPanel() {
  if (!trail.length) return panel.replaceChildren();
  const { kind, place } = trail.at(-1);
  const ways = element(
    "span",
    { class: "ways" },
    trail.length > 1 ? element("button", { onclick: () => follow(trail.slice(0, -1)) }, "Back") : null,
    element("button", { onclick: () => printOnly("panel") }, "Print"),
    element("button", { class: "close", onclick: coverPanel }, "Close"),
  );
  return panel.replaceChildren(element("div", {}, ways, page.panels[kind](place)));
}

function follow(newTrail) {
  trail = newTrail;
  drawPanel();
  panel.scrollTop = 0;
  panel.querySelector(".ways button").focus();
}

panel.onclick = ({ target }) => {
  const { kind, place } = target.closest("[data-kind]")?.dataset ?? {};
  if (kind) follow([...trail, { kind, place: Number(place) }]);
};

// The keyboard. A key presses the panel's button with that `data-key` only while it is in sight.

function isInSight(node) {
  const { top, bottom, height } = node.getBoundingClientRect();
  return height > 0 && top < innerHeight && bottom > 0;
}

function move(rows) {
  choose(view.chosen + rows);
  focusRow();
  document.activeElement.scrollIntoView({ block: "nearest" });
}

function actionOf({ key, target }) {
  if (target === searchBox) return ["Enter", "ArrowDown"].includes(key) ? focusRow : null;
  if (key === "/") return () => { byId("review").scrollIntoView(); searchBox.focus(); searchBox.select(); };
  if (key === "Escape") return () => { page.keys.Escape?.(); coverPanel(); };
  if (!isInSight(byId("review"))) return null;
  const onRow = target.matches("#table tr") ? { ArrowDown: () => move(1), ArrowUp: () => move(-1), Enter: uncoverPanel } : {};
  const action = { j: () => move(1), k: () => move(-1), ...page.keys, ...onRow }[key];
  if (action || !isInSight(panel)) return action;
  const button = [...panel.querySelectorAll("[data-key]")].find(({ dataset }) => dataset.key === key);
  return button && (() => button.click());
}

addEventListener("keydown", (event) => {
  const action = event.ctrlKey || event.metaKey || event.altKey ? null : actionOf(event);
  if (!action) return;
  event.preventDefault();
  // A key that is held down may move, but must not decide over and over.
  if (!event.repeat || /^(j|k|Arrow)/.test(event.key)) action();
});

// Printing. The browser's own command prints the summary and the panel. A button prints one part:
// "summary", "panel" or "list". The style sheet reads which from the body's `data-prints`.

function printOnly(part) {
  document.body.dataset.prints = part;
  print();
}

function printedList() {
  const { list, rows, filters } = view;
  const columns = list.columns.filter((column) => !column.isControl);
  const notes = [
    list.about,
    view.score ? `Only the rows that fit the search “${searchBox.value.trim()}”.` : "",
    filters.size ? `Filtered by: ${[...filters].join(", ")}.` : "",
    rows.length > MOST_PRINTED_ROWS ? `These are the first ${count(MOST_PRINTED_ROWS)}. The CSV files have all.` : "",
  ];
  const lines = rows.slice(0, MOST_PRINTED_ROWS).map((row) => element("tr", {}, columns.map((column) => cellOf(column, row))));
  const headings = columns.map(({ title, style }) => element("th", { class: style }, title));
  return [
    element("h2", {}, `${list.title}: ${counted(rows.length, "row")}`),
    hint(notes.join(" ")),
    element("table", { class: "list" }, element("thead", {}, element("tr", {}, headings)), element("tbody", {}, lines)),
  ];
}

byId("print-summary").onclick = () => printOnly("summary");
byId("print-list").onclick = () => printOnly("list");

addEventListener("beforeprint", () => {
  if (document.body.dataset.prints === "list") byId("printed").replaceChildren(...printedList());
  const opened = [...document.querySelectorAll("#verdict details:not([open])")];
  for (const details of opened) details.open = true;
  addEventListener("afterprint", () => {
    delete document.body.dataset.prints;
    byId("printed").replaceChildren();
    for (const details of opened) details.open = false;
  }, { once: true });
});
