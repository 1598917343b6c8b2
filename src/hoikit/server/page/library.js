// The folder's page: what is asked, what is shown, and what each click and key does.
import { $, counted, request, save, say } from "./common.js";
import { showProgress } from "./progress.js";
import { showGrid } from "./results.js";
import { clear, view } from "./viewer.js";

const PAGE = 24, MOST = 1000;
let phrase = "", top = PAGE, results = [], newest = [], current = 0, pending = 0;
let touched = false;  // once the user works on the results, they stay in their places
let turn = 0, queue = Promise.resolve(), lost = false, described = "";

const get = async (path) => (await request(`library/${path}`)).json();
const query = () => new URLSearchParams({ phrase, top });

async function post(path, value = {}) {
  const headers = { "Content-Type": "application/json" };
  return (await request(`library/${path}`, { method: "POST", headers, body: JSON.stringify(value) })).json();
}

/** One after another, so that Teach comes after the marks that were made before it. */
function act(action) {
  queue = queue.then(action).catch((error) => {
    say(error.message, true);
    if ($("viewer").open) $("trouble").textContent = error.message;
  }).then(() => get("status")).then(showProgress, () => {});
  return queue;
}

function show() {
  showGrid(results);
  $("welcome").hidden = Boolean(phrase);
  $("more").hidden = newest.length < top || top >= MOST;
  $("save-results").disabled = !results.length;
  $("better").hidden = newest.every((result, place) => result.id === results[place]?.id) && newest.length === results.length;
  if ($("viewer").open) results[current] ? view(results[current]) : $("viewer").close();
}

function describe() {
  const strong = results.some((result) => result.score >= 0.5);
  const count = results.length ? counted(results.length, "result") : "Nobody found so far";
  const doubt = results.length && !strong ? ", none of them likely" : "";
  say(described = `${count} for “${phrase}”${pending ? ", looking closer…" : doubt}`);
}

async function refresh(quietly = false) {
  const mine = ++turn, found = await get(`search?${query()}`);
  if (mine !== turn) return;
  [newest, pending] = [found.results, found.pending];
  results = touched ? results.map((old) => newest.find((each) => each.id === old.id) ?? old) : newest;
  show();
  if (!quietly || $("status").textContent === described) describe();
}

async function search(text) {
  [phrase, top, results, newest, touched] = [text.trim(), PAGE, [], [], false];
  $("phrase").value = phrase;
  turn++;
  show();
  say(phrase && "Searching…");
  scrollTo(0, 0);
  if (phrase) await refresh().catch((error) => { phrase = ""; throw error; });
}

function mark(place, right) {
  const result = results[place], asked = phrase;
  if (!result?.person) return;
  touched = true;
  return act(async () => {
    const now = results.find((each) => each.id === result.id) ?? result;
    const verdict = now.mark === right ? null : right;
    await post("marks", { id: result.id, phrase: asked, box: result.person, right: verdict });
    turn++;  // an answer that is on its way lacks this mark
    now.mark = verdict;
    show();
  });
}

function moveTo(place) {
  current = Math.min(Math.max(place, 0), results.length - 1);
  touched = true;
  if ($("viewer").open) view(results[current]);
  else $("grid").children[current]?.firstChild.focus();
}

const placeOf = (element) => [...$("grid").children].indexOf(element.closest("li"));
const download = (path, name) => act(async () => save(await (await request(`library/${path}`)).blob(), name));
const fromAddress = () => act(() => search(new URLSearchParams(location.search).get("phrase") ?? ""));

function ask(text) {
  history.pushState(null, "", `?${new URLSearchParams({ phrase: text })}`);
  fromAddress();
}

const undo = () => act(async () => {
  const undone = await post("undo");
  if (phrase) await refresh(true);
  say(undone.name ? `Took back the last change to ${undone.name}, for “${undone.phrase}”` : "There is nothing to undo");
});

const teach = () => act(async () => {
  say("Teaching…");
  const { used, unused } = await post("teach");
  touched = false;
  if (phrase) await refresh(true);
  say(`Taught from ${counted(used, "mark")}` + (unused ? `; ${unused} more had no file or person to learn from` : ""));
});

$("ask").onsubmit = (event) => { event.preventDefault(); ask($("phrase").value); };
$("examples").onclick = ({ target }) => target.matches("button") && ask(target.textContent);
window.onpopstate = fromAddress;
$("undo").onclick = undo;
$("teach").onclick = teach;
$("better").onclick = () => { results = newest; show(); describe(); };
$("more").onclick = () => act(() => { top = Math.min(top + PAGE, MOST); touched = false; return refresh(); });
$("save-results").onclick = () => download(`results.csv?${query()}`, `${phrase}.csv`);
$("save-marks").onclick = () => download("marks.jsonl", `${$("folder").textContent} marks.jsonl`);
$("save-zip").onclick = () => download("model.zip", `${$("folder").textContent} model.zip`);
$("save-model").onclick = () => act(async () =>
  say(`Saved the model in ${(await post("model")).folder}. Give that to detect or events as --model.`));
$("previous").onclick = () => moveTo(current - 1);
$("next").onclick = () => moveTo(current + 1);
$("close").onclick = () => $("viewer").close();
$("viewer").onclose = () => { clear(); moveTo(current); };
$("grid").addEventListener("focusin", ({ target }) => { current = placeOf(target); });

document.onclick = ({ target }) => {
  const button = target.closest("button");
  if (!target.matches("#saving summary")) $("saving").open = false;
  if (target === $("viewer")) $("viewer").close();
  if (button?.closest("#grid")) current = placeOf(button);
  if (button?.matches(".right, .wrong")) mark(current, button.matches(".right"));
  if (button?.matches(".picture")) { touched = true; view(results[current]); }
};

document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const among = $("viewer").open || event.target.closest("#grid");
  const row = $("viewer").open ? 1 : getComputedStyle($("grid")).gridTemplateColumns.split(" ").length;
  const judge = (right) => () => { mark(current, right); moveTo(current + 1); };
  const steps = { arrowleft: -1, arrowright: 1, arrowup: -row, arrowdown: row };
  const keys = event.target === $("phrase") ? { arrowdown: () => moveTo(0) } : {
    "/": () => { $("viewer").close(); $("phrase").select(); },
    escape: $("saving").open && (() => { $("saving").open = false; }),
    u: undo,
    t: teach,
    ...(among && { y: judge(true), n: judge(false) }),
    ...(among && !event.target.matches("video") && Object.fromEntries(
      Object.entries(steps).map(([key, step]) => [key, () => moveTo(current + step)]))),
  };
  const action = keys[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
};

async function poll() {
  try {
    await queue;
    if (!document.hidden) {
      showProgress(await get("status"));
      if (phrase) await refresh(!lost);
      else if (lost) say("");
      lost = false;
    }
  } catch (error) {
    lost = true;
    say(error.message, true);
  }
  setTimeout(poll, pending ? 600 : 2000);
}

await fromAddress();
setTimeout(poll, 400);
