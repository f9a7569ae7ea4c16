"""Uploads, previews and choices, through the requests that the pages make."""

import html
import json
import re

import pytest
from inline_site import InlineSite

import quickset
from quickset.web.data import uploads

SALES = "\n".join(
    ["город;дата;время;сумма", "Москва;03/04/2021;18:00;1,5", "Тверь;04/05/2021;9:30:15;2,25"]
)


@pytest.fixture
def workspace(tmp_path):
    return quickset.Workspace(tmp_path)


@pytest.fixture
def site(workspace):
    with InlineSite(workspace) as site:
        yield site


def sent(site, name, content):
    return site.post("/api/uploads", files={"file": (name, content)})


def choices(markup, option):
    found = re.findall(rf'data-option="{option}" value="(.*?)".*?<bdi>(.*?)</bdi>', markup, re.S)
    return {html.unescape(value): html.unescape(sample) for value, sample in found}


def previewed(site, upload, **options):
    return site.post(f"/uploads/{upload}/preview", json={"options": options}).text


def scratch_files(workspace):
    return [file.name for file in (workspace.folder / ".scratch").rglob("*")]


def test_an_upload_is_kept_while_its_options_are_corrected(site, workspace):
    upload = sent(site, "Продажи 2.5.csv", SALES.encode("cp1251")).json()["id"]
    refusal = site.post("/api/data", data={"upload": upload}).json()
    assert refusal["error"].startswith("Cannot read Продажи 2.5.csv: it is not utf-8")
    encodings = choices(site.get(f"/uploads/{upload}").text, "encoding")
    assert encodings["cp1251"] == "город, дата, время" and "utf-8" not in encodings

    page = previewed(site, upload, encoding="cp1251")
    assert choices(page, "date_format") == {"%d/%m/%Y": "3 April 2021", "%m/%d/%Y": "4 March 2021"}
    options = {"encoding": "cp1251", "date_format": "%m/%d/%Y"}
    page = previewed(site, upload, **options)
    assert "2021-03-04" in page and len(choices(page, "date_format")) == 2

    added = site.post("/api/data", data={"upload": upload, "options": json.dumps(options)}).json()
    assert added["name"] == "Продажи 2.5"
    assert added["columns"][2]["first_values"] == ["18:00", "09:30:15"]
    assert workspace.table("Продажи 2.5")["дата"].tolist() == ["2021-03-04", "2021-04-05"]
    assert scratch_files(workspace) == []
    assert site.get(f"/uploads/{upload}").status_code == 404


@pytest.mark.parametrize(
    ("encoding", "word"),
    [("cp1252", "Zürich"), ("cp1250", "Łódź"), ("cp932", "東京"), ("cp1253", "Αθήνα")],
)
def test_the_right_encoding_is_offered_even_far_into_a_file(site, encoding, word):
    content = "town,n\n" + "Bern,1\n" * 30_000 + f"{word},2\n"
    upload = sent(site, "towns.csv", content.encode(encoding)).json()["id"]
    assert choices(site.get(f"/uploads/{upload}").text, "encoding")[encoding] == word


def test_a_doubtful_decimal_mark_is_a_choice(site):
    upload = sent(site, "a.csv", "k;n\na;1.234\nb;2.500\n").json()["id"]
    assert choices(previewed(site, upload), "decimal") == {".": "about 1", ",": "about 1 234"}


def test_a_preview_saves_nothing_and_drops_the_types_of_absent_columns(site, workspace):
    site.post("/api/data", files={"file": ("a.csv", "sex,n\nmale,1\nfemale,2\n")})
    options = {"types": ["sex=boolean", "gone=number"]}
    page = html.unescape(site.post("/data/a/preview", json={"options": options}).text)
    assert "'sex' is set to boolean" in page and 'value="["sex=boolean"]"' in page
    assert workspace.entry("data", "a").details["read_options"] == {}
    answer = site.post("/data/a/preview", json={"options": {"skip_rows": "many"}})
    assert (answer.status_code, answer.json()["field"]) == (422, "skip_rows")


def test_a_data_set_is_named_renamed_and_replaced(site, workspace):
    def added(content, **fields):
        return site.post("/api/data", files={"file": ("Ventes été.csv", content)}, data=fields)

    first = added("zip,y\n1,2\n3,4\n", options='{"types": ["zip=category"]}').json()
    assert first["name"] == "Ventes été"
    assert added("zip,y\n5,6\n", name="ventes ÉTÉ").status_code == 409
    upload = sent(site, "Ventes été.csv", "zip,y\n5,6\n").json()["id"]
    assert "<option selected>category" in site.get(f"/uploads/{upload}").text

    assert added("zip,y\n", replace="true").status_code == 422
    assert workspace.entry("data", "Ventes été").id == first["id"]
    second = added("zip,y\n5,6\n", replace="true").json()
    assert (second["name"], second["n_rows"]) == ("Ventes été", 1)
    renamed = site.patch("/api/data/Ventes été", json={"name": "Лето"}).json()
    assert (renamed["id"], workspace.names("data")) == (second["id"], ["Лето"])
    assert "Ventes été.csv" in site.words("/data/Лето")
    assert site.patch("/api/data/Лето", json={"name": "a/b"}).json()["field"] == "name"


def test_a_picture_is_refused_at_once_and_a_header_alone_can_be_corrected(site, workspace):
    answer = sent(site, "logo.svg", '<svg xmlns="http://www.w3.org/2000/svg"/>')
    assert answer.json()["error"].startswith("Cannot read logo.svg: it is a picture")
    assert scratch_files(workspace) == []
    upload = sent(site, "one.csv", "red,blue\n").json()["id"]
    assert "one.csv is empty: it has a header" in site.words(f"/uploads/{upload}")
    assert "1 row and 2 columns" in previewed(site, upload, header="false")


def test_waiting_uploads_are_few_and_end_with_the_server(workspace, monkeypatch):
    monkeypatch.setattr(uploads, "MOST_WAITING", 2)
    with InlineSite(workspace) as site:
        ids = [sent(site, "a.csv", "a\n1\n").json()["id"] for _ in range(3)]
        assert [site.get(f"/uploads/{id}").status_code for id in ids] == [404, 200, 200]
    assert scratch_files(workspace) == []


def test_a_wrong_token_is_called_wrong(site):
    site.headers = {"Accept": "text/html"}
    assert "token is wrong" not in site.get("/data").text
    assert "token is wrong" in site.get("/data?token=nonsense").text
    assert "token is wrong" in site.get("/data", headers={"Authorization": "Bearer no"}).text
    assert "started again" in site.get("/data", headers={"Cookie": "quickset=old"}).text
    assert site.get("/data", params={"token": " http://localhost/?token=token "}).status_code == 200
