// Reading a form's values, and putting a refusal beside the field that it names.

import { each } from "./page.js";

export function reveal(field) {
  field.closest("details")?.setAttribute("open", "");
  field.scrollIntoView({ block: "center" });
  field.querySelector("input, select").focus({ preventScroll: true });
}

export function clearProblem(field) {
  field.classList.remove("invalid");
  field.querySelector(".problem").textContent = "";
  each("[aria-invalid]", (input) => input.removeAttribute("aria-invalid"), field);
}

// Each problem goes beside its field, and the general place has the others, or else a count.
function showProblems(form, refusal) {
  const problems = { ...(refusal.problems ?? { [refusal.field]: refusal.error ?? String(refusal) }) };
  const fields = [...form.querySelectorAll("[data-field]")].filter((f) => f.dataset.field in problems);
  for (const field of fields) {
    field.classList.add("invalid");
    field.querySelector(".problem").textContent = problems[field.dataset.field];
    field.querySelector("[name]")?.setAttribute("aria-invalid", "true");
    field.closest("details")?.setAttribute("open", "");
    delete problems[field.dataset.field];
  }
  const count = fields.length > 1 ? [`${fields.length} fields need a change.`] : [];
  form.querySelector("[data-general]").textContent = [...Object.values(problems), ...count].join(" ");
  if (fields.length) reveal(fields[0]);
}

// Runs a form's action, and shows any refusal.
export async function attempt(form, action) {
  each(".invalid", clearProblem, form);
  each(".problem", (problem) => (problem.textContent = ""), form);
  each("button", (button) => (button.disabled = true), form);
  try {
    await action();
  } catch (refusal) {
    showProblems(form, refusal);
  }
  each("button", (button) => (button.disabled = false), form);
}

export function valuesOf(within) {
  const values = {};
  each("[name]:not([type=file])", (input) => {
    if (input.type !== "checkbox") values[input.name] = input.value;
    else if (input.checked) (values[input.name] ??= []).push(input.value);
  }, within);
  return values;
}

// The document listens, since a list of columns is replaced when other data is chosen.
const within = (selector, event, act) =>
  document.addEventListener(event, (e) => e.target.matches?.(selector) && act(e.target, e));

within("[data-filter]", "keydown", (_, event) => event.key === "Enter" && event.preventDefault());
within("[data-filter]", "input", (input) => {
  const wanted = input.value.toLowerCase();
  const filter = (box) => (box.parentElement.hidden = !box.value.toLowerCase().includes(wanted));
  each("[type=checkbox]", filter, input.closest(".field"));
});

within("[data-tick]", "click", (button) => {
  const field = button.closest(".field");
  each("label:not([hidden]) > [type=checkbox]", (box) => (box.checked = button.dataset.tick === "all"), field);
  field.querySelector("[type=checkbox]").dispatchEvent(new Event("input", { bubbles: true }));
});

const firstInvalid = document.querySelector(".invalid");
if (firstInvalid) reveal(firstInvalid);
