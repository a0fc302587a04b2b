// One conversation about one image: asking, showing an answer on the map, and correcting it.

import { address, request, stream } from "./api.js";
import { closeCard, drawnCard, evidenceCard, markCard } from "./card.js";
import { byId, toast } from "./dom.js";
import { Marks, markWords } from "./marks.js";
import { answered, failed, pending, welcome } from "./turns.js";

const LEAST_BOX_PX = 4;
const holds = ([x1, y1, x2, y2], [left, top, right, bottom]) =>
  2 * x1 <= left + right &&
  left + right <= 2 * x2 &&
  2 * y1 <= top + bottom &&
  top + bottom <= 2 * y2;

export class Conversation {
  #log = byId("log");
  #articles = new Map();
  #running = new Set();
  #queue = Promise.resolve();
  #shown = null;
  #area = null;
  #heatUrl = null;

  /** `opened` has the image's name, layout and marks, and the thread's name and turns. */
  constructor(map, { image, layout, marks, thread, turns }, onAsked) {
    Object.assign(this, { map, image, layout, thread, onAsked });
    const flyTo = (mark) => (map.flyTo(mark.box), this.pick(mark));
    this.marks = new Marks(map, image, (now) => this.#heed(now), flyTo);
    this.marks.show(marks);
    const entries = turns.map((turn) => this.#entry(turn));
    this.#log.replaceChildren(...(turns.length ? entries : [welcome((text) => this.ask(text))]));
    this.#area = turns.at(-1)?.within;
    this.#show(turns.at(-1));
    entries.at(-1)?.scrollIntoView();
    if (this.#shown && this.#isStale(this.#shown)) this.#refresh(this.#shown);
  }

  close() {
    for (const control of this.#running) control.abort();
    this.isClosed = true;
    this.#area = null;
    this.#show(null);
    this.marks.show({ marks: [] });
  }

  /** Questions wait for one another, as each may refer to the one before. */
  ask(question, like) {
    const control = new AbortController();
    const { article, show } = pending(question, () => control.abort());
    const asked = {
      image: this.image,
      thread: this.thread,
      question,
      like,
      within: this.#area ?? [],
    };
    this.onAsked();
    this.#log.querySelector(".welcome")?.remove();
    this.#log.appendChild(article).scrollIntoView({ block: "end" });
    const onProgress = (step) => (show(step), article.scrollIntoView({ block: "nearest" }));
    const work = this.#inTurn(control, () => stream("turns", asked, onProgress, control.signal));
    work.then(
      (turn) => {
        const entry = this.#entry(turn);
        article.replaceWith(entry);
        this.#show(turn);
        this.map.reveal(turn.answer.evidence);
        entry.scrollIntoView({ block: "nearest" });
      },
      (error) => {
        const entry = failed(question, error, () => (entry.remove(), this.ask(question, like)));
        if (article.contains(document.activeElement)) byId("question").focus();
        article.replaceWith(entry);
      },
    );
  }

  setArea(corners) {
    this.#area = corners;
    this.map.showAreas(corners, this.#shown?.within);
    byId("area-chip").hidden = !corners;
  }

  pick(one) {
    this.map.select(one);
    if (!one) return closeCard();
    const onClose = () => this.pick(null);
    if (one.id) return markCard(markWords(one), () => (onClose(), this.marks.undo(one)), onClose);
    const name = this.#shown.names[one.label];
    evidenceCard(one, name, {
      onWrong: () => this.#correct(one, name, false),
      onLike: () => this.#findMore(one.box, name),
      onClose,
    });
  }

  offerBox(box) {
    if (Math.min(box[2] - box[0], box[3] - box[1]) < LEAST_BOX_PX)
      return toast("Draw a larger box, on the image.");
    this.map.select({ box });
    drawnCard(Object.values(this.#shown?.names ?? {})[0], {
      onAdd: (label) => this.#correct({ box, label, score: 1 }, label, true),
      onLike: (name) => this.#findMore(box, name),
      onClose: () => this.pick(null),
    });
  }

  async showHeat(isOn) {
    const turn = this.#shown;
    byId("heat").ariaPressed = isOn;
    URL.revokeObjectURL(this.#heatUrl);
    this.map.showHeat(null);
    if (!isOn) return;
    try {
      const picture = await (await request(address(`traces/${turn.run}.png`))).blob();
      if (turn !== this.#shown || byId("heat").ariaPressed !== "true") return;
      this.map.showHeat((this.#heatUrl = URL.createObjectURL(picture)));
    } catch (error) {
      byId("heat").ariaPressed = false;
      toast(error.message);
    }
  }

  #inTurn(control, work) {
    this.#running.add(control);
    const aborted = new Promise(
      (_, reject) => (control.signal.onabort = () => reject(control.signal.reason)),
    );
    const done = this.#queue.then(() => (control.signal.throwIfAborted(), work()));
    this.#queue = done.catch(() => {});
    return Promise.race([done, aborted]).finally(() => this.#running.delete(control));
  }

  #entry(turn) {
    const article = answered(turn, {
      image: this.image,
      thread: this.thread,
      onUpdate: this.#isStale(turn) && (() => this.#refresh(turn)),
      isPlaced: Boolean(this.layout.lonlats),
      onShow: () => (this.#show(turn), this.map.reveal(turn.answer.evidence)),
      onPick: (_, one) => {
        if (turn !== this.#shown) this.#show(turn);
        this.map.flyTo(one.box);
        this.pick(one);
      },
    });
    article.classList.toggle("shown", turn === this.#shown);
    this.#articles.set(turn, article);
    return article;
  }

  #show(turn) {
    this.#shown = turn;
    for (const [other, article] of this.#articles)
      article.classList.toggle("shown", other === turn);
    this.map.showEvidence(turn?.answer.evidence ?? []);
    this.setArea(this.#area);
    this.pick(null);
    byId("heat").disabled = !turn;
    this.showHeat(Boolean(turn) && byId("heat").ariaPressed === "true");
  }

  #findMore(box, name) {
    this.pick(null);
    this.ask(name ? `Count each ${name} like this one` : "Count everything like this", box);
  }

  #isStale(turn) {
    return turn.marks !== this.marks.version;
  }

  #redraw(turn) {
    const old = this.#articles.get(turn);
    if (old.contains(document.activeElement)) this.#log.focus();
    old.replaceWith(this.#entry(turn));
    if (turn === this.#shown) this.map.showEvidence(turn.answer.evidence);
  }

  /** The boxes and the count change now, before the server has worked out the rest. */
  #correct(one, label, right) {
    const turn = this.#shown;
    this.pick(null);
    if (turn) {
      const { evidence } = turn.answer;
      const others = evidence.filter(({ box }) => !(holds(box, one.box) && holds(one.box, box)));
      const isSure = !right || (turn.names[label] === label && !turn.within);
      if (isSure) turn.answer.evidence = right ? [...others, one] : others;
      const count = `${turn.answer.evidence.length.toLocaleString("en")} with your correction. `;
      turn.updating = `${isSure && turn.is_count ? count : ""}Updating…`;
      this.#redraw(turn);
    }
    this.marks.add(one.box, label, right);
  }

  /** The marks have changed: the answer in sight is worked out again, and the others say so. */
  #heed(marks) {
    if (this.isClosed) return;
    if (marks) this.marks.show(marks);
    for (const turn of this.#articles.keys()) {
      if (turn === this.#shown || turn.updating) this.#refresh(turn);
      else this.#redraw(turn);
    }
  }

  /** The turn is changed in place, so that quick corrections can follow one another. */
  async #refresh(turn) {
    const control = (turn.refreshing = new AbortController());
    const isLatest = () => turn.refreshing === control;
    const onProgress = ({ message }) => {
      this.#articles.get(turn).querySelector(".progress").textContent = message;
    };
    turn.updating ??= "Updating…";
    this.#redraw(turn);
    await this.#inTurn(control, async () => {
      if (!isLatest()) return;
      const path = `threads/${encodeURIComponent(this.thread)}/${turn.run}/again`;
      const fresh = await stream(path, {}, onProgress, control.signal);
      Object.assign(turn, isLatest() ? fresh : { run: fresh.run });
    }).catch((error) => {
      turn.marks = null;
      if (!this.isClosed) toast(error.message, { isError: true });
    });
    if (!isLatest() || this.isClosed) return;
    turn.updating = null;
    this.#redraw(turn);
  }
}
