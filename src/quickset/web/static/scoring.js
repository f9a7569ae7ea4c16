// A model's Score page. The file is sent once, and can then be scored with other options.

import { attempt, valuesOf } from "./forms.js";
import { each, send } from "./page.js";
import { onChoice } from "./reading.js";
import { takenFrom, uploaded } from "./upload.js";

each("#score", (form) => {
  const [outcome, drift, fields, options] = ["outcome", "drift-report", "scoring", "options"].map((id) => document.getElementById(id));
  let file, upload, latest;

  // Whatever is shown is of the latest request. The server's templates have escaped it.
  async function show(part, place, request) {
    const html = await (await send("POST", `${form.dataset.address}/${part}`, request)).response.text();
    if (request === latest) place.innerHTML = html;
    return request === latest;
  }

  function clear() {
    outcome.replaceChildren();
    drift.replaceChildren();
    latest = null;
  }

  async function score() {
    clear();
    if (!file) throw { error: "Choose a file to score." };
    const request = (latest = { ...valuesOf(fields), options: valuesOf(options) });
    const sending = (upload ??= uploaded(form, file));
    try {
      request.upload = (await sending).id;
      outcome.ariaBusy = true;
      if (!(await show("score", outcome, request))) return;
    } catch (refusal) {
      if (upload === sending && (!request.upload || refusal.field === "upload")) upload = null;
      throw refusal;
    } finally {
      outcome.ariaBusy = false;
    }
    outcome.scrollIntoView({ block: "nearest" });
    const link = outcome.querySelector("#scored a");
    link?.click();
    if (link && (await show("drift", drift, request))) await drawCharts(drift);
  }

  form.elements.file.addEventListener("change", ({ target }) => {
    if (!target.files.length) return;
    upload?.then(({ id }) => send("DELETE", `/api/uploads/${id}`)).catch(() => {});
    [file, upload] = [takenFrom(target), null];
    form.querySelector(".drop strong").textContent = file.name;
    form.querySelector(".drop .caption").textContent = "Ready to score. Drop another file, or click, to change it.";
    form.querySelector("[data-general]").textContent = "";
    clear();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(form, score);
  });
  onChoice(form, () => form.requestSubmit());
});
