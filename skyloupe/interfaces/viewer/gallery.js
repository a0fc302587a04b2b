// The folder's images, and adding one.

import { address, call, request } from "./api.js";
import { byId, complain, el, toast } from "./dom.js";

export class Gallery {
  #list = byId("images");
  #current = null;
  #latest = null;
  // One at a time: a browser has few connections, and the tiles need them more.
  #thumbnails = Promise.resolve();
  #watcher = new IntersectionObserver((entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      this.#watcher.unobserve(target);
      this.#thumbnails = this.#thumbnails.then(() => this.#fill(target));
    }
  });

  constructor(onOpen) {
    this.onOpen = onOpen;
    byId("filter").oninput = () => this.load().catch(complain);
    byId("toggle-gallery").onclick = () => this.show(byId("gallery").hidden);
    byId("add-image").onclick = () => byId("file").click();
    byId("file").onchange = ({ target }) => {
      this.#add([...target.files]);
      target.value = "";
    };
    const hover = (isOver) => document.body.classList.toggle("dropping", isOver);
    ondragover = (event) => {
      event.preventDefault();
      hover(event.dataTransfer.types.includes("Files"));
    };
    ondragleave = (event) => event.relatedTarget || hover(false);
    ondragstart = (event) => event.target.tagName !== "IMG";
    ondrop = (event) => {
      event.preventDefault();
      hover(false);
      this.#add([...event.dataTransfer.files]);
    };
  }

  show(isShown) {
    byId("gallery").hidden = !isShown;
    byId("toggle-gallery").ariaExpanded = isShown;
  }

  /** Resolves to how many images there are. */
  async load(offset = 0) {
    const contains = byId("filter").value;
    const asked = (this.#latest = call(address("images", { contains, offset })));
    const page = await asked;
    if (asked !== this.#latest) return page.total;
    if (!offset) this.#list.replaceChildren();
    this.#list.append(...page.images.map(({ name }) => this.#item(name)));
    const empty = contains ? "No name has that in it." : "The folder has no images yet.";
    byId("gallery-note").textContent = page.total ? "" : empty;
    byId("more-images").hidden = !page.next_offset;
    byId("more-images").onclick = () => this.load(page.next_offset).catch(complain);
    this.mark(this.#current);
    return page.total;
  }

  mark(name) {
    this.#current = name;
    for (const link of this.#list.querySelectorAll("a")) {
      link.ariaCurrent = link.title === name ? "true" : null;
    }
  }

  #item(name) {
    const frame = el("span", { className: "thumbnail faint", ariaHidden: "true" });
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      this.onOpen(name);
    };
    this.#watcher.observe(frame);
    const href = `?${new URLSearchParams({ image: name })}`;
    return el("li", {}, el("a", { href, title: name, onclick }, frame, name));
  }

  async #fill(frame) {
    if (!frame.isConnected) return;
    const picture = el("img", {
      src: address("thumbnail", { image: frame.parentNode.title }),
      alt: "",
    });
    frame.append(
      await picture.decode().then(
        () => picture,
        () => "No preview",
      ),
    );
  }

  async #add(files) {
    for (const file of files) {
      byId("gallery-note").textContent = `Adding ${file.name}…`;
      toast(`Adding ${file.name}…`);
      try {
        const url = address("images", { name: file.name });
        // Asked first, as a browser hides a refusal that comes while it is still sending.
        await request(address("images/room", { name: file.name, size: file.size }));
        const { name } = await call(url, { method: "POST", body: file });
        byId("filter").value = "";
        this.onOpen(name);
        toast(`Added ${name}.`);
      } catch (error) {
        complain(error);
      }
      await this.load().catch(complain);
    }
  }
}
