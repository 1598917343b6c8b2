// A result as a card in the grid, and as the parts that the viewer shares.
import { $, add, addBox } from "./common.js";

export const media = (result, form) => `library/media/${result.id}/${form}`;

export function clock(seconds) {
  const [hours, rest] = [Math.floor(seconds / 3600), new Date(seconds * 1000).toISOString().slice(14, 19)];
  return hours ? `${hours}:${rest}` : rest.replace(/^0/, "");
}

export function addBoxes(parent, { width, height, person, object }) {
  const svg = add(parent, "svg", { viewBox: `0 0 ${width} ${height}`, "aria-hidden": true });
  if (object) addBox(svg, object, "object");
  if (person) addBox(svg, person, "person");
  return svg;
}

/** Buttons that the page's one click handler reads. A result has no person until its close look. */
export function addVerdicts(parent, result) {
  for (const [name, sign, right] of [["right", "✓", true], ["wrong", "✕", false]]) {
    const attributes = { class: name, title: `Mark as ${name}`, "aria-label": `Mark as ${name}` };
    const button = add(parent, "button", { ...attributes, "aria-pressed": result.mark === right }, sign);
    button.disabled = !result.person;
  }
}

function addCard(result) {
  const card = add($("grid"), "li", { "data-id": result.id });
  const picture = add(card, "button", { class: "picture", "aria-label": `Open ${result.name}` });
  const image = add(picture, "img", { src: media(result, "small"), alt: "", loading: "lazy" });
  image.onerror = () => picture.replaceChildren("This file cannot be shown any more.");
  if (result.time !== null) add(picture, "span", { class: "time" }, `▶ ${clock(result.time)}`);
  add(card, "div", { class: "bar" });
  return card;
}

function fill(card, result) {
  const [picture, bar] = card.children, state = JSON.stringify(result);
  if (card.dataset.state === state) return;
  card.dataset.state = state;
  picture.querySelector("svg")?.remove();
  addBoxes(picture, result);
  bar.replaceChildren();
  const text = add(bar, "p");
  add(text, "b", {}, result.person ? result.score.toFixed(2) : "…");
  add(text, "span", { class: "muted", title: result.name }, result.name.split(/[\\/]/).pop());
  addVerdicts(add(bar, "span", { class: "verdicts" }), result);
  // Arrows and letters reach these, so that Tab need not stop three times at every card.
  for (const button of bar.querySelectorAll("button")) button.tabIndex = -1;
}

/** Cards that stay are kept, with their pictures and the focus. */
export function showGrid(results) {
  const focused = document.activeElement.closest("#grid li");
  const cards = new Map([...$("grid").children].map((card) => [card.dataset.id, card]));
  results.forEach((result, place) => {
    const card = cards.get(result.id) ?? addCard(result), occupant = $("grid").children[place];
    cards.delete(result.id);
    fill(card, result);
    if (card !== occupant) $("grid").insertBefore(card, occupant);
  });
  for (const card of cards.values()) card.remove();
  if (focused) (focused.isConnected ? focused : $("grid").firstChild)?.firstChild.focus({ preventScroll: true });
}
