// Choosing files, and turning each recording into a job.

import { buildJobUrl, request } from "./api.js";
import { $, showError, showToast, showView } from "./dom.js";
import { showProgress } from "./progress.js";
import { rememberJob, renderRecentJobs } from "./recent.js";
import { submitJob } from "./transfer.js";

const formatSize = (megabytes) => (megabytes < 1000 ? `${megabytes} MB` : `${megabytes / 1000} GB`);
const isTranscript = (file, service) => service.transcript_suffixes.some((suffix) => file.name.toLowerCase().endsWith(suffix));
const getMaxMegabytes = ({ limits, direct_uploads: isDirect }) => Math.max(limits.max_upload_mb, isDirect ? limits.max_presigned_upload_mb : 0);
const getStem = (file) => file.name.toLowerCase().replace(/\.[^.]*$/, "");

function onDrop(listener) {
  document.ondragover = (event) => {
    event.preventDefault();
    $("drop").classList.add("drag-over");
  };
  document.ondragleave = () => $("drop").classList.remove("drag-over");
  document.ondrop = (event) => {
    event.preventDefault();
    $("drop").classList.remove("drag-over");
    if (event.dataTransfer.files.length) listener([...event.dataTransfer.files]);
  };
}

/** Pairs each media file with the transcript of the same name. Any other transcript is a recording of its own. */
function groupFiles(files, service) {
  const transcripts = new Set(files.filter((file) => isTranscript(file, service)));
  const mediaFiles = files.filter((file) => !transcripts.has(file)).sort((a, b) => getStem(b).length - getStem(a).length);
  const recordings = mediaFiles.map((file) => {
    const transcript = [...transcripts].find((other) => files.length === 2 || other.name.toLowerCase().startsWith(`${getStem(file)}.`));
    transcripts.delete(transcript);
    return { file, transcript };
  });
  return [...recordings, ...[...transcripts].map((file) => ({ file }))].sort((a, b) => files.indexOf(a.file) - files.indexOf(b.file));
}

async function sendSubtitles(job, files, service) {
  if (files.length > 1 || !isTranscript(files[0], service) || !job.plays) throw new Error("To chapter another recording, drop it on the start page.");
  if (!$("review").hidden && !confirm(`Use ${files[0].name} as the transcript, and write the chapters again? Your edits are kept.`)) return;
  showToast(`Checking ${files[0].name}…`);
  await request(buildJobUrl(job.id, `transcript?name=${encodeURIComponent(files[0].name)}`), "PUT", files[0]);
  if ($("review").hidden) showToast(`Using ${files[0].name} as the transcript.`);
  else location.reload();
}

export const acceptSubtitles = (job, service) => onDrop((files) => sendSubtitles(job, files, service));

async function submitRecording({ file, transcript }, label, service) {
  const maxMb = getMaxMegabytes(service);
  if (file.size + (transcript?.size ?? 0) > maxMb * 1e6) throw new Error(`${file.name} is larger than the limit of ${formatSize(maxMb)}.`);
  const form = new FormData($("options"));
  if (transcript) form.set("transcript", transcript);
  $("working-name").textContent = label;
  $("close-hint").hidden = true;
  $("cancel").onclick = () => location.reload();
  showProgress({ stage: "upload", fraction: 0 });
  showView("working");
  const job = await submitJob(form, file, service, (fraction) => showProgress(fraction < 1 ? { stage: "upload", fraction } : { stage: "load" }));
  rememberJob(job.id);
  return job;
}

/** Resolves to the job of a single upload. Several uploads are listed on the start page instead. */
export function promptForUpload(service) {
  $("limits").textContent = `Up to ${formatSize(getMaxMegabytes(service))} and ${service.limits.max_hours} hours`;
  for (const name of service.unsupported_options) $("options").elements[name]?.parentElement.remove();
  showView("start");
  renderRecentJobs(service);

  return new Promise((resolve) => {
    const lateFiles = [];

    async function submitFiles(files) {
      if ($("start").hidden) {
        lateFiles.push(...files);
        return showToast("That will be added when this upload has finished.");
      }
      $("file").value = "";
      const invalidField = $("options").querySelector(":invalid");
      if (invalidField) throw new Error(invalidField.title);
      showError("");
      const [recordings, jobs, errors] = [groupFiles(files, service), [], []];
      for (const [index, recording] of recordings.entries()) {
        const { name } = recording.file;
        try {
          jobs.push(await submitRecording(recording, recordings.length > 1 ? `${name} (${index + 1} of ${recordings.length})` : name, service));
          if (lateFiles.length === 1 && jobs.at(-1).plays && groupFiles([recording.file, ...lateFiles], service).length === 1) {
            await sendSubtitles(jobs.at(-1), lateFiles.splice(0), service);
          }
        } catch (error) {
          errors.push(error.message.includes(name) ? error.message : `${name}: ${error.message}`);
        }
        recordings.push(...groupFiles(lateFiles.splice(0), service));
      }
      showError(errors.join("\n"));
      if (recordings.length === 1 && jobs.length) return resolve(jobs[0]);
      showView("start");
      await renderRecentJobs(service);
    }

    $("file").onchange = () => $("file").files.length && submitFiles([...$("file").files]);
    onDrop(submitFiles);
  });
}
