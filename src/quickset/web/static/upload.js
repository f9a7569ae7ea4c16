// Sending a file, which the server then holds until it is added as a data set or scored.

import { attempt } from "./forms.js";
import { json, on, send } from "./page.js";

const TOO_LARGE = "passes the server's limit. Raise it with --max-upload.";

export async function uploaded(form, file) {
  const bar = form.querySelector("progress"), body = new FormData();
  // The server would refuse it too, but a browser shows no answer that comes mid-upload.
  if (file.size > form.elements.file.dataset.limit) throw { error: `${file.name} ${TOO_LARGE}` };
  body.append("file", file);
  bar.hidden = false;
  try {
    return await json(await send("POST", "/api/uploads", body, bar));
  } finally {
    bar.hidden = true;
  }
}

// Takes a file from its input, which is emptied so that the same file can be chosen again.
export function takenFrom(input) {
  const [file] = input.files;
  input.value = "";
  return file;
}

export async function addDataSet(fields) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  return `/data/${encodeURIComponent((await json(await send("POST", "/api/data", body))).name)}`;
}

// A file that leaves nothing to ask is added at once.
on("#upload [type=file]", "change", (input) => {
  const { form } = input, { name } = form.dataset, file = takenFrom(input);
  if (!file) return;
  form.querySelector("[data-general]").textContent = "";
  attempt(form, async () => {
    const { id, sheets, name: usual } = await uploaded(form, file), bar = form.querySelector("progress");
    const questions = `/uploads/${id}${name ? `?${new URLSearchParams({ name })}` : ""}`;
    bar.hidden = false;
    location.href = name || sheets.length > 1 ? questions : await addDataSet({ upload: id, name: usual }).catch(() => questions);
    bar.hidden = true;
  });
});
