"""The browser interface in the test's own process, where a job takes no time to start."""

import html
import re
import warnings

from quickset.web.app import create_app
from quickset.web.jobs import worker

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # of the client library that Starlette prefers
    from starlette.testclient import TestClient


class InlineSite(TestClient):
    """A job that is accepted stays queued until `finish` runs it."""

    def __init__(self, workspace):
        app = create_app(workspace, "token")
        super().__init__(app, "http://localhost", headers={"Authorization": "Bearer token"})
        self.queued = {}
        app.state.site.jobs._launch = lambda folder: self.queued.update({folder.path.name: folder})

    def submit(self, data, **options):
        return self.post("/api/jobs", json={"data": data, "options": options})

    def start(self, data, **options):
        answer = self.submit(data, **options)
        assert answer.status_code == 202, answer.text
        return answer.json()["id"]

    def finish(self, job):
        worker.main(self.queued.pop(job))
        return self.get(f"/api/jobs/{job}").json()["status"]

    def train(self, data, **options):
        status = self.finish(self.start(data, **options))
        assert status["state"] == "done", status["error"]
        return status

    def words(self, path):
        """A page's text, without its markup."""
        markup = self.get(path).raise_for_status().text
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())

    def form(self, path):
        """What the training form at this address would send, without its blank fields."""
        markup, values = self.get(path).raise_for_status().text, {}
        for name, value in re.findall(r'<input id="\w+" name="(\w+)" value="([^"]+)"', markup):
            values[name] = html.unescape(value)
        for name, options in re.findall(
            r'<select id="\w+" name="(\w+)"(.*?)</select>', markup, re.S
        ):
            for value in re.findall(r'value="([^"]+)" selected', options):
                values[name] = html.unescape(value)
        for name, value in re.findall(r'name="(\w+)" value="([^"]*)" checked', markup):
            values.setdefault(name, []).append(html.unescape(value))
        return values
