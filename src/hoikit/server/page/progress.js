// How far the folder has been indexed, and which tools can be used.
import { $, add, counted } from "./common.js";

export function showProgress(state) {
  const { scanned, files, waiting, entries, extracted, marks, untaught } = state;
  const close = `${extracted.toLocaleString()} of ${entries.toLocaleString()} looked at closely`;
  const indexing = `Indexing ${(files - waiting).toLocaleString()} of ${counted(files, "file")}`;
  $("coverage").textContent = !scanned ? "Listing the folder…" : `${waiting ? indexing : counted(files, "file")} · ${close}`;
  $("progress").hidden = !waiting && extracted === entries;
  $("progress").value = waiting ? 1 - waiting / files : extracted / Math.max(entries, 1);
  $("folder").textContent = state.folder;
  document.title = `${state.folder} · hoikit`;
  if ($("notes").textContent !== state.notes.join("\n")) $("notes").textContent = state.notes.join("\n");

  const [summary, list] = $("failures").children, text = `Left out ${counted(state.failures, "file")}`;
  $("failures").hidden = !state.failures;
  if (summary.textContent !== text) {
    summary.textContent = text;
    list.replaceChildren();
    for (const problem of state.problems) add(list, "li", {}, problem);
  }

  $("teach").textContent = untaught ? `Teach (${untaught})` : "Teach";
  $("teach").disabled = !untaught;
  $("teach").classList.toggle("primary", untaught > 0);
  $("teach").hidden = $("save-model").hidden = $("save-zip").hidden = !state.teachable;
  $("undo").disabled = !state.undoable;
  $("save-marks").disabled = $("save-model").disabled = $("save-zip").disabled = !marks;
}
