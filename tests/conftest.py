import os
from pathlib import Path

import pytest
from browsing import PROGRAMS, downloaded_by, launched, watched_page
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

os.environ.setdefault("SCIPY_ARRAY_API", "1")  # or scikit-learn skips one of its checks
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # tests reach no other machine
SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data sets, which lives beside the checkout."""
    if not (SHARED / "data").is_dir():
        pytest.skip("../shared/data is absent")
    return SHARED / "data"


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


# Not for the whole session: Playwright holds this thread's event loop, which other tests need.
@pytest.fixture(scope="module", params=PROGRAMS)
def browser(request, downloads):
    with launched(request.param, downloads) as browser:
        yield browser


@pytest.fixture
def page(browser):
    with watched_page(browser) as page:
        yield page


@pytest.fixture
def downloaded(page, downloads):
    """`downloaded(link.click)` is the path of the file that the click saves."""
    return lambda action: downloaded_by(action, page, downloads)


def pytest_sessionfinish(session):
    """CI installs everything that a test can need, so there a skip is a failure."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("QUICKSET_NO_SKIPS") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
