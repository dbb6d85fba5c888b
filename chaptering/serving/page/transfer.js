// Sends a recording to the service, or directly to its S3 store where that is offered.

import { ApiError, request, requestJson, sleep } from "./api.js";

const MAX_PART_ATTEMPTS = 3;

/** Resolves to the response text. It uses XMLHttpRequest because `fetch` reports no upload progress. */
function sendWithProgress(method, url, body, onProgress) {
  return new Promise((resolve, reject) => {
    const xhr = new XMLHttpRequest();
    xhr.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    xhr.onloadend = () => (xhr.status >= 200 && xhr.status < 300 ? resolve(xhr.response) : reject(new ApiError(xhr.status, xhr.response)));
    xhr.open(method, url);
    xhr.send(body);
  });
}

async function sendPart(url, part, onProgress) {
  for (let attempt = 1; ; attempt++) {
    try {
      return await sendWithProgress("PUT", url, part, onProgress);
    } catch (error) {
      if (!error.isTransient || attempt === MAX_PART_ATTEMPTS) throw error;
      await sleep(attempt / 2);
    }
  }
}

/** Uploads `file` to the store in parts, and resolves to the upload's ID. */
async function uploadDirectly(file, onProgress) {
  const { id, part_size: partSize, part_urls: urls } = await requestJson("v1/uploads", "POST", { name: file.name, size: file.size });
  try {
    for (const [index, url] of urls.entries()) {
      const part = file.slice(index * partSize, (index + 1) * partSize);
      await sendPart(url, part, (fraction) => onProgress((index * partSize + fraction * part.size) / file.size));
    }
  } catch (error) {
    request(`v1/uploads/${id}`, "DELETE").catch(() => {}); // Otherwise it expires.
    throw error;
  }
  return id;
}

/** Submits `file` with the options in `form`, and resolves to its job. */
export async function submitJob(form, file, service, onProgress) {
  if (service.direct_uploads) {
    try {
      form.set("upload", await uploadDirectly(file, onProgress));
    } catch (error) {
      // A bucket without a CORS rule rejects the browser, but the service can still relay the file.
      if (file.size > service.limits.max_upload_mb * 1e6) throw error;
    }
  }
  if (!form.has("upload")) form.set("file", file);
  return JSON.parse(await sendWithProgress("POST", "v1/jobs", form, form.has("file") ? onProgress : () => onProgress(1)));
}
