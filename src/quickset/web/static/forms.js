// Reading a form's values, and putting a refusal beside the field that it names.

import { each, on } from "./page.js";

export function reveal(field) {
  field.closest("details")?.setAttribute("open", "");
  field.scrollIntoView({ block: "center" });
  field.querySelector("input, select").focus({ preventScroll: true });
}

// Runs a form's action, and puts any refusal beside the field that it names.
export async function attempt(form, action) {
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

export function valuesOf(within) {
  const values = {};
  each("[name]:not([type=file])", (input) => {
    if (input.type !== "checkbox") values[input.name] = input.value;
    else if (input.checked) (values[input.name] ??= []).push(input.value);
  }, within);
  return values;
}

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

each(".invalid", reveal);
