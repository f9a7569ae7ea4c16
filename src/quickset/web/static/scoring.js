// A model's Score page.

import { valuesOf } from "./forms.js";
import { onFile } from "./upload.js";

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
