// DOM and formatting helpers. Text enters the page only through `textContent` and `value`.

export const $ = (id) => document.getElementById(id);

export const cloneTemplate = (template) => $(template).content.firstElementChild.cloneNode(true);

export function createElement(tag, text = "") {
  return Object.assign(document.createElement(tag), { textContent: text });
}

export function showView(view) {
  for (const section of document.querySelectorAll("[data-view]")) section.hidden = section.dataset.view !== view;
}

/** Resizes `parent` to `count` children, reusing existing ones to preserve focus. */
export function resizeChildren(parent, count, createChild) {
  while (parent.children.length > count) parent.lastElementChild.remove();
  while (parent.children.length < count) parent.append(createChild(parent.children.length));
  return [...parent.children];
}

/** Marks `child` as current, and scrolls `panel` to it unless the panel is hovered or focused. */
export function markCurrent(panel, child) {
  if (child?.classList.contains("current")) return;
  panel.querySelector(".current")?.classList.remove("current");
  child?.classList.add("current");
  if (!child || child.hidden || panel.matches(":hover, :has(:focus-visible)")) return;
  const scrollToChild = () => {
    const top = child.getBoundingClientRect().top - panel.getBoundingClientRect().top;
    if (top < 0 || top + child.offsetHeight > panel.clientHeight) panel.scrollTop += top - panel.clientHeight / 3;
  };
  scrollToChild();
  requestAnimationFrame(() => requestAnimationFrame(scrollToChild)); // Content that scrolled into view now has its real height.
}

export const setChapterHue = (node, index) => node.style.setProperty("--hue", 250 + index * 67);

export function formatTimestamp(seconds) {
  const [hours, minutes, remainder] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const padNumber = (number) => String(number).padStart(2, "0");
  return hours ? `${hours}:${padNumber(minutes)}:${padNumber(remainder)}` : `${minutes}:${padNumber(remainder)}`;
}

/** Parses `1:02:03`, `2:03.5`, `2.30` (which is 2:30) or `123` to seconds. Returns NaN for any other `text`. */
export function parseTimestamp(text) {
  const timestamp = text.trim().replace(/^\d+([.,][0-5]\d){1,2}$/, (match) => match.replace(/[.,]/g, ":"));
  if (!/^\d+((:[0-5]?\d){1,2}([.,]\d+)?)?$/.test(timestamp)) return NaN;
  return timestamp.replace(",", ".").split(":").reduce((total, field) => total * 60 + Number(field), 0);
}

export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const formatDate = (date) => new Date(date).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/** Shows `message` until it is dismissed or replaced. */
export function showError(message) {
  $("error-message").textContent = message;
  $("error").hidden = !message;
}

let toastTimer;

export function showToast(message) {
  $("toast").textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").textContent = ""), 3000 + 60 * message.length);
}

export function download(url, name = "") {
  Object.assign(createElement("a"), { href: url, download: name }).click();
}
