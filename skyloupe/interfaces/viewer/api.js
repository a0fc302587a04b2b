// The REST API. Addresses are relative, so that the page also works behind a proxy's prefix.

import { byId, el } from "./dom.js";

const GONE = "The server cannot be reached. Check that skyloupe serve is running, and try again.";

export const address = (path, query = {}) => `api/${path}?${new URLSearchParams(query)}`;

export async function request(url, { json, ...options } = {}) {
  if (json) {
    const headers = { "Content-Type": "application/json" };
    options = { method: "POST", headers, body: JSON.stringify(json), ...options };
  }
  const reply = await fetch(url, options).catch(unreachable);
  if (reply.status === 401) return signIn().then(() => request(url, options));
  if (reply.ok) return reply;
  const body = await reply.json().catch(() => null);
  throw new Error(body?.error?.message ?? `The server said ${reply.status} ${reply.statusText}.`);
}

export const call = async (url, options) => (await request(url, options)).json();

/** The result of long work, whose steps go to `onProgress`. Aborting `signal` stops the work. */
export async function stream(path, json, onProgress, signal) {
  const reply = await request(address(path), { json, signal });
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ;) {
    const { value, done } = await reader.read().catch(unreachable);
    if (done) throw new Error(GONE);
    const events = (rest + value).split("\n\n");
    rest = events.pop();
    for (const event of events) {
      const [, name, data] = event.match(/^event: (\w+)\ndata: (.*)/s) ?? [];
      if (name === "error") throw new Error(JSON.parse(data).message);
      if (name === "progress") onProgress(JSON.parse(data));
      else if (name) return JSON.parse(data);
    }
  }
}

export async function download(url, name) {
  const href = URL.createObjectURL(await (await request(url)).blob());
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function unreachable(error) {
  throw error.name === "AbortError" ? error : new Error(GONE);
}

let signingIn;

/** The token becomes a cookie, since pictures and links cannot send a header. */
function signIn() {
  return (signingIn ??= new Promise((resolve) => {
    const dialog = byId("sign-in");
    dialog.oncancel = (event) => event.preventDefault();
    dialog.onsubmit = async (event) => {
      event.preventDefault();
      const headers = { Authorization: `Bearer ${byId("token").value.trim()}` };
      const reply = await fetch(address("session"), { method: "POST", headers }).catch(() => null);
      byId("sign-in-error").textContent = reply?.ok ? "" : "That is not the token. Try again.";
      if (!reply?.ok) return;
      dialog.close();
      signingIn = null;
      resolve();
    };
    dialog.showModal();
  }));
}
