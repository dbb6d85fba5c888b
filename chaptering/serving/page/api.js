// The HTTP client. It tracks whether the service is reachable, and throws failures as `ApiError`.

const RETRY_SECONDS = 1;

// The service's `detail` is written for developers. It is shown only for codes that are absent here.
const MESSAGES_BY_CODE = {
  unavailable: "The service cannot be reached. Try again when it is back.",
  unauthorized: "The service needs its API key. Reload the page to enter it.",
  not_found: "That recording was deleted.",
  expired: "The service no longer keeps this recording's media.",
  revision_conflict: "The chapters had just changed elsewhere, so nothing was done. Check them and try again.",
  invalid_job_status: "The recording is busy or has just changed. Try again in a moment.",
  too_many_requests: "The service is busy with other recordings. Try again in a few minutes.",
  request_timeout: "The upload stalled. Check your connection and try again.",
  transcript_mismatch: "Those subtitles do not match what is said in the recording.",
  model_error: "The model did not write usable chapters. Try again.",
  prompt_too_long: "The recording is too long for this service's model.",
  worker_crashed: "The service crashed on this recording. The file may be damaged.",
  setup_error: "The service is not set up correctly. Tell whoever runs it.",
  internal_error: "Something went wrong in the service. Try again, or tell whoever runs it.",
};

export class ApiError extends Error {
  constructor(status, body) {
    const isRejected = status >= 400 && status < 500;
    let fields = isRejected ? { detail: `The request was rejected with status ${status}.` } : { code: "unavailable" };
    try {
      fields = { ...fields, ...JSON.parse(body) };
    } catch {} // The body is empty or is a proxy's error page.
    super(MESSAGES_BY_CODE[fields.code] ?? fields.detail);
    Object.assign(this, { status, code: fields.code });
  }

  get isTransient() {
    return this.status < 400 || this.status >= 500;
  }
}

/** Fires `change` when `isOnline` changes. */
export const connection = Object.assign(new EventTarget(), { isOnline: true });

function setOnline(isOnline) {
  if (isOnline === connection.isOnline) return;
  connection.isOnline = isOnline;
  connection.dispatchEvent(new Event("change"));
}

export const describeFailure = (job) => MESSAGES_BY_CODE[job.code === "not_found" ? "expired" : job.code] ?? job.error;

export const buildJobUrl = (id, route = "") => `v1/jobs/${id}${route && "/"}${route}`;

export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

export const isActive = (job) => ["queued", "running"].includes(job.status);

/** Sends `body` as JSON, unless it is a file. */
export async function request(url, method = "GET", body = undefined, { headers = {}, timeoutSeconds } = {}) {
  if (body && !(body instanceof Blob)) [body, headers] = [JSON.stringify(body), { "Content-Type": "application/json" }];
  const signal = timeoutSeconds && AbortSignal.timeout(timeoutSeconds * 1000);
  const response = await fetch(url, { method, headers, body, signal }).catch(() => null);
  const error = response?.ok ? null : new ApiError(response?.status ?? 0, await response?.text());
  setOnline(error?.code !== "unavailable");
  if (error) throw error;
  return response;
}

export async function requestJson(...requestArguments) {
  return (await request(...requestArguments)).json().catch(() => Promise.reject(new ApiError(0)));
}

/** Like `requestJson`, but waits through an outage. The request must be idempotent. */
export async function requestWithRetry(...requestArguments) {
  while (true) {
    try {
      return await requestJson(...requestArguments);
    } catch (error) {
      if (error.code !== "unavailable") throw error;
      await sleep(RETRY_SECONDS);
    }
  }
}

let pendingProbe;

/** Resolves once the service responds for the job `id`. Concurrent callers share one probe. */
export function waitForService(id) {
  return (pendingProbe ??= requestWithRetry(buildJobUrl(id)).finally(() => (pendingProbe = null)));
}
