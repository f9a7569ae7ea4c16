// Following and stopping jobs.

import { each, json, on, send, toast } from "./page.js";

const POLL_MILLISECONDS = 500;

on("#stop", "click", (button) => {
  button.disabled = true;
  send("POST", `/api/jobs/${document.getElementById("job").dataset.id}/stop`).catch(toast);
});

// The parts are HTML that the server's templates have escaped.
async function follow(job) {
  const wasActive = job.dataset.active === "true", shown = {};
  for (;;) {
    const live = await send("GET", `/jobs/${job.dataset.id}/live`).then(json, toast);
    if (live) {
      toast(null);
      for (const [id, part] of Object.entries(live.parts)) {
        if (shown[id] !== part) document.getElementById(id).innerHTML = shown[id] = part;
      }
      each("#stop", (button) => (button.disabled = live.is_stopping));
      if (live.figure) {
        document.getElementById("curves").hidden = false;
        await drawChart(job.querySelector(".chart"), live.figure);
      }
      // Only a job that ran to its end has a `result`. Any other stays, to say what happened.
      if (!live.is_active) return wasActive && location.replace(live.result ?? location.pathname);
    }
    await new Promise((resume) => setTimeout(resume, POLL_MILLISECONDS));
  }
}

each("#job", follow);
each("[data-refresh]", () => setTimeout(() => location.reload(), 6 * POLL_MILLISECONDS));
