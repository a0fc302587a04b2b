// The user's corrections of one image: on the map, and in a list from which each can be undone.

import { address, call, request } from "./api.js";
import { button, byId, complain, el, toast } from "./dom.js";

export const markWords = ({ label, right }) => `${right ? "Added as" : "Ruled out as"} "${label}"`;

export class Marks {
  version = "";

  /** `onChange` is called once they have changed; `onPick` with one that is chosen in the list. */
  constructor(map, image, onChange, onPick) {
    Object.assign(this, { map, image, onChange, onPick });
  }

  show({ version, marks }) {
    this.version = version;
    this.map.showMarks(marks);
    byId("corrections").hidden = !marks.length;
    byId("correction-count").textContent = `Your corrections (${marks.length})`;
    const item = (mark) =>
      el(
        "li",
        {},
        button(markWords(mark), () => this.onPick(mark), "quiet"),
        button("Take back", () => this.undo(mark), "quiet"),
      );
    byId("marks").replaceChildren(...marks.map(item));
  }

  add(box, label, right) {
    return this.#change(async () => {
      const mark = await call(address("marks"), { json: { image: this.image, box, label, right } });
      toast(`${markWords(mark)}. The library has learnt it.`, {
        action: "Undo",
        onAction: () => this.undo(mark),
      });
    });
  }

  undo({ id }) {
    const url = address(`marks/${id}`, { image: this.image });
    return this.#change(() => request(url, { method: "DELETE" }));
  }

  async #change(work) {
    await work().catch(complain);
    const now = await call(address("marks", { image: this.image })).catch(complain);
    this.onChange(now);
  }
}
