// The training form. It keeps what was typed, tells how lists are read, and starts one job.

import { attempt, clearProblem, valuesOf } from "./forms.js";
import { each, json, send, toast } from "./page.js";

const TYPING_MILLISECONDS = 250;
const SOURCES = ["data", "checkpoint"]; // which decide the columns, and the values in grey

function trainingForm(form) {
  let isStarting = false, typing, latestRefresh, latestReading;

  // Each entry of the history has its own values, so Back and Reload both find them.
  const remember = () => history.replaceState({ values: valuesOf(form) }, "");

  function fill(values) {
    for (const [name, value] of Object.entries(values)) {
      const field = form.querySelector(`[data-field="${name}"]`);
      if (field) [value].flat().forEach((choice) => offer(field, choice));
    }
    each("[name]", (input) => {
      if (input.type === "checkbox") input.checked = values[input.name]?.includes(input.value) ?? false;
      else input.value = values[input.name] ?? "";
    }, form);
  }

  // Takes the columns and the grey values from the form that the server would show for these.
  async function refresh(values) {
    const asked = (latestRefresh = {}), query = new URLSearchParams();
    for (const name of SOURCES) if (values[name] && values[name][0] !== "@") query.set(name, values[name]);
    const request = await send("GET", `/train?${query}`).catch(toast);
    const text = await request?.response.text();
    if (!text || asked !== latestRefresh) return;
    const fresh = new DOMParser().parseFromString(text, "text/html"), typed = valuesOf(form);
    each("[data-field]", (field) => {
      const other = fresh.querySelector(`[data-field="${field.dataset.field}"]`);
      if (other) adopt(field, other, query.has("data"));
    }, form);
    fill(typed);
  }

  async function showLists() {
    const asked = (latestReading = {});
    const lists = await send("POST", "/train/lists", valuesOf(form)).then(json, () => null);
    if (!lists || asked !== latestReading) return;
    each("[data-field]", (field) => {
      field.querySelector(".reading").textContent = lists.readings[field.dataset.field] ?? "";
    }, form);
    document.getElementById("summary").textContent = lists.summary;
  }

  async function start() {
    const { data, ...options } = valuesOf(form);
    const job = await json(await send("POST", "/api/jobs", { data, options }));
    location.href = `/jobs/${job.id}`;
    // The button stays off while the next page loads, and until Back shows this one again.
    await new Promise((resume) => addEventListener("pageshow", resume, { once: true }));
  }

  form.addEventListener("input", ({ target }) => {
    if (!target.name) return;
    remember();
    clearProblem(target.closest(".field"));
    form.querySelector("[data-general]").textContent = "";
    clearTimeout(typing);
    typing = setTimeout(showLists, TYPING_MILLISECONDS);
  });

  form.addEventListener("change", ({ target }) => {
    if (!SOURCES.includes(target.name)) return;
    target.closest(".field").querySelector(".remark").textContent = "";
    refresh(valuesOf(form));
  });

  form.addEventListener("focusin", ({ target }) => {
    const isByKeyboard = target.matches(":focus-visible") && !target.closest(".submit");
    if (isByKeyboard) target.scrollIntoView({ block: "nearest" });
  });

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (isStarting) return;
    isStarting = true;
    remember();
    const button = form.querySelector(".submit button"), label = button.textContent;
    button.textContent = "Checking…";
    await attempt(form, start);
    button.textContent = label;
    isStarting = false;
  });

  const served = valuesOf(form), kept = history.state?.values;
  if (kept) {
    fill(kept);
    each("[data-field]", (field) => {
      const name = field.dataset.field;
      if (String(kept[name] ?? "") === String(served[name] ?? "")) return;
      clearProblem(field);
      field.closest("details")?.setAttribute("open", "");
    }, form);
    if (SOURCES.some((name) => kept[name] !== served[name])) refresh(kept);
  }
  showLists();
}

function adopt(field, other, hasColumns) {
  each(".absent", (choice) => choice.remove(), other);
  if (field.dataset.field === "data") {
    if (hasColumns) field.querySelector(".caption").replaceWith(other.querySelector(".caption"));
  } else if (field.matches(".ticks")) {
    if (hasColumns) field.querySelector(".offered").replaceWith(other.querySelector(".offered"));
  } else if (field.matches("[data-columns]")) {
    if (hasColumns) field.querySelector("select").replaceChildren(...other.querySelector("select").options);
  } else if (field.matches(".select")) {
    field.querySelector("option").textContent = other.querySelector("option").textContent;
  } else {
    field.querySelector("input").placeholder = other.querySelector("input").placeholder;
  }
}

// A choice that the data lacks stays, marked, until it is changed or data that has it is chosen.
function offer(field, choice) {
  const select = field.querySelector("select"), boxes = field.querySelector(".boxes");
  const offered = [...(select?.options ?? boxes?.querySelectorAll("input") ?? [{ value: choice }])];
  if (offered.some(({ value }) => value === choice)) return;
  const text = `${choice} (not found)`;
  if (select) return select.add(new Option(text, choice));
  const box = Object.assign(document.createElement("input"), { type: "checkbox", name: field.dataset.field, value: choice });
  const label = Object.assign(document.createElement("label"), { className: "absent" });
  label.append(box, text);
  boxes.prepend(label);
}

each("#train", trainingForm);
