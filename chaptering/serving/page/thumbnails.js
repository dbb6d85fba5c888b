import { buildJobUrl, waitForService } from "./api.js";

const MAX_RETRIES = 2;

/** Shows the thumbnail of the chapter at `index` in `image`, and loads it again after an outage. */
export function showThumbnail(image, draft, index) {
  const { id, plays, duration } = draft.job;
  image.hidden = plays !== "video";
  const url = buildJobUrl(id, `thumbnail?start=${draft.chapters[index].start}&end=${draft.chapters[index + 1]?.start ?? duration}`);
  if (image.hidden || image.getAttribute("src") === url) return;
  let retryCount = 0;
  image.onload = () => image.classList.remove("failed");
  image.onerror = async () => {
    image.classList.add("failed");
    if (retryCount++ >= MAX_RETRIES) return;
    await waitForService(id).catch(() => {});
    image.src = image.getAttribute("src");
  };
  image.src = url;
}
