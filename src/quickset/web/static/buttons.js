// The buttons that many pages have: Delete and Copy.

import { on, send, toast } from "./page.js";

on("[data-delete]", "click", ({ dataset }) => {
  if (!confirm(`Delete ${dataset.name}? This cannot be undone.`)) return;
  send("DELETE", dataset.delete).then(() => (location.href = dataset.then), toast);
});

on("[data-copy]", "click", async (button) => {
  getSelection().selectAllChildren(button.previousElementSibling);
  await navigator.clipboard?.writeText(button.previousElementSibling.textContent);
  button.textContent = navigator.clipboard ? "Copied" : "Selected";
});
