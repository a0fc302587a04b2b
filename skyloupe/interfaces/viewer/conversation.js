// One conversation about one image: asking, showing an answer on the map, and correcting it.

import { address, call, request, stream } from "./api.js";
import { closeCard, drawnCard, evidenceCard } from "./card.js";
import { button, byId, complain, faint, toast } from "./dom.js";
import { answered, failed, pending, welcome } from "./turns.js";

export class Conversation {
  #log = byId("log");
  #articles = new Map();
  #running = new Set();
  #queue = Promise.resolve();
  #shown = null;
  #area = null;
  #heatUrl = null;

  /** `onChange` is called when the thread, or the image, has gained something. */
  constructor(map, image, layout, thread, turns, onChange) {
    Object.assign(this, { map, image, layout, thread, onChange });
    const entries = turns.map((turn) => this.#entry(turn));
    this.#log.replaceChildren(...(turns.length ? entries : [welcome((text) => this.ask(text))]));
    this.#show(turns.at(-1));
    entries.at(-1)?.scrollIntoView();
  }

  close() {
    for (const control of this.#running) control.abort();
    this.isClosed = true;
    this.#show(null);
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
    this.#log.querySelector(".welcome")?.remove();
    this.#log.appendChild(article).scrollIntoView({ block: "end" });
    const onProgress = (step) => (show(step), article.scrollIntoView({ block: "nearest" }));
    const work = this.#inTurn(control, () => stream("turns", asked, onProgress, control.signal));
    work.then(
      (turn) => {
        const entry = this.#entry(turn);
        const area = this.#area;
        article.replaceWith(entry);
        this.#show(turn);
        this.setArea(area); // it may have been drawn while this question ran
        this.map.reveal(turn.answer.evidence);
        entry.scrollIntoView({ block: "nearest" });
        this.onChange();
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
    this.map.showArea(corners);
    byId("area-chip").hidden = !corners;
  }

  pick(one) {
    this.map.select(one);
    if (!one) return closeCard();
    const name = this.#shown.names[one.label];
    evidenceCard(one, name, {
      onWrong: () => this.#correct(one, name, false),
      onLike: () => this.#findMore(one.box, name),
      onClose: () => this.pick(null),
    });
  }

  offerBox(box) {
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
      isPlaced: Boolean(this.layout.lonlats),
      onShow: () => (this.#show(turn), this.map.reveal(turn.answer.evidence)),
      onPick: (_, one) => {
        if (turn !== this.#shown) this.#show(turn);
        this.map.flyTo(one.box);
        this.pick(one);
      },
    });
    this.#articles.set(turn, article);
    return article;
  }

  #show(turn) {
    this.#shown = turn;
    for (const [other, article] of this.#articles)
      article.classList.toggle("shown", other === turn);
    this.map.showEvidence(turn?.answer.evidence ?? []);
    this.setArea(turn?.within ?? null);
    this.pick(null);
    byId("heat").disabled = !turn;
    this.showHeat(Boolean(turn) && byId("heat").ariaPressed === "true");
  }

  #findMore(box, name) {
    this.pick(null);
    this.ask(name ? `Count each ${name} like this one` : "Count everything like this", box);
  }

  async #correct(one, label, right) {
    const turn = this.#shown;
    const before = turn?.answer.evidence;
    this.pick(null);
    if (turn)
      this.#showAtOnce(
        turn,
        right ? [...before, one] : before.filter(({ box }) => `${box}` !== `${one.box}`),
      );
    try {
      const json = { image: this.image, box: one.box, label, right };
      const { id } = await call(address("marks"), { json });
      const undo = () =>
        request(address(`marks/${id}`, { image: this.image }), { method: "DELETE" });
      toast(`${right ? "Added as" : "Ruled out as"} "${label}". The library has learnt it.`, {
        action: "Undo",
        onAction: () => undo().then(() => this.#refresh(this.#shown), complain),
      });
      this.layout.has_marks = true;
      this.onChange();
    } catch (error) {
      complain(error);
    }
    this.#refresh(turn);
  }

  /** The boxes and the count, before the server has worked out the rest. */
  #showAtOnce(turn, evidence) {
    turn.answer.evidence = evidence;
    this.map.showEvidence(evidence);
    const count = turn.is_count
      ? `${evidence.length.toLocaleString("en")} with your correction. `
      : "";
    this.#articles.get(turn).querySelector(".answer").textContent = `${count}Updating…`;
  }

  /** Answer a turn again. It is changed in place, so that quick corrections can follow one another. */
  async #refresh(turn) {
    if (!turn || this.isClosed) return;
    const control = new AbortController();
    const latest = (turn.refreshing = control);
    const path = () => `threads/${encodeURIComponent(this.thread)}/${turn.run}/again`;
    const again = async () => {
      if (latest !== turn.refreshing) return;
      const fresh = await stream(path(), {}, () => {}, control.signal);
      turn.run = fresh.run;
      if (latest !== turn.refreshing) return;
      this.#articles.get(turn).replaceWith(this.#entry(Object.assign(turn, fresh)));
      if (turn !== this.#shown) return;
      this.#articles.get(turn).classList.add("shown");
      this.map.showEvidence(turn.answer.evidence);
    };
    await this.#inTurn(control, again).catch((error) => {
      const retry = button("Try again", () => this.#refresh(turn), "quiet");
      this.#articles
        .get(turn)
        .querySelector(".answer")
        .replaceChildren(faint(error.message), retry);
    });
  }
}
