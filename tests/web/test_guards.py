import gzip
import io

import httpx
import pandas as pd
import pytest
from serving import serving

ROWS = "x,y\n" + "".join(f"{i},{i % 2}\n" for i in range(40))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    (folder / "private.csv").write_text(ROWS)
    with serving(folder / "workspace", "--max-upload", "0.05", "--allow-host", "ml.test") as server:
        server.upload("rows.csv", ROWS).raise_for_status()
        yield server


@pytest.fixture
def stranger(server):
    with httpx.Client(base_url=server.base_url, trust_env=False) as client:
        yield client


def test_it_listens_on_the_loopback(server):
    assert server.base_url.host == "127.0.0.1"
    assert len(server.token) >= 32


def test_every_route_needs_the_token(server, stranger):
    routes = server.get("/openapi.json").json()["paths"]
    requests = [(method, path) for path, methods in routes.items() for method in methods]
    requests += [("GET", path) for path in ("/", "/data/rows", "/train", "/api", "/openapi.json")]
    assert len(requests) > 20
    for method, path in requests:
        for given in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": b"Bearer \xe9"}):
            assert stranger.request(method, path, headers=given).status_code == 401
    assert stranger.get("/", params={"token": "None"}).status_code == 401


def test_a_browser_trades_the_token_for_a_cookie(server, stranger):
    answer = stranger.get("/train", params={"data": "rows", "token": server.token})
    assert answer.headers["location"] == "/train?data=rows"
    assert "HttpOnly" in answer.headers["set-cookie"]
    assert stranger.get("/data").status_code == 200
    origin = str(server.base_url).rstrip("/")
    for headers, status in (
        ({}, 403),
        ({"Origin": "http://127.0.0.1"}, 403),
        ({"Origin": origin}, 200),
    ):
        assert stranger.patch("/api/data/rows", json={}, headers=headers).status_code == status
    answer = stranger.get(f"{origin}//other.test/", params={"token": server.token})
    assert answer.headers["location"] == "/other.test/"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "other.test"}, 400),
        ({"Host": "127.0.0.1.other.test:80"}, 400),
        ({"Host": "localhost:80@other.test"}, 400),
        ({"Host": "localhost:9000"}, 200),
        ({"Host": "ML.test", "Origin": "https://ml.test"}, 200),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin(server, headers, status):
    assert server.get("/api/data", headers=headers).status_code == status


def test_pages_may_load_only_local_assets(server):
    page = server.get("/data")
    assert "default-src 'self'" in page.headers["content-security-policy"]
    assert "://" not in page.text
    assert server.get("/docs").status_code == 404


def test_uploads_are_limited(server):
    large, parquet = ROWS.encode() * 1000, io.BytesIO()
    pd.DataFrame({"x": [0] * 100_000}).to_parquet(parquet)
    start = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'
    kind = {"Content-Type": "multipart/form-data; boundary=b"}
    answers = [
        server.upload("a.csv", large),
        server.upload("a.csv.gz", gzip.compress(large)),
        server.upload("a.parquet", parquet.getvalue()),
        server.post("/api/data", content=iter([start, large, b"\r\n--b--"]), headers=kind),
        server.post("/api/jobs", json={"data": "x" * 60_000}),
    ]
    assert [answer.status_code for answer in answers] == [413] * 5
    assert "50 kB" in answers[0].json()["error"]
    assert "a" not in [each["name"] for each in server.get("/api/data").json()]
    assert not list((server.workspace / ".scratch").iterdir())


def test_names_cannot_leave_the_workspace(server):
    home = server.workspace.parent
    private = str(home / "private.csv")
    assert server.upload("../../escaped.csv", ROWS).json()["name"] == "escaped"
    for name in ("../escaped", private, ".."):
        assert server.upload("rows.csv", ROWS, name=name).json()["field"] == "name"
        for field in (
            "validation",
            "checkpoint",
            "destination",
            "output",
            "workspace",
            "resume_file",
            "scheduler",
        ):
            options = {"response": "y", field: name}
            answer = server.post("/api/jobs", json={"data": "rows", "options": options})
            assert (answer.status_code, answer.json()["field"]) == (422, field)
        answer = server.post("/api/jobs", json={"data": name, "options": {"response": "y"}})
        assert answer.json()["field"] == "data"
    for path in ("/api/data/%2e%2e", "/api/jobs/%2e%2e", "/static/..%2fapp.py", "/static/%2e%2e"):
        assert server.get(path).status_code in (404, 422)
    assert server.delete("/api/data/%2e%2e").status_code == 422
    assert sorted(path.name for path in home.iterdir()) == ["private.csv", "workspace"]
    assert server.get("/api/jobs").json() == []
