// The training form.

import { attempt, valuesOf } from "./forms.js";
import { json, on, send } from "./page.js";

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
