// Names come from users and their models, so they are only ever set as text.
const COLOURS = ["#ffd43b", "#3bd6ff", "#ff7eb6", "#69e86b", "#ff9838", "#b79bff", "#2fe0bd", "#ff6b5e"];
const MOST_PAIRS = 50;
const $ = (id) => document.getElementById(id);
let file, scene, latest = 0;

function say(text, failed = false) {
  $("status").textContent = text;
  $("status").classList.toggle("failed", failed);
}

async function post(path, fields) {
  const body = new FormData();
  for (const [name, value] of fields) body.append(name, value);
  const response = await fetch(path, { method: "POST", body });
  if (response.ok) return response;
  const { detail } = await response.json();
  throw new Error(typeof detail === "string" ? detail : detail[0].msg);
}

async function detect(chosen = file) {
  if (!chosen) return;
  const turn = ++latest, image = ["image", chosen];
  const phrases = $("phrases").value.split("\n").filter((line) => line.trim());
  scene = undefined;
  show();
  say("Looking…");
  try {
    if (chosen !== file) {
      $("picture").hidden = $("run").disabled = !($("hint").hidden = false);
      file = undefined;
      const preview = await (await post("preview", [image])).blob();
      if (turn !== latest) return;
      URL.revokeObjectURL($("photo").src);
      $("photo").src = URL.createObjectURL(preview);
      await $("photo").decode();
      $("picture").hidden = $("run").disabled = !($("hint").hidden = true);
      file = chosen;
    }
    // Everything that the slider can reach is fetched once.
    const fields = [image, ["threshold", $("threshold").min], ...phrases.map((p) => ["phrase", p])];
    const found = await (await post("detect", fields)).json();
    if (turn !== latest) return;
    scene = found;
    show();
  } catch (error) {
    if (turn === latest) say(error.message, true);
  }
}

function aboveThreshold() {
  const links = scene.interactions.filter((link) => link.score >= $("threshold").valueAsNumber);
  const used = [...new Set(links.flatMap((link) => [link.person, link.object]))].filter((n) => n !== null);
  const place = (n) => (n === null ? null : used.indexOf(n));
  const interactions = links.map((l) => ({ ...l, person: place(l.person), object: place(l.object) }));
  return { ...scene, instances: used.map((n) => scene.instances[n]), interactions };
}

function add(parent, tag, attributes = {}, text = "") {
  const child = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  child.textContent = text;
  return child;
}

function drawPair(person, thing, verb, labels) {
  const group = add($("overlay"), "g");
  const centres = [person, thing ?? person].map(({ box: [x1, y1, x2, y2] }, side) => {
    add(group, "rect", { x: x1, y: y1, width: x2 - x1, height: y2 - y1, class: side ? "object" : "person" });
    return [(x1 + x2) / 2, (y1 + y2) / 2];
  });
  const [[x1, y1], [x2, y2]] = centres;
  add(group, "line", { x1, y1, x2, y2 });
  const size = (15 * scene.width) / $("photo").clientWidth, half = 0.3 * size * verb.length;
  const x = Math.min(Math.max((x1 + x2) / 2, half), scene.width - half);
  let y = Math.max((y1 + y2) / 2, size);
  while (labels.some((l) => Math.abs(l.x - x) < l.half + half && Math.abs(l.y - y) < size * 1.1)) y += size / 2;
  labels.push({ x, y, half });
  add(group, "text", { x, y, "font-size": size }, verb);
  return group;
}

function show() {
  $("level").textContent = $("threshold").valueAsNumber.toFixed(2);
  $("found").replaceChildren();
  $("overlay").replaceChildren();
  $("download").disabled = !scene;
  if (!scene) return;
  const { instances, interactions } = aboveThreshold();
  const pairs = [...Map.groupBy(interactions, (link) => `${link.person} ${link.object}`).values()];
  const count = `${interactions.length || "No"} interaction${interactions.length === 1 ? "" : "s"}`;
  say(`${count} in ${scene.image}` + (pairs.length > MOST_PAIRS ? `; the best ${MOST_PAIRS} pairs are shown` : ""));
  $("overlay").setAttribute("viewBox", `0 0 ${scene.width} ${scene.height}`);
  const labels = [];
  const figures = pairs.slice(0, MOST_PAIRS).map((links, number) => {
    const person = instances[links[0].person], thing = instances[links[0].object];
    const row = add($("found"), "li", { tabindex: 0 });
    for (const link of links) {
      const line = add(row, "p", {}, link.phrase ?? [person.label, link.verb, thing?.label ?? ""].join(" "));
      add(line, "b", {}, link.score.toFixed(2));
    }
    const group = drawPair(person, thing, links[0].phrase ?? links[0].verb, labels), both = [row, group];
    const light = (on) => () => both.forEach((each) => each.classList.toggle("lit", on));
    for (const each of both) {
      each.style.setProperty("--colour", COLOURS[number % COLOURS.length]);
      each.onpointerenter = light(true);
      each.onpointerleave = light(false);
    }
    row.onfocus = light(true);
    row.onblur = light(false);
    return group;
  });
  // Small pairs go on top, where the pointer can reach them.
  const area = (group) => group.getBBox().width * group.getBBox().height;
  $("overlay").append(...figures.sort((a, b) => area(b) - area(a)));
}

$("file").onchange = () => detect($("file").files[0]);
$("hint").onclick = () => $("file").click();
$("threshold").oninput = show;
window.onresize = show;
$("ask").onsubmit = (event) => { event.preventDefault(); detect(); };
$("download").onclick = () => {
  const href = URL.createObjectURL(new Blob([JSON.stringify(aboveThreshold()) + "\n"]));
  Object.assign(document.createElement("a"), { href, download: "scene.jsonl" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10000);
};
function take(event, { files }) {
  document.body.classList.remove("dragging");
  if (!files.length) return;
  event.preventDefault();
  $("file").files = files;
  detect(files[0]);
}
document.ondragover = (event) => { event.preventDefault(); document.body.classList.add("dragging"); };
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => take(event, event.dataTransfer);
document.onpaste = (event) => take(event, event.clipboardData);

$("threshold").value = (await (await fetch("health")).json()).threshold;
show();
