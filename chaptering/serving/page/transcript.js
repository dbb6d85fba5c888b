// The searchable sentences under their chapters. They are one tab stop, and the arrow keys move among them.

import { $, cloneTemplate, createElement, formatTimestamp, markCurrent, resizeChildren, setChapterHue } from "./dom.js";

const KEY_STEPS = { ArrowUp: -1, ArrowDown: 1 };
const LINES_PER_GROUP = 50; // The browser lays out only the groups that are on screen.

export const findSentenceIndex = (sentences, time) => sentences.findLastIndex(({ start }) => start <= time + 0.01);

const normalizeText = (text) => text.normalize("NFKD").replace(/\p{Diacritic}|’/gu, "").replaceAll("'", "").toLowerCase();

export function initTranscript(draft, player, sentences) {
  const groups = resizeChildren($("lines"), Math.ceil(sentences.length / LINES_PER_GROUP), () => createElement("div"));
  const lines = sentences.map(({ start, text }, index) => {
    const line = groups[Math.floor(index / LINES_PER_GROUP)].appendChild(cloneTemplate("line"));
    [line.firstChild.textContent, line.lastChild.textContent] = [formatTimestamp(start), text];
    line.onclick = () => player.seek(start);
    return line;
  });
  let [headings, searchTexts, renderedChapters, tabStop] = [[], null, null, null];

  function renderHeadings() {
    if (renderedChapters === draft.chapters || !lines.length) return;
    renderedChapters = draft.chapters;
    for (const heading of headings) heading.remove();
    let lineIndex = 0;
    // A sentence belongs to the chapter that holds most of it.
    const getMidpoint = ({ start, end }) => (start + (end ?? start)) / 2;
    headings = draft.chapters.map(({ start, title }, index) => {
      const heading = Object.assign(createElement("h3", title), { dir: "auto" });
      setChapterHue(heading, index);
      while (lineIndex < lines.length && getMidpoint(sentences[lineIndex]) < start) lineIndex++;
      if (lines[lineIndex]) lines[lineIndex].before(heading);
      else groups.at(-1).append(heading);
      return heading;
    });
  }

  function filterLines() {
    const query = normalizeText($("search").value.trim());
    searchTexts ??= sentences.map(({ text }) => normalizeText(text));
    lines.forEach((line, index) => line.toggleAttribute("hidden", !searchTexts[index].includes(query)));
    for (const group of groups) group.hidden = !group.querySelector("button:not([hidden])");
    $("lines").classList.toggle("filtered", Boolean(query));
    $("match-count").textContent = query && `${lines.filter((line) => !line.hidden).length} found`;
    if (query) $("lines").scrollTop = 0;
    else tabStop?.scrollIntoView({ block: "nearest" });
  }

  function stepLine(from, step) {
    const visibleLines = lines.filter((line) => !line.hidden);
    const next = visibleLines[visibleLines.indexOf(from) + step];
    next?.focus();
    next?.click();
  }

  $("search").oninput = filterLines;
  $("search").onkeydown = (event) => {
    if (!["Enter", "ArrowDown"].includes(event.key) || event.isComposing) return;
    event.preventDefault();
    stepLine(null, 1);
  };
  $("lines").onkeydown = (event) => {
    if (!KEY_STEPS[event.key]) return;
    event.preventDefault();
    stepLine(event.target, KEY_STEPS[event.key]);
  };
  player.addEventListener("move", () => {
    if (!lines.length) return;
    if (tabStop) tabStop.tabIndex = -1;
    tabStop = lines[Math.max(findSentenceIndex(sentences, player.time), 0)];
    tabStop.tabIndex = 0;
    markCurrent($("lines"), tabStop);
  });
  draft.addEventListener("change", renderHeadings);
}
