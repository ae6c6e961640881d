"""The wheel, the sdist and the git URL install into new environments, and run there without Go."""

import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from pathlib import Path

import lancedb
import pytest
from packaging.requirements import Requirement

from harness.binary import PATIENCE_SECONDS, ROOT
from harness.judges import EXIT_AT_ONCE, interpreter
from harness.package import examples

pytestmark = pytest.mark.slow


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Environment:
    """A new virtual environment. It borrows other packages, which saves installing them."""

    def __init__(self, folder):
        self.folder, self.bin = folder, folder / "venv" / "bin"
        output(sys.executable, "-m", "venv", "--without-pip", self.bin.parent)
        (self.packages,) = self.bin.parent.glob("lib/*/site-packages")
        self.pip = [sys.executable, "-m", "pip", "--python", self.bin / "python", "install"]
        self.without_go = {"HOME": str(folder), "PATH": str(self.bin)}

    def borrow(self, packages):
        (self.packages / "borrowed.pth").write_text(str(packages))

    def run(self, *command):
        return output(*command, cwd=self.folder, env=self.without_go, timeout=PATIENCE_SECONDS)

    def assert_works(self):
        self.borrow(sysconfig.get_path("purelib"))
        show = "print(sorted(orders.to_arrow()['total'].to_pylist()), lancekeeper.__file__)"
        printed = self.run("python", "-c", examples("README.md")[0] + show + EXIT_AT_ONCE)
        assert printed.endswith(f"[3.0, 10.0] {self.packages}/lancekeeper/__init__.py\n")
        assert "total" in self.run("lancekeeper", "status", "db")
        assert "total" in self.run("python", "-m", "lancekeeper", "status", "db")


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path)


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    native = "/".join(output("go", "env", "GOOS", "GOARCH").split())
    output("make", "wheels", f"DIST={folder}", f"PLATFORMS={native}", cwd=ROOT)
    return folder


@pytest.fixture(scope="module")
def wheel(dist):
    (path,) = dist.glob("*.whl")
    return path


def test_the_wheel_needs_no_go_and_no_index(environment, wheel):
    output(*environment.pip, "--no-index", wheel, env=environment.without_go)
    environment.assert_works()
    assert environment.run("lancekeeper", "version").split()[1] == wheel.name.split("-")[1]
    assert (environment.packages / "lancekeeper" / "py.typed").exists()
    binary = environment.bin / "lancekeeper"
    symbols = subprocess.run(["go", "tool", "nm", binary], capture_output=True, text=True)
    assert "no symbol" in symbols.stderr
    with zipfile.ZipFile(wheel) as archive:
        (notices,) = (name for name in archive.namelist() if "third-party-notices" in name)
        assert b"github.com/spf13/cobra" in archive.read(notices)


def test_the_wheel_works_from_a_target_folder(environment, wheel):
    output(*environment.pip, "--no-index", "--target", environment.folder, wheel)
    assert environment.run("python", "-m", "lancekeeper", "version").startswith("lancekeeper ")


@pytest.mark.parametrize("source", ["sdist", "git"])
def test_the_source_builds_with_go(environment, dist, source):
    (sdist,) = dist.glob("*.tar.gz")
    url = sdist if source == "sdist" else f"git+{ROOT.as_uri()}"
    output(*environment.pip, "--no-cache-dir", url)
    environment.assert_works()


def test_the_checkout_says_that_it_needs_go(environment):
    environment.borrow(*Path(interpreter("wheels")).parents[1].glob("lib/*/site-packages"))
    command = [*environment.pip, "--no-index", "--no-build-isolation", ROOT]
    done = subprocess.run(command, env=environment.without_go, capture_output=True, text=True)
    assert done.returncode
    assert "Building lancekeeper from source needs Go" in done.stdout + done.stderr


def test_the_upkeep_extra_spans_the_versions_that_we_test():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (pylance,) = map(Requirement, project["optional-dependencies"]["upkeep"])
    # The child is always the main judge's pylance.
    pins = (ROOT / "scripts" / "requirements" / "lancedb42.txt").read_text()
    tested = int(pins.partition("pylance==")[2].split(".")[0])
    assert pylance.specifier == f">={tested},<{tested + 1}"


FRAMES = """
import lancekeeper, pandas, polars
def backfill(frame):
    assert lancekeeper.backfill("db/t.lance", frame, on="id").rows_matched == 2
backfill(pandas.DataFrame({"id": [7, 1, 0], "uri": ["x", "b", "a"]}).query("id < 7"))
backfill(pandas.DataFrame({"id": [0, 1], "indexed": [0.5, None]}).set_index("id"))
backfill(polars.DataFrame({"id": [1, 0], "tags": [["b"], []]}))
backfill(polars.LazyFrame({"id": [1, 0], "lazy": ["b", None]}))
"""


def test_backfill_takes_pandas_and_polars(tmp_path):
    table = lancedb.connect(tmp_path / "db").create_table("t", [{"id": 0}, {"id": 1}])
    variables = {"HOME": str(tmp_path), "PYTHONPATH": str(ROOT / "python")}
    output(interpreter("frames"), "-c", FRAMES, cwd=tmp_path, env=variables)
    table.checkout_latest()
    assert table.to_arrow().to_pydict() == {
        "id": [0, 1],
        "uri": ["a", "b"],
        "indexed": [0.5, None],
        "tags": [[], ["b"]],
        "lazy": [None, "b"],
    }
