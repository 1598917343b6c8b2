// Names come from users and their models, so they are only ever set as text.
export const $ = (id) => document.getElementById(id);

export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

export function add(parent, tag, attributes = {}, text = "") {
  const space = tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI;
  const child = parent.appendChild(document.createElementNS(space, tag));
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  child.textContent = text;
  return child;
}

export function addBox(parent, [x1, y1, x2, y2], kind) {
  const place = { x: x1, y: y1, width: x2 - x1, height: y2 - y1 };
  for (const name of ["rim", kind]) add(parent, "rect", { ...place, class: name });
}

export function say(text, failed = false) {
  if ($("status").textContent !== text) $("status").textContent = text;  // or it is read out again
  $("status").classList.toggle("failed", failed);
}

/** A successful response, or an error in words that the user can act on. */
export async function request(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server does not answer. Is hoikit serve still running?");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const cause = typeof detail === "string" ? detail : detail?.[0]?.msg;
  throw new Error(cause ?? `The server failed, with status ${response.status}.`);
}

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10000);
}
