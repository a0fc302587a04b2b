// Which image and conversation are open. The address holds both, so a link reopens them.

import { address, call, download, stream } from "./api.js";
import { Conversation } from "./conversation.js";
import { button, byId, complain, el, faint, progressView, toast } from "./dom.js";
import { Gallery } from "./gallery.js";
import { ImageMap } from "./map.js";

const HINTS = {
  rectangle: "Drag out the area to ask about. Enter takes what is in sight; Escape cancels.",
  polygon: "Click each corner, and the first again to finish. Escape cancels.",
  object: "Drag a tight box round one object. Enter takes the middle of the view; Escape cancels.",
};

const narrow = matchMedia("(width < 60rem)");
const tools = [...document.querySelectorAll("[data-draw]")];
const map = new ImageMap((evidence) => talk?.pick(evidence));
const gallery = new Gallery((image) => go(image, sessionStorage.getItem(image)));
let talk = null;
let opening = null;

function go(image, thread) {
  history.pushState(null, "", `?${new URLSearchParams(thread ? { image, thread } : { image })}`);
  return follow();
}

async function follow() {
  const { image, thread } = Object.fromEntries(new URLSearchParams(location.search));
  opening?.abort();
  talk?.close();
  talk = null;
  byId("toast").replaceChildren();
  draw(null);
  gallery.mark(image);
  if (narrow.matches) gallery.show(!image);
  document.title = image ? `${image} · Skyloupe` : "Skyloupe";
  byId("image-name").textContent = image ?? "";
  byId("log").replaceChildren(
    el("div", { className: "welcome" }, faint("Open an image to ask about it.")),
  );
  showControls();
  if (!image)
    return curtain(
      "Choose an image",
      faint("Pick one from the list, or drop a GeoTIFF, JPEG 2000, JPEG or PNG here."),
    );
  const { signal } = (opening = new AbortController());
  const steps = progressView();
  curtain(
    `Opening ${image}`,
    steps.element,
    faint("A large image is read once, and is quick from then on."),
  );
  try {
    const [layout, marks, turns] = await Promise.all([
      stream("layout", { image }, steps.show, signal),
      call(address("marks", { image }), { signal }),
      thread ? call(address("turns", { image, thread }), { signal }) : [],
    ]);
    byId("curtain").replaceChildren();
    const reload = { action: "Reload", onAction: follow, isError: true };
    map.open(image, layout, () => toast("Part of the image did not load.", reload));
    talk = new Conversation(
      map,
      { image, layout, marks, turns, thread: thread || newName() },
      remember,
    );
    if (thread && !turns.length) toast("That conversation has no answers about this image.");
    showControls();
    byId(narrow.matches ? "map" : "question").focus();
  } catch (error) {
    if (!signal.aborted)
      curtain(
        "This image did not open",
        el("p", { className: "error" }, error.message),
        faint("Pick another from the list, or:"),
        button("Try again", follow),
      );
  }
}

const newName = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
const curtain = (title, ...rest) => byId("curtain").replaceChildren(el("h2", {}, title), ...rest);

function remember() {
  const { image, thread } = talk;
  sessionStorage.setItem(image, thread);
  history.replaceState(null, "", `?${new URLSearchParams({ image, thread })}`);
}

function showControls() {
  for (const id of ["tools", "zoom", "readout", "thread-bar"]) byId(id).hidden = !talk;
  for (const id of ["question", "send"]) byId(id).disabled = !talk;
  const { width, height, metres_across: metres, notes = [] } = talk?.layout ?? {};
  const size = `${width?.toLocaleString("en")} × ${height?.toLocaleString("en")} px`;
  const scale = metres ? `${+metres.toPrecision(2)} m a pixel` : "no scale";
  byId("image-facts").textContent = talk ? `${size} · ${scale}` : "";
  byId("caveats").hidden = !notes.length;
  byId("caveat-list").replaceChildren(...notes.map((note) => el("li", {}, note)));
}

function draw(shape) {
  for (const tool of tools) tool.ariaPressed = tool.dataset.draw === shape;
  byId("hint").textContent = HINTS[shape] ?? "";
  if (shape) byId("map").focus();
  map.draw(shape, (corners) => {
    draw(null);
    if (shape !== "object") return (talk.setArea(corners), byId("question").focus());
    const [xs, ys] = [0, 1].map((axis) => corners.map((corner) => Math.round(corner[axis])));
    const [left, top] = [xs, ys].map((edges) => Math.max(Math.min(...edges), 0));
    const { width, height } = talk.layout;
    talk.offerBox([left, top, Math.min(Math.max(...xs), width), Math.min(Math.max(...ys), height)]);
  });
}

for (const tool of tools)
  tool.onclick = () => draw(tool.ariaPressed === "true" ? null : tool.dataset.draw);
byId("heat").onclick = ({ target }) => talk.showHeat(target.ariaPressed !== "true");
byId("clear-area").onclick = () => (talk.setArea(null), byId("question").focus());
byId("new-thread").onclick = () => (sessionStorage.removeItem(talk.image), go(talk.image));
byId("labels").onclick = () =>
  download(address("labels", { image: talk.image }), "labels.coco.json").catch(complain);
byId("copy-link").onclick = async () => {
  try {
    await navigator.clipboard.writeText(location.href);
    toast("Copied a link to this conversation.");
  } catch {
    toast("The browser would not copy. The page's own address is the link.");
  }
};
byId("ask").onsubmit = (event) => {
  event.preventDefault();
  const question = byId("question").value.trim();
  byId("question").value = "";
  if (question) talk.ask(question);
};
onkeydown = (event) => {
  if (event.key === "Escape") (draw(null), talk?.pick(null));
  if (event.key === "/" && event.target.tagName !== "INPUT")
    (event.preventDefault(), byId("question").focus());
};
onpopstate = follow;
narrow.onchange = () => gallery.show(!narrow.matches || !talk);

follow();
gallery.load().then((total) => {
  if (total === 1 && !location.search) byId("images").querySelector("a").click();
  if (!total && !location.search)
    curtain(
      "Add an image",
      faint(
        "Drop a GeoTIFF, JPEG 2000, JPEG or PNG here, or put one in the served folder and reload.",
      ),
    );
}, complain);
