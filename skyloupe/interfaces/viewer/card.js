// The card for the selected box, and for one that has just been drawn.

import { button, byId, el, faint, placeWords } from "./dom.js";

let returnTo = null;

export function closeCard() {
  const target = returnTo?.isConnected ? returnTo : byId("map");
  if (byId("card").contains(document.activeElement)) target.focus({ preventScroll: true });
  byId("card").hidden = true;
}

function open(title, onClose, ...children) {
  const card = byId("card");
  if (!card.contains(document.activeElement)) returnTo = document.activeElement;
  const close = button("Close", onClose, "quiet close");
  card.replaceChildren(el("h2", {}, title), ...children.filter(Boolean), close);
  card.hidden = false;
  card.querySelector("input, button").focus({ preventScroll: true });
}

/** `name` is what the box was taken for; a match to an unnamed example has none. */
export function evidenceCard(one, name, { onWrong, onLike, onClose }) {
  const size = one.length && `${one.length} × ${one.width} ${one.unit}`;
  const facts = [`score ${one.score.toFixed(2)}`, size, one.colour].filter(Boolean);
  open(
    one.label,
    onClose,
    faint(facts.join(" · ")),
    faint(one.lonlat ? placeWords(one.lonlat) : `pixels ${one.box.join(", ")}`),
    el(
      "div",
      { className: "wrap" },
      button("More like this", onLike),
      name && Object.assign(button("Mark wrong", onWrong), { title: `This is no ${name}` }),
    ),
    !name && faint("To correct matches, draw the example's box and give it a name."),
  );
}

export const markCard = (words, onUndo, onClose) =>
  open(words, onClose, el("div", {}, button("Take back", onUndo)));

export function drawnCard(name, { onAdd, onLike, onClose }) {
  const input = el("input", { id: "thing", value: name ?? "", required: true, maxLength: 100 });
  const onsubmit = (event) => {
    event.preventDefault();
    onAdd(input.value.trim());
  };
  open(
    "Your box",
    onClose,
    el(
      "form",
      { onsubmit },
      el("label", { htmlFor: "thing" }, "What is in it?"),
      input,
      el(
        "div",
        { className: "wrap" },
        el("button", { className: "primary" }, "Add as missed"),
        button("More like this", () => onLike(input.value.trim())),
      ),
    ),
  );
}
