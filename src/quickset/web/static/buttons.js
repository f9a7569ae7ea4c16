// The buttons that many pages have: Delete, Copy and Rename.

import { attempt, valuesOf } from "./forms.js";
import { json, on, send, toast } from "./page.js";

on("[data-delete]", "click", async ({ dataset }) => {
  const users = await send("GET", `${dataset.delete}/users`).then(json, toast);
  const question = [`Delete ${dataset.name}?`, users?.warning, "This cannot be undone."];
  if (!users || !confirm(question.filter(Boolean).join(" "))) return;
  send("DELETE", dataset.delete).then(() => (location.href = dataset.then), toast);
});

on("[data-copy]", "click", async (button) => {
  getSelection().selectAllChildren(button.previousElementSibling);
  await navigator.clipboard?.writeText(button.previousElementSibling.textContent);
  button.textContent = navigator.clipboard ? "Copied" : "Selected";
});

on("[data-opens]", "click", ({ dataset }) => document.getElementById(dataset.opens).showModal());
on("[data-closes]", "click", (button) => button.closest("dialog").close());

on("#rename form", "submit", (form, event) => {
  event.preventDefault();
  attempt(form, async () => {
    const { name } = await json(await send("PATCH", form.dataset.address, valuesOf(form)));
    location.replace(form.dataset.then + encodeURIComponent(name));
  });
});
