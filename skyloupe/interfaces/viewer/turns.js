// How a question and its answer look in the conversation.

import { address, download } from "./api.js";
import { button, complain, el, faint, progressView } from "./dom.js";

const FIRST_CROPS = 7,
  MORE_CROPS = 24;
const VERDICTS = { answered: "Answered", unsure: "Unsure", not_found: "Not found" };
const EXAMPLES = [
  "What is in this image?",
  "How many buildings are there?",
  "Where is the bridge?",
];

const asked = (question) => el("p", { className: "question" }, question);

export const welcome = (onAsk) =>
  el(
    "div",
    { className: "welcome" },
    faint("Ask where something is, how many there are, how large or what colour. For example:"),
    EXAMPLES.map((question) => button(question, () => onAsk(question))),
    faint('Then follow up: "only the white ones", "which is the largest?", "what is next to it?".'),
  );

export function pending(question, onCancel) {
  const { element, show } = progressView();
  const cancel = el("div", {}, button("Cancel", onCancel));
  return { article: el("article", {}, asked(question), element, cancel), show };
}

export const failed = (question, error, onRetry) =>
  el(
    "article",
    {},
    asked(question),
    error.name === "AbortError"
      ? faint("Cancelled. What was done so far is kept, so asking again goes on from there.")
      : el("p", { className: "error" }, error.message),
    el("div", {}, button("Ask again", onRetry)),
  );

/** `view` has the image, the thread, and what to do on showing the turn or picking evidence. */
export function answered(turn, view) {
  const { answer } = turn;
  const stem = view.image
    .split("/")
    .pop()
    .replace(/\.\w+$/, "");
  const save = (name, ending, properties = {}) => {
    const url = address(`threads/${encodeURIComponent(view.thread)}/${turn.run}.${ending}`);
    const onclick = () => download(url, `${stem}-answer.${ending}`).catch(complain);
    return Object.assign(button(name, onclick, "quiet"), properties);
  };
  // A large count is seldom exact, so its range says more than its confidence.
  const confidence = answer.range ? "" : `, confidence ${answer.confidence.toFixed(2)}`;
  const noPlace = { disabled: true, title: "This image is not georeferenced" };
  const why = address(`traces/${turn.run}.html`);
  if (turn.updating) {
    const step = el("p", { className: "progress faint", ariaLive: "off" });
    return el(
      "article",
      {},
      asked(turn.question),
      el("p", { className: "answer" }, turn.updating),
      step,
    );
  }
  // What it would export is no longer what the user holds to be true.
  const exports = view.onUpdate
    ? [
        el("span", { className: "stale" }, "From before your latest correction"),
        button("Update", view.onUpdate, "quiet"),
      ]
    : [
        save("GeoJSON", "geojson", view.isPlaced ? {} : noPlace),
        save("CSV", "csv"),
        save("Picture", "png"),
      ];
  return el(
    "article",
    {},
    asked(turn.question),
    el("p", { className: "answer" }, answer.text),
    el("p", { className: `verdict ${answer.status}` }, VERDICTS[answer.status] + confidence),
    crops(turn, view),
    answer.notes.length &&
      el(
        "details",
        { className: "faint", open: answer.status === "unsure" || Boolean(turn.marks) },
        el("summary", {}, "What limits this answer"),
        el(
          "ul",
          {},
          answer.notes.map((note) => el("li", {}, note)),
        ),
      ),
    el(
      "div",
      { className: "wrap actions" },
      button("Show", () => view.onShow(turn), "quiet"),
      el("a", { className: "quiet", href: why, target: "_blank" }, "Why?"),
      exports,
    ),
  );
}

function crops(turn, { image, onPick }) {
  const { evidence } = turn.answer;
  const grid = el("div", { className: "crops" });
  const crop = (one, number) => {
    const corners = (one.corners ?? []).flat().map((edge) => ["corner", edge]);
    const src = address("crop", [["image", image], ["box", one.box], ...corners]);
    const title = `${one.label} ${number}, score ${one.score.toFixed(2)}`;
    return el(
      "button",
      { type: "button", title, ariaLabel: title, onclick: () => onPick(turn, one) },
      el("img", { src, alt: "", loading: "lazy" }),
      el("span", {}, `#${number} ${one.label}`),
    );
  };
  const add = (start, count) => {
    const end = evidence.length === start + count + 1 ? evidence.length : start + count;
    const added = evidence.slice(start, end).map((one, n) => crop(one, start + n + 1));
    grid.append(...added);
    const more = button(`${(evidence.length - end).toLocaleString("en")} more`, () => {
      more.remove();
      add(end, MORE_CROPS).focus();
    });
    if (end < evidence.length) grid.append(more);
    return added[0];
  };
  add(0, FIRST_CROPS);
  return grid;
}
