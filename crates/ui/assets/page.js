// Keeps a page up to date. The server writes all markup: this script fetches it again, and patches what differs.

const SILENCE_MS = 10_000;
const LONGEST_RETRY_MS = 30_000;
const TYPING_PAUSE_MS = 200;
const MOST_LOG_LINES = 5000;

const byId = (id) => document.getElementById(id);

let stream = null;
let watchdog = 0;
let retry = 0;
let retryMs = 1000;
let lastHeard = new Date();
let isSignedOut = false;
let isFetching = false;
let isWantedAgain = false;

/** Makes `old` like `fresh`. What is the same stays, and with it the focus, the selection and what was typed. */
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  // A link that has the focus must not come to mean another app under the user's finger.
  if (old === document.activeElement && old.getAttribute("href") !== fresh.getAttribute("href")) old.blur();
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (old.id === "log") return;
  const children = [...fresh.childNodes];
  const ids = new Set(children.map((child) => child.id));
  for (const child of [...old.children]) if (child.id && !ids.has(child.id)) child.remove();
  children.forEach((child, index) => {
    const present = old.childNodes[index];
    if (!present || (child.id && !byId(child.id))) old.insertBefore(child, present ?? null);
    else patch(present, child);
  });
  while (old.childNodes.length > children.length) old.lastChild.remove();
}

/** Fetches the page again. A call during a fetch leads to one more. */
async function refresh() {
  isWantedAgain = true;
  if (isFetching) return;
  isFetching = true;
  try {
    while (isWantedAgain) {
      isWantedAgain = false;
      await fetchPage();
    }
  } catch {
    loseContact();
  } finally {
    isFetching = false;
  }
}

async function fetchPage() {
  const address = location.href;
  const headers = { "windlass-script": "1" };
  const response = await fetch(address, { headers, signal: AbortSignal.timeout(LONGEST_RETRY_MS) });
  isSignedOut = response.status === 401;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.getElementById("main")) throw new Error(`the server answered ${response.status}`);
  if (address !== location.href) return;
  const before = byId("main").dataset.stream;
  const focused = document.activeElement;
  const link = focused?.getAttribute("href");
  document.title = page.title;
  for (const id of ["sections", "main"]) patch(byId(id), page.getElementById(id));
  if (link && document.activeElement !== focused) {
    [...document.links].find((other) => other.getAttribute("href") === link)?.focus({ preventScroll: true });
  }
  if (byId("main").dataset.stream !== before) connect();
}

function showPulse(text, tone) {
  Object.assign(byId("pulse"), { textContent: text, className: `badge ${tone}`, hidden: !text });
}

function hear() {
  lastHeard = new Date();
  clearTimeout(watchdog);
  watchdog = setTimeout(loseContact, SILENCE_MS);
  byId("stale").hidden = true;
  showPulse("Live", "good");
}

function disconnect() {
  stream?.close();
  stream = null;
  clearTimeout(watchdog);
  clearTimeout(retry);
}

function loseContact() {
  disconnect();
  const why = isSignedOut ? "You are signed out; load the page again." : "The server does not answer; trying again.";
  const text = `This page is stale: it is as of ${lastHeard.toISOString().slice(11, 19)} UTC. ${why}`;
  Object.assign(byId("stale"), { textContent: text, hidden: false });
  showPulse("Stale", "bad");
  if (isSignedOut) return;
  // The fetch tells a server that is away from a session that has ended, which a stream cannot.
  retry = setTimeout(() => fetchPage().then(connect, loseContact), retryMs);
  retryMs = Math.min(retryMs * 2, LONGEST_RETRY_MS);
}

/** A hidden tab holds no stream, since a browser has only six connections to a server. */
function connect() {
  disconnect();
  const address = byId("main").dataset.stream;
  if (!address) {
    byId("stale").hidden = true;
    return showPulse("", "quiet");
  }
  if (document.hidden || isSignedOut) return;
  stream = new EventSource(address);
  watchdog = setTimeout(loseContact, SILENCE_MS);
  stream.onerror = loseContact;
  const on = (name, handle) =>
    stream.addEventListener(name, (event) => {
      hear();
      handle(event.data);
    });
  on("beat", () => {
    retryMs = 1000;
  });
  on("change", refresh);
  on("restart", () => byId("log").replaceChildren());
  on("lines", (data) => appendLines(JSON.parse(data)));
}

function appendLines(lines) {
  const log = byId("log");
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  for (const { source, text, isProblem } of lines) {
    const line = Object.assign(document.createElement("div"), { className: isProblem ? "risky" : "" });
    line.append(Object.assign(document.createElement("span"), { className: "aside", textContent: `${source} ` }), text);
    log.append(line);
  }
  for (let extra = log.childElementCount - MOST_LOG_LINES; extra > 0; extra--) log.firstChild.remove();
  if (isAtEnd) log.scrollTop = log.scrollHeight;
}

// A search filters as it is typed, and keeps the address in step.
let typing = 0;
document.addEventListener("input", ({ target: { form } }) => {
  if (!form?.querySelector("#search")) return;
  clearTimeout(typing);
  typing = setTimeout(() => {
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value)).toString();
    history.replaceState(null, "", form.getAttribute("action") + (query && `?${query}`));
    refresh();
  }, TYPING_PAUSE_MS);
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
  if (!byId("search")) return;
  event.preventDefault();
  byId("search").focus();
});

document.addEventListener("visibilitychange", connect);
// Leaving the page ends its stream, which is no loss of contact.
window.addEventListener("beforeunload", () => {
  disconnect();
  retry = setTimeout(connect, SILENCE_MS);
});
connect();
