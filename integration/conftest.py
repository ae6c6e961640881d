import os

import pytest

# LanceDB warns at every refresh, and reads this setting when it is imported.
os.environ.setdefault("LANCEDB_LOG", "error")
pytest.register_assert_rewrite("harness")

from harness.binary import BINARY, Lancekeeper  # noqa: E402
from harness.functions import Functions  # noqa: E402
from harness.judges import MAIN_JUDGE, OLDER_JUDGES, THIS_JUDGE  # noqa: E402
from harness.tables import LAYOUTS, Database  # noqa: E402

# Ray needs a network namespace, which `make test-ray` provides.
collect_ignore = ["on_ray"]


# The older judges share the layouts. Each meets both file formats and both kinds of row id.
LAYOUTS_OF = {"lancedb38": LAYOUTS[1:3], "lancedb40": LAYOUTS[::3]}


def is_for_this_judge(item):
    if item.get_closest_marker("every_judge"):
        layout = item.callspec.params.get("any_db") if hasattr(item, "callspec") else None
        return layout is None or layout in LAYOUTS_OF.get(THIS_JUDGE, LAYOUTS)
    marked = [judge for judge in OLDER_JUDGES.values() if item.get_closest_marker(judge)]
    return THIS_JUDGE in (marked or [MAIN_JUDGE])


def pytest_collection_modifyitems(config, items):
    theirs = [item for item in items if not is_for_this_judge(item)]
    config.hook.pytest_deselected(items=theirs)
    items[:] = [item for item in items if item not in theirs]


@pytest.fixture
def keeper(tmp_path):
    assert BINARY.exists(), "run `make build` first"
    return Lancekeeper(tmp_path / "home")


@pytest.fixture
def functions(keeper):
    return Functions(keeper)


@pytest.fixture
def db(tmp_path):
    return Database(tmp_path / "db")


@pytest.fixture(params=LAYOUTS, ids=str)
def any_db(request, tmp_path):
    """Runs the test once for each table layout."""
    return Database(tmp_path / "db", request.param)
