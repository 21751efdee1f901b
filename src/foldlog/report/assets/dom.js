"use strict";
// Strings become text nodes here, and nowhere does the page parse markup.

const DATA = JSON.parse(document.getElementById("data").textContent);
const LABELS = {
  system: "system", checkpoint: "checkpoint", user: "user", assistant: "assistant",
  reasoning: "reasoning", call: "tool call", result: "tool result", error: "tool error",
};
const ROWS_AT_ONCE = 200;

const byId = (id) => document.getElementById(id);
const figure = new Intl.NumberFormat("en").format;
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const counted = (count, noun) => `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function button(label, onclick) {
  return Object.assign(html("button", {}, label), { onclick });
}

/** Appends a row for each entry, a batch at a time, so that a long list opens at once. */
function appendRows(parent, entries, row, from = 0) {
  const until = from + ROWS_AT_ONCE;
  const rows = entries.slice(from, until).map(row);
  parent.append(...rows);
  if (until < entries.length) {
    const more = button(`Show more (${figure(entries.length - until)} left)`, () => {
      appendRows(parent, entries, row, until)[0].querySelector("summary, button")?.focus();
      more.remove();
    });
    parent.append(more);
  }
  return rows;
}
