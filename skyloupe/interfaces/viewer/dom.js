// Building the page. Text only ever goes in as text nodes, so nothing can become markup.

export const byId = (id) => document.getElementById(id);

export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const button = (text, onclick, className = "") =>
  el("button", { type: "button", onclick, className }, text);

export const faint = (text) => el("p", { className: "faint" }, text);

const TOAST_MS = 9000;
let toastTimer;

/** A passing message, with at most one thing to do about it. */
export function toast(text, { action, onAction, isError } = {}) {
  const box = byId("toast");
  const close = () => box.replaceChildren();
  const act = () => (close(), onAction?.());
  box.replaceChildren(
    el("span", { className: isError ? "error" : "" }, text),
    button(action ?? "Close", act, "quiet"),
  );
  clearTimeout(toastTimer);
  if (!isError) toastTimer = setTimeout(close, TOAST_MS);
}

export const complain = (error) => toast(error.message, { isError: true });

/** A list of the steps so far, with a bar for the latest. */
export function progressView() {
  const list = el("ul", { className: "steps" });
  const bar = el("progress", { ariaLabel: "Progress" });
  const items = new Map();
  const show = ({ message, done, total, seconds_left: left }) => {
    if (!items.has(message)) items.set(message, el("li"));
    for (const [name, item] of items) item.textContent = name;
    const item = list.appendChild(items.get(message));
    if (left > 3) item.append(`, about ${duration(left)} left`);
    if (total) bar.value = done / total;
    else bar.removeAttribute("value");
  };
  // A screen reader is to announce the answer, and not every step.
  return { element: el("div", { ariaLive: "off" }, list, bar), show };
}

const duration = (seconds) =>
  seconds < 90 ? `${Math.round(seconds)} s` : `${Math.round(seconds / 60)} min`;

export function placeWords([lon, lat]) {
  const part = (value, sides) => `${Math.abs(value).toFixed(5)} ${sides[+(value < 0)]}`;
  return `${part(lat, "NS")}, ${part(lon, "EW")}`;
}
