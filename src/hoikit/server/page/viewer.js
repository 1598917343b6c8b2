// One result, large. A video plays from its moment.
import { $, add, request } from "./common.js";
import { addBoxes, addVerdicts, clock, media } from "./results.js";

const NEAR = 0.7;  // seconds around the moment for which its box still holds
let shown;

function addVideo(result) {
  const video = add($("large"), "video", { controls: "", playsinline: "", poster: media(result, "large") });
  const boxes = addBoxes($("large"), result);
  let moment = result.time;
  // A browser may refuse the file, or play only its sound. Then the server makes a short MP4.
  async function playClip() {
    video.onerror = video.onloadedmetadata = null;
    try {
      const clip = await (await request(media(result, "clip"))).blob();
      moment = 0;
      if (video.isConnected) video.src = URL.createObjectURL(clip);
    } catch (error) {
      $("trouble").textContent = error.message;
    }
  }
  video.onerror = playClip;
  video.onloadedmetadata = () => video.videoWidth || playClip();
  video.ontimeupdate = () => boxes.toggleAttribute("hidden", Math.abs(video.currentTime - moment) > NEAR);
  Object.assign(video, { muted: true, autoplay: true, src: `${media(result, "video")}#t=${moment}` });
}

export function clear() {
  URL.revokeObjectURL($("large").querySelector("video")?.src);
  $("large").replaceChildren();
  $("trouble").textContent = "";
  shown = undefined;
}

export function view(result) {
  if (result.id !== shown) {
    clear();
    shown = result.id;
    if (result.time !== null) addVideo(result);
    else {
      const image = add($("large"), "img", { src: media(result, "large"), alt: result.name });
      image.onerror = () => { $("trouble").textContent = "This file cannot be shown any more."; };
      addBoxes($("large"), result);
    }
  }
  const when = result.time === null ? "" : ` at ${clock(result.time)}`;
  $("caption").textContent = `${result.score.toFixed(2)} · ${result.name}${when}`;
  const focused = $("verdicts").contains(document.activeElement);
  $("verdicts").replaceChildren();
  addVerdicts($("verdicts"), result);
  if (!$("viewer").open) $("viewer").showModal();
  if (focused) $("close").focus();
}
