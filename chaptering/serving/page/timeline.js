// The chapter timeline, with a draggable handle on each boundary.

import { $, formatTimestamp, cloneTemplate, createElement, markCurrent, resizeChildren, setChapterHue } from "./dom.js";
import { showThumbnail } from "./thumbnails.js";

const TICK_INTERVALS_SECONDS = [5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 43200, 86400];
const MIN_TICK_SPACING_PIXELS = 70;
const SNAP_PIXELS = 8;
const DRAG_THRESHOLD_PIXELS = 4;
const KEY_STEPS_SECONDS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -30, PageUp: 30 };

export function initTimeline(draft, player, sentences) {
  const { duration } = draft.job;
  const getSecondsPerPixel = () => duration / $("timeline").clientWidth;
  const getPointerTime = (event) => (event.clientX - $("timeline").getBoundingClientRect().left) * getSecondsPerPixel();

  function positionNode(node, start, end = start) {
    node.style.setProperty("--offset", `${(100 * start) / duration}%`);
    node.style.setProperty("--width", `${(100 * (end - start)) / duration}%`);
    return node;
  }

  /** Returns the nearest sentence start within `SNAP_PIXELS` of `time`, or else `time`. */
  function snapToSentence(time) {
    const getDistance = (start) => Math.abs(start - time);
    const nearest = sentences.reduce((best, { start }) => (getDistance(start) < getDistance(best) ? start : best), Infinity);
    return getDistance(nearest) < SNAP_PIXELS * getSecondsPerPixel() ? nearest : time;
  }

  function createHandle(boundary) {
    const [handle, index] = [cloneTemplate("handle"), boundary + 1];
    let [pointerDownX, isMoving] = [null, false];
    const dragTo = (time) => {
      isMoving = true;
      draft.drag(index, time);
      player.seek(draft.visibleChapters[index].start);
    };
    const endMove = (isCommitted) => {
      if (isMoving && isCommitted) draft.move(index, draft.visibleChapters[index].start);
      else if (isMoving) draft.setEditing(false);
      [pointerDownX, isMoving] = [null, false];
    };
    handle.onpointerdown = (event) => {
      // A touch scrolls, unless an earlier tap has selected this boundary.
      if (event.button || (event.pointerType === "touch" && document.activeElement !== handle)) return;
      pointerDownX = event.clientX;
      handle.setPointerCapture(event.pointerId);
    };
    handle.onpointermove = (event) => {
      if (pointerDownX !== null && (isMoving || Math.abs(event.clientX - pointerDownX) > DRAG_THRESHOLD_PIXELS)) dragTo(snapToSentence(getPointerTime(event)));
    };
    handle.onpointerup = handle.onblur = () => endMove(true);
    handle.onpointercancel = () => endMove(false);
    handle.onclick = (event) => {
      event.stopPropagation();
      handle.focus();
      player.seek(draft.chapters[index].start);
    };
    handle.onkeydown = (event) => {
      if (event.key === "Escape") endMove(false);
      if (!KEY_STEPS_SECONDS[event.key]) return;
      event.preventDefault();
      dragTo(draft.visibleChapters[index].start + KEY_STEPS_SECONDS[event.key] * (event.shiftKey ? 10 : 1));
    };
    handle.onkeyup = (event) => KEY_STEPS_SECONDS[event.key] && endMove(true);
    return handle;
  }

  function renderChapters() {
    const { visibleChapters: chapters, job } = draft;
    $("timeline").style.setProperty("--count", chapters.length);
    resizeChildren($("blocks"), chapters.length, () => cloneTemplate("block")).forEach((block, index) => {
      setChapterHue(positionNode(block, chapters[index].start, draft.getEnd(index)), index);
      block.title = block.querySelector("span").textContent = chapters[index].title;
      showThumbnail(block.querySelector("img"), draft, index);
    });
    resizeChildren($("handles"), chapters.length - 1, createHandle).forEach((handle, boundary) => {
      const { start, title } = chapters[boundary + 1];
      [handle.ariaValueMin, handle.ariaValueMax] = draft.getStartRange(boundary + 1);
      Object.assign(positionNode(handle, start), { ariaLabel: `Start of ${title}`, ariaValueNow: start });
      handle.ariaValueText = handle.firstElementChild.textContent = formatTimestamp(start);
    });
    $("spans").replaceChildren(...(job.highlights ?? []).map(({ start, end }) => positionNode(createElement("i"), start, end)));
    markCurrent($("blocks"), $("blocks").children[draft.getIndexAt(player.time)]);
  }

  function renderRuler() {
    const step = TICK_INTERVALS_SECONDS.find((seconds) => seconds > MIN_TICK_SPACING_PIXELS * getSecondsPerPixel()) ?? duration;
    const count = Math.ceil(duration / step - 0.5);
    const times = Array.from({ length: count }, (_, index) => index * step);
    $("ruler").replaceChildren(...times.map((time) => positionNode(createElement("span", formatTimestamp(time)), time)));
  }

  function renderPlayhead() {
    positionNode($("playhead"), player.time);
    markCurrent($("blocks"), $("blocks").children[draft.getIndexAt(player.time)]);
    const [scroller, left] = [$("scroller"), $("playhead").offsetLeft];
    const isOffscreen = left < scroller.scrollLeft || left > scroller.scrollLeft + scroller.clientWidth - 32;
    if (isOffscreen && !scroller.matches(":hover")) scroller.scrollLeft = left - scroller.clientWidth / 3;
  }

  $("timeline").onclick = (event) => player.seek(getPointerTime(event));
  new ResizeObserver(renderRuler).observe($("timeline"));
  draft.addEventListener("change", renderChapters);
  player.addEventListener("move", renderPlayhead);
}
