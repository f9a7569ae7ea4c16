// Pages come from the server. This sends their forms to the API, and follows running jobs.

const POLL_MILLISECONDS = 500;
const UNREACHABLE = "The server cannot be reached. Is `quickset ui` still running?";
const TOO_LARGE = "The file passes the server's limit. Raise it with --max-upload.";

const each = (selector, act, within = document) => within.querySelectorAll(selector).forEach(act);
const on = (selector, event, act) =>
  each(selector, (element) => element.addEventListener(event, (e) => act(element, e)));

// Resolves to the request, or rejects with {error, field}. Unlike fetch, it reports uploads.
function send(method, address, body, bar) {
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

const json = async (request) => JSON.parse(await request.response.text());

function toast(refusal) {
  const element = document.getElementById("toast");
  element.textContent = refusal?.error ?? "";
  element.hidden = !refusal;
}

function reveal(field) {
  field.closest("details")?.setAttribute("open", "");
  field.scrollIntoView({ block: "center" });
  field.querySelector("input, select").focus({ preventScroll: true });
}

// Runs a form's action, and puts any refusal beside the field that it names.
async function attempt(form, action) {
  each(".problem", (problem) => (problem.textContent = ""), form);
  each(".invalid", (field) => field.classList.remove("invalid"), form);
  each("button", (button) => (button.disabled = true), form);
  try {
    await action();
  } catch (refusal) {
    const field = [...form.querySelectorAll("[data-field]")].find((f) => f.dataset.field === refusal.field);
    const place = field?.querySelector(".problem") ?? form.querySelector("[data-general]");
    place.textContent = refusal.error ?? String(refusal);
    field?.classList.add("invalid");
    if (field) reveal(field);
  }
  each("button", (button) => (button.disabled = false), form);
}

function valuesOf(within) {
  const values = {};
  each("[name]:not([type=file])", (input) => {
    if (input.type !== "checkbox") values[input.name] = input.value;
    else if (input.checked) (values[input.name] ??= []).push(input.value);
  }, within);
  return values;
}

// Sends a form's file as soon as one is chosen.
function onFile(selector, address, fieldsOf, then) {
  on(selector, "submit", (_, event) => event.preventDefault());
  on(`${selector} [type=file]`, "change", async (input) => {
    const form = input.form, bar = form.querySelector("progress"), body = new FormData();
    if (!input.files.length) return;
    body.append("file", input.files[0]);
    body.append("options", JSON.stringify(valuesOf(form.querySelector("details"))));
    for (const [name, value] of Object.entries(fieldsOf(form))) body.append(name, value);
    bar.hidden = false;
    await attempt(form, async () => {
      // The server would refuse it too, but a browser shows no answer that comes mid-upload.
      if (input.files[0].size > input.dataset.limit) throw { error: TOO_LARGE };
      then(await send("POST", address ?? form.dataset.address, body, bar));
    });
    bar.hidden = true;
    input.value = "";
  });
}

onFile("#upload", "/api/data", () => ({}), async (request) => {
  location.href = `/data/${(await json(request)).name}`;
});

onFile("#score", null, (form) => valuesOf(form.querySelector(".fields")), (request) => {
  const rows = Number(request.getResponseHeader("X-Rows"));
  const link = document.createElement("a"), outcome = document.getElementById("scored");
  link.href = URL.createObjectURL(request.response);
  link.textContent = link.download = request.getResponseHeader("Content-Disposition").split('"')[1];
  outcome.replaceChildren(`Rows scored: ${rows.toLocaleString()}. Saved as `, link);
  for (const note of JSON.parse(request.getResponseHeader("X-Notes"))) outcome.append(document.createElement("br"), note);
  outcome.hidden = false;
  link.click();
});

on("[data-column]", "change", (select) => {
  const types = { [JSON.parse(select.dataset.column)]: select.value || null };
  select.disabled = true;
  send("PATCH", select.closest("table").dataset.address, { types }).then(() => location.reload(), toast);
});

on("#reading", "submit", (form, event) => {
  event.preventDefault();
  attempt(form, async () => {
    await send("PATCH", form.dataset.address, { options: valuesOf(form) });
    location.reload();
  });
});

on("#data", "change", (select) => {
  const address = new URL(location);
  address.searchParams.set("data", select.value);
  location.href = address;
});

on("#train", "submit", (form, event) => {
  event.preventDefault();
  attempt(form, async () => {
    const training = { data: document.getElementById("data").value, options: valuesOf(form) };
    location.href = `/jobs/${(await json(await send("POST", "/api/jobs", training))).id}`;
  });
});

on("[data-filter]", "keydown", (_, event) => event.key === "Enter" && event.preventDefault());
on("[data-filter]", "input", (input) => {
  const wanted = input.value.toLowerCase();
  const filter = (box) => (box.parentElement.hidden = !box.value.toLowerCase().includes(wanted));
  each("[type=checkbox]", filter, input.closest(".field"));
});

on("[data-tick]", "click", (button) => {
  const tick = (box) => (box.checked = button.dataset.tick === "all");
  each("label:not([hidden]) > [type=checkbox]", tick, button.closest(".field"));
});

on("[data-delete]", "click", ({ dataset }) => {
  if (!confirm(`Delete ${dataset.name}? This cannot be undone.`)) return;
  send("DELETE", dataset.delete).then(() => (location.href = dataset.then), toast);
});

on("[data-copy]", "click", async (button) => {
  getSelection().selectAllChildren(button.previousElementSibling);
  await navigator.clipboard?.writeText(button.previousElementSibling.textContent);
  button.textContent = navigator.clipboard ? "Copied" : "Selected";
});

on("#stop", "click", (button) => {
  button.disabled = true;
  send("POST", `/api/jobs/${document.getElementById("job").dataset.id}/stop`).catch(toast);
});

// The parts are HTML that the server's templates have escaped.
async function follow(job) {
  const wasActive = job.dataset.active === "true", shown = {};
  for (;;) {
    const live = await send("GET", `/jobs/${job.dataset.id}/live`).then(json, toast);
    if (live) {
      toast(null);
      for (const [id, part] of Object.entries(live.parts)) {
        if (shown[id] !== part) document.getElementById(id).innerHTML = shown[id] = part;
      }
      each("#stop", (button) => (button.disabled = live.is_stopping));
      if (live.figure) {
        document.getElementById("curves").hidden = false;
        await drawChart(job.querySelector(".chart"), live.figure);
      }
      if (!live.is_active) return wasActive && location.replace(live.result ?? location.pathname);
    }
    await new Promise((resume) => setTimeout(resume, POLL_MILLISECONDS));
  }
}

each("#job", follow);
each(".invalid", reveal);
each("[data-refresh]", () => setTimeout(() => location.reload(), 6 * POLL_MILLISECONDS));
