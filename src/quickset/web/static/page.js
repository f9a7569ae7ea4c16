// What every page shares: finding elements, asking the API, and telling of a refusal.

const UNREACHABLE = "The server cannot be reached. Is `quickset ui` still running?";

export const each = (selector, act, within = document) => within.querySelectorAll(selector).forEach(act);
export const on = (selector, event, act) =>
  each(selector, (element) => element.addEventListener(event, (e) => act(element, e)));

// Resolves to the request, or rejects with {error, field}. Unlike fetch, it reports uploads.
export function send(method, address, body, bar) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, address);
    request.responseType = "blob";
    request.upload.onprogress = ({ loaded, total }) => {
      if (bar && loaded < total) bar.value = loaded / total;
      else bar?.removeAttribute("value");
    };
    request.onerror = () => reject({ error: UNREACHABLE });
    request.onload = () => {
      if (request.status < 400) return resolve(request);
      json(request).then(reject, () => reject({ error: "The server failed; its terminal says why." }));
    };
    if (body && !(body instanceof FormData)) {
      request.setRequestHeader("Content-Type", "application/json");
      body = JSON.stringify(body);
    }
    request.send(body);
  });
}

export const json = async (request) => JSON.parse(await request.response.text());

export function toast(refusal) {
  const element = document.getElementById("toast");
  element.textContent = refusal?.error ?? "";
  element.hidden = !refusal;
}
