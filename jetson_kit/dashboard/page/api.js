// Calls to the dashboard. Every failure becomes an Error whose message is fit to show.
import { button, queryText, toast } from "./dom.js";
import { askForPassword, noteSignedIn } from "./sign_in.js";

const LOST = "The dashboard does not answer. Check the connection to the board.";
const SILENCE_MS = 10000;

/** @param {Failure} said */
export const failureText = (said) =>
  [said.error, ...(said.evidence ?? []), said.next && `Next: ${said.next}`].filter(Boolean).join("\n");

export class Refusal extends Error {
  /** @param {Failure} said @param {number} [status] */
  constructor(said, status) {
    super(failureText(said));
    this.fields = said.fields ?? {};
    this.status = status;
  }
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {string} route @param {Parameters<typeof queryText>[0]} query */
export const address = (route, query = {}) => `api/${route}?${queryText(query)}`;

/** @param {string} url @param {RequestInit} [options] */
export async function call(url, options = {}) {
  const sentAt = performance.now();
  const response = await fetch(url, { signal: AbortSignal.timeout(45000), ...options }).catch(() => {
    throw new Error(LOST);
  });
  if (response.status === 401) {
    askForPassword(sentAt);
    throw new Error("Sign in, and then try again.");
  }
  noteSignedIn();
  if (!response.ok) throw new Refusal(await response.json().catch(() => ({ error: LOST })), response.status);
  return response;
}

/** @param {string} route @param {Parameters<typeof queryText>[0]} [query] */
export const get = async (route, query) => (await call(address(route, query))).json();

/** @param {string} route @param {object} body @param {RequestInit} [options] */
export const post = async (route, body, options) =>
  (await call(address(route), { method: "POST", body: JSON.stringify(body), ...options })).json();

/** Has the page's state read again at once. */
export const changed = () => dispatchEvent(new Event("changed"));

/** Saves an edit of the rules file, and offers to undo it. @param {string} route @param {object} body */
export async function edit(route, body) {
  /** @type {Change} */
  const change = await post(route, body);
  changed();
  toast(change.summary, button("Undo", () => undo(change), "small"));
}

/** @param {Change} change */
export const undo = ({ id }) => attempt(async () => {
  await post("undo", { id });
  changed();
  toast("The change is undone.");
});

/** For a button that has no place of its own for a failure. @param {() => Promise<unknown>} work */
export const attempt = (work) => work().catch((error) => toast(messageOf(error)));

/**
 * Reads something again and again, never twice at once, and drops what a newer reading outdates.
 * @template Result
 * @param {() => Promise<Result>} read @param {(result: Result) => void} show
 * @param {(problem: string) => void} [complain] Gets "" when all is well.
 */
export function reader(read, show, complain = () => {}) {
  let [newest, readAt] = [0, 0];
  async function now() {
    const mine = ++newest;
    readAt = Infinity;
    try {
      const result = await read();
      if (mine !== newest) return;
      show(result);
      complain("");
    } catch (error) {
      if (mine !== newest) return;
      complain(messageOf(error));
    }
    readAt = Date.now();
  }
  return { now, every: (/** @type {number} */ milliseconds) => Date.now() - readAt >= milliseconds && now() };
}

/**
 * The lines of an answer as they arrive. It throws unless the answer came whole.
 * @param {object} question @param {AbortController} control
 * @returns {AsyncGenerator<any>}
 */
export async function* answerLines(question, control) {
  const link = new AbortController();
  control.signal.addEventListener("abort", () => link.abort(), { signal: link.signal });
  let watchdog = setTimeout(() => link.abort(), SILENCE_MS);
  try {
    const options = { method: "POST", body: JSON.stringify(question), signal: link.signal };
    const body = /** @type {ReadableStream} */ ((await call(address("ask"), options)).body);
    const text = body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = ""; ; ) {
      const { value } = await text.read().catch(() => ({ value: undefined }));
      if (value === undefined) throw new Error(LOST);
      clearTimeout(watchdog);
      watchdog = setTimeout(() => link.abort(), SILENCE_MS);
      const lines = (rest + value).split("\n");
      rest = lines.pop() ?? "";
      for (const line of lines.filter(Boolean).map((each) => JSON.parse(each))) {
        if (line.kind === "error") throw new Refusal(line);
        yield line;
        if (line.kind === "done") return;
      }
    }
  } finally {
    clearTimeout(watchdog);
    link.abort();
  }
}
