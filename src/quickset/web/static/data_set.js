// A data set's page: its columns' types, and how it is read.

import { attempt, valuesOf } from "./forms.js";
import { on, send, toast } from "./page.js";

on("[data-column]", "change", (select) => {
  const types = { [JSON.parse(select.dataset.column)]: select.value || null };
  select.disabled = true;
  send("PATCH", select.closest("table").dataset.address, { types }).then(() => location.reload(), toast);
});

on("#reading", "submit", (form, event) => {
  event.preventDefault();
  attempt(form, async () => {
    await send("PATCH", form.dataset.address, { options: valuesOf(form) });
    location.reload();
  });
});
