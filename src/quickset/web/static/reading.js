// How a data set or an upload is read. Each change shows in the preview, and none is saved unasked.

import { attempt, valuesOf } from "./forms.js";
import { each, json, on, send, toast } from "./page.js";
import { addDataSet } from "./upload.js";

const TYPING_MILLISECONDS = 350;
const byId = (id) => document.getElementById(id);

// A choice fills in the field of its option.
export function onChoice(form, then) {
  form.addEventListener("click", ({ target }) => {
    const choice = target.closest("[data-option]");
    if (!choice) return;
    form.elements[choice.dataset.option].value = choice.value;
    then();
  });
}

function previewed(form, onChange) {
  const preview = byId("preview"), paging = { find: byId("find")?.value ?? "", start: 0 };
  const shownTypes = () => JSON.parse(byId("types").value);
  let types = shownTypes(), isReading = false, isStale = false, timer;
  const options = () => ({ ...valuesOf(byId("options")), types });

  // One reading at a time, since each takes the whole file; only the latest is shown.
  async function refresh() {
    clearTimeout(timer);
    isStale = true;
    onChange(options());
    if (isReading) return;
    preview.ariaBusy = isReading = true;
    while (isStale) {
      isStale = false;
      const answer = send("POST", form.dataset.preview, { options: options(), ...paging });
      const html = await answer.then((request) => request.response.text(), () => null);
      if (isStale) continue;
      showProblem(html ? null : await answer.catch((refusal) => refusal));
      if (html) show(html);
    }
    preview.ariaBusy = isReading = false;
  }

  function refreshSoon() {
    isStale = isReading;
    onChange(options());
    clearTimeout(timer);
    timer = setTimeout(refresh, TYPING_MILLISECONDS);
  }

  // The server's templates have escaped it.
  function show(html) {
    const focused = preview.contains(document.activeElement) && document.activeElement;
    preview.innerHTML = html;
    types = shownTypes();
    let again = focused && byId(focused.id);
    if (again && focused.id === "find") again.replaceWith((again = focused)); // with its cursor
    if (again) (again.closest("details:not([open])")?.firstElementChild ?? again).focus({ preventScroll: true });
  }

  // Unlike a refusal to save, this must not take the focus from whoever is typing.
  function showProblem(refusal) {
    let isPlaced = false;
    each("[data-field]", (field) => {
      const isWrong = field.dataset.field === refusal?.field;
      field.classList.toggle("invalid", isWrong);
      field.querySelector(".problem").textContent = isWrong ? refusal.error : "";
      isPlaced ||= isWrong;
    }, byId("options"));
    toast(isPlaced ? null : refusal);
  }

  preview.addEventListener("change", ({ target }) => {
    if (!target.dataset.column) return;
    const column = JSON.parse(target.dataset.column);
    types = types.filter((pair) => pair.slice(0, pair.lastIndexOf("=")) !== column);
    if (target.value) types.push(`${column}=${target.value}`);
    refresh();
  });
  preview.addEventListener("input", ({ target }) => {
    if (target.id !== "find") return;
    Object.assign(paging, { find: target.value, start: 0 });
    refreshSoon();
  });
  preview.addEventListener("click", ({ target }) => {
    if (!target.dataset.start) return;
    paging.start = Number(target.dataset.start);
    refresh();
  });
  byId("options").addEventListener("input", refreshSoon);
  form.addEventListener("submit", (event) => event.preventDefault());
  onChoice(form, refresh);
  return options;
}

each("#reading[data-address]", (form) => {
  const unsaved = byId("unsaved"), text = (options) => JSON.stringify({ ...options, types: [...options.types].sort() });
  const options = previewed(form, (now) => (unsaved.hidden = text(now) === saved));
  const saved = text(options());

  const saveAndThen = (go) =>
    attempt(form, async () => {
      await send("PATCH", form.dataset.address, { options: options() });
      unsaved.hidden = true;
      go();
    });
  on("#save", "click", () => saveAndThen(() => location.reload()));
  on("#discard", "click", () => {
    unsaved.hidden = true;
    location.reload();
  });
  on("#train-on", "click", (link, event) => {
    if (unsaved.hidden) return;
    event.preventDefault();
    saveAndThen(() => (location.href = link.href));
  });
  addEventListener("beforeunload", (event) => unsaved.hidden || event.preventDefault());
});

each("#reading[data-upload]", (form) => {
  const options = previewed(form, () => {}), { upload } = form.dataset, name = () => byId("name").value.trim();

  async function tellIfTaken() {
    const asked = name();
    const uses = asked && (await send("GET", `/api/data/${encodeURIComponent(asked)}/users`).then(json, () => null));
    if (asked !== name()) return;
    byId("taken").textContent = `A data set has this name. Type another, or replace it. ${uses?.warning ?? ""}`;
    byId("taken").hidden = byId("replace").hidden = !uses;
  }

  const add = (replace) =>
    attempt(form, async () => {
      if (!name()) throw { field: "name", error: "Give the data set a name." };
      location.replace(await addDataSet({ upload, name: name(), replace, options: JSON.stringify(options()) }));
    });
  on("#name", "input", tellIfTaken);
  on("#name", "keydown", (_, event) => event.key === "Enter" && add(false));
  on("#add", "click", () => add(false));
  on("#replace", "click", () => add(true));
  on("#cancel", "click", () => send("DELETE", `/api/uploads/${upload}`).finally(() => location.replace("/data")));
  tellIfTaken();
});
