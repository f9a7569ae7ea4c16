// Sending a file: a new data set, or rows to score.

import { attempt, valuesOf } from "./forms.js";
import { json, on, send } from "./page.js";

const TOO_LARGE = "The file passes the server's limit. Raise it with --max-upload.";

// Sends a form's file as soon as one is chosen.
export function onFile(selector, address, fieldsOf, then) {
  on(selector, "submit", (_, event) => event.preventDefault());
  on(`${selector} [type=file]`, "change", async (input) => {
    const form = input.form, bar = form.querySelector("progress"), body = new FormData();
    if (!input.files.length) return;
    body.append("file", input.files[0]);
    body.append("options", JSON.stringify(valuesOf(form.querySelector("details"))));
    for (const [name, value] of Object.entries(fieldsOf(form))) body.append(name, value);
    bar.hidden = false;
    await attempt(form, async () => {
      // The server would refuse it too, but a browser shows no answer that comes mid-upload.
      if (input.files[0].size > input.dataset.limit) throw { error: TOO_LARGE };
      then(await send("POST", address ?? form.dataset.address, body, bar));
    });
    bar.hidden = true;
    input.value = "";
  });
}

onFile("#upload", "/api/data", () => ({}), async (request) => {
  location.href = `/data/${(await json(request)).name}`;
});
