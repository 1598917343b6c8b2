import { $, add, addBox, counted, request, save, say } from "./common.js";

const COLOURS = ["#ffd43b", "#3bd6ff", "#ff7eb6", "#69e86b", "#ff9838", "#b79bff", "#2fe0bd", "#ff6b5e"];
const MOST_PAIRS = 50;
let files = [], place = 0, shown, scene, asked = [], latest = 0;

function post(path, fields) {
  const body = new FormData();
  for (const [name, value] of fields) body.append(name, value);
  return request(path, { method: "POST", body });
}

/** The phrases that the model can score. It says why it leaves out any other. */
async function usablePhrases() {
  const typed = $("phrases").value.split("\n").filter((line) => line.trim());
  const reasons = typed.length ? await (await post("phrases", typed.map((p) => ["phrase", p]))).json() : [];
  $("refused").textContent = reasons.filter(Boolean).map((reason) => `Left out: ${reason}`).join("\n");
  const usable = typed.filter((_, n) => !reasons[n]);
  if (typed.length && !usable.length) throw new Error("None of the phrases can be scored.");
  return usable;
}

async function detect() {
  const turn = ++latest, file = files[place], image = ["image", file];
  scene = undefined;
  show();
  say("Looking…");
  $("run").disabled = false;
  $("several").hidden = files.length < 2;
  $("place").textContent = `${place + 1} of ${files.length}`;
  try {
    if (file !== shown) {
      $("picture").hidden = !($("hint").hidden = false);
      shown = undefined;
      const preview = await (await post("preview", [image])).blob();
      if (turn !== latest) return;
      URL.revokeObjectURL($("photo").src);
      $("photo").src = URL.createObjectURL(preview);
      await $("photo").decode();
      $("picture").style.setProperty("--aspect", $("photo").naturalWidth / $("photo").naturalHeight);
      $("picture").hidden = !($("hint").hidden = true);
      shown = file;
    }
    const phrases = await usablePhrases();
    // Everything that the slider can reach is fetched once.
    const fields = [image, ["threshold", $("threshold").min], ...phrases.map((p) => ["phrase", p])];
    const found = await (await post("detect", fields)).json();
    if (turn !== latest) return;
    [scene, asked] = [found, phrases];
    show();
  } catch (error) {
    if (turn === latest) say(error.message, true);
  }
}

function aboveThreshold() {
  const links = scene.interactions.filter((link) => link.score >= $("threshold").valueAsNumber);
  const used = [...new Set(links.flatMap((link) => [link.person, link.object]))].filter((n) => n !== null);
  const renumbered = (n) => (n === null ? null : used.indexOf(n));
  const interactions = links.map((l) => ({ ...l, person: renumbered(l.person), object: renumbered(l.object) }));
  return { ...scene, instances: used.map((n) => scene.instances[n]), interactions };
}

function drawPair(person, thing, verb, labels) {
  const group = add($("overlay"), "g");
  const centres = [person, thing ?? person].map(({ box }, side) => {
    const [x1, y1, x2, y2] = box;
    addBox(group, box, side ? "object" : "person");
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
  const what = asked.length ? asked.map((phrase) => `“${phrase}”`).join(", ") : "the model’s own classes";
  const cut = pairs.length > MOST_PAIRS ? ` The best ${MOST_PAIRS} pairs are shown.` : "";
  say(`${counted(interactions.length, "interaction")} in ${scene.image}, for ${what}.${cut}`);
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

function take(chosen) {
  if (!chosen.length) return;
  [files, place] = [[...chosen], 0];
  detect();
}

$("file").onchange = () => {
  take($("file").files);
  $("file").value = "";  // or choosing the same file again would be no change
};
$("hint").onclick = $("choose").onclick = () => $("file").click();
for (const [id, step] of [["previous", -1], ["next", 1]]) {
  $(id).onclick = () => { place = (place + step + files.length) % files.length; detect(); };
}
$("threshold").oninput = window.onresize = show;
$("ask").onsubmit = (event) => { event.preventDefault(); detect(); };
$("download").onclick = () =>
  save(new Blob([JSON.stringify(aboveThreshold()) + "\n"]), scene.image.replace(/\.[^.]*$/, "") + ".jsonl");
document.ondragover = (event) => { event.preventDefault(); document.body.classList.add("dragging"); };
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = document.onpaste = (event) => {
  const given = (event.dataTransfer ?? event.clipboardData).files;
  document.body.classList.remove("dragging");
  if (given.length) event.preventDefault();
  take(given);
};

$("threshold").value = (await (await request("health")).json()).threshold;
show();
