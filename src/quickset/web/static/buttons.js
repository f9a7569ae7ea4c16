// The buttons that many pages have: Delete and Copy.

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
