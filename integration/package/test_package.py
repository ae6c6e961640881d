"""What `make package` ships works outside the checkout, and within its own units' limits."""

import gzip
import os
import re
import shlex
import signal
import subprocess
import urllib.request
from pathlib import Path

import pytest

from harness.binary import BINARY, LEFT_OVER, PATIENCE_SECONDS, ROOT, USAGE, Daemon
from harness.tables import Table

pytestmark = pytest.mark.slow

DAEMON, CATCH_UP = "lancekeeper.service", "lancekeeper-catch-up.service"


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_runs_demo(binary, folder):
    folder.mkdir()
    output(binary, "demo", cwd=folder, env={"HOME": str(folder)}, timeout=PATIENCE_SECONDS)
    table = Table(folder / "lancekeeper-demo" / "orders.lance")
    assert table.values("total") == [69, 109.5, 14.25, 210, 78]


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    output("make", "package", f"DIST={folder}", cwd=ROOT)
    return folder


@pytest.fixture(scope="module")
def deb(dist):
    (path,) = dist.glob("*.deb")
    return path


@pytest.fixture(scope="module", params=["deb", "tarball"])
def prefix(request, dist, deb, tmp_path_factory):
    """The unpacked folder that holds bin, lib and share."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "deb":
        output("dpkg-deb", "--extract", deb, folder)
        return folder / "usr"
    output("tar", "-xf", *dist.glob("*.tar.gz"), "-C", folder, "--strip-components=1")
    return folder


def test_packaged_binary_runs_the_demo(prefix, tmp_path):
    binary = prefix / "bin" / "lancekeeper"
    assert "CGO_ENABLED=0" in output("go", "version", "-m", binary)
    assert_runs_demo(binary, tmp_path / "elsewhere")


def test_binary_built_from_a_clone_runs_the_demo(tmp_path):
    output("git", "clone", ROOT.as_uri(), tmp_path / "clone")
    output("make", "build", cwd=tmp_path / "clone")
    assert_runs_demo(tmp_path / "clone" / "bin" / "lancekeeper", tmp_path / "elsewhere")


def test_package_holds_units_completions_and_licences(prefix):
    for pattern, text in {
        f"lib/systemd/system/{DAEMON}": "Type=notify",
        f"lib/systemd/system/{CATCH_UP}": "Type=oneshot",
        "lib/systemd/system/lancekeeper-catch-up.timer": "Persistent=yes",
        "share/bash-completion/completions/lancekeeper": "__start_lancekeeper",
        "share/zsh/*/_lancekeeper": "#compdef lancekeeper",
        "share/fish/vendor_completions.d/lancekeeper.fish": "complete -c lancekeeper",
        "share/doc/lancekeeper/[Lc]*": "Apache License",
        "share/doc/lancekeeper/third-party-notices": "github.com/spf13/cobra",
        "share/doc/lancekeeper/examples/full.yaml": "tables:",
        "share/lancekeeper/prometheus/alerts.yaml": "alert: LancekeeperLagging",
    }.items():
        (path,) = prefix.glob(pattern)
        assert text in path.read_text(), path
    for service in DAEMON, CATCH_UP:
        (drop_in,) = prefix.glob(f"lib/systemd/system/{service}.d/*.conf")
        assert drop_in.readlink() == Path("/etc/lancekeeper/service.conf")


def test_man_page_renders_with_every_command_and_flag(prefix):
    source = gzip.decompress((prefix / "share/man/man1/lancekeeper.1.gz").read_bytes())
    groff = ["groff", "-man", "-ww", "-Tascii", "-P-cbou"]
    done = subprocess.run(groff, input=source, capture_output=True, check=True)
    assert not done.stderr
    page, binary = done.stdout.decode(), prefix / "bin" / "lancekeeper"
    commands = set(re.findall(r"^  ([a-z-]+)  ", output(binary, "--help"), re.M)) - {"help"}
    assert {"run", "once"} <= commands
    for command in commands:
        assert f"lancekeeper {command}" in page
        for flag in re.findall(r"^ +(?:-\w, )?(--[\w-]+)", output(binary, command, "-h"), re.M):
            assert flag == "--help" or flag in page


def test_deb_installs_upgrades_and_purges(deb, tmp_path):
    root = tmp_path / "root"
    (root / "var/lib/dpkg").mkdir(parents=True)
    dpkg = ["dpkg", f"--root={root}", f"--log={tmp_path / 'log'}"]
    dpkg += ["--force-script-chrootless", "--force-not-root"]
    environment = os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
    config, state = root / "etc/lancekeeper/config.yaml", root / "var/lib/lancekeeper"

    output(*dpkg, "--install", deb, env=environment)
    assert "lancekeeper:" in (root / "etc/passwd").read_text()
    assert not (root / "etc/systemd").exists()

    config.write_text("tables: [/srv/mine]\n")
    output(*dpkg, "--install", deb, env=environment)
    assert config.read_text() == "tables: [/srv/mine]\n"

    (state / "kept.lance").mkdir(parents=True)
    (state / "0123.state").touch()
    output(*dpkg, "--purge", "lancekeeper", env=environment)
    assert not config.exists()
    assert [path.name for path in state.iterdir()] == ["kept.lance"]


def settings(unit, key):
    return re.findall(rf"^{key}=(.*)$", (ROOT / "systemd" / unit).read_text(), re.M)


def unit_commands(unit, key, config):
    lines = (
        line.replace("/etc/lancekeeper/config.yaml", str(config)) for line in settings(unit, key)
    )
    return [shlex.split(line) for line in lines]


def unit_environment(unit, keeper):
    given = dict(pair.split("=") for pair in settings(unit, "Environment"))
    path = f"{BINARY.parent}:{os.environ['PATH']}"
    return given | {"PATH": path, "STATE_DIRECTORY": str(keeper.state_dir)}


def system_calls(name):
    if not name.startswith("@"):
        return {name}
    members = re.findall(r"^ +([@\w-]+)$", output("systemd-analyze", "syscall-filter", name), re.M)
    return set().union(*map(system_calls, members))


def assert_filter_allows(unit, trace, expected):
    allowed = set()
    for line in settings(unit, "SystemCallFilter"):
        named = set().union(*map(system_calls, line.removeprefix("~").split()))
        allowed = allowed - named if line.startswith("~") else allowed | named
    made = set(re.findall(r"^\d+ +(\w+)\(", trace.read_text(), re.M))
    assert expected <= made
    assert made <= allowed
    families = set(re.findall(r"socket\((AF_\w+)", trace.read_text()))
    assert families <= set(settings(unit, "RestrictAddressFamilies")[0].split())


def test_catch_up_service_stays_within_its_filter(keeper, db, tmp_path):
    # Large enough for write-back to start, and with one row that fails.
    table = db.create({"x": list(range(300_000))}, {"c": "9000000000000000000 / x"})
    (command,) = unit_commands(CATCH_UP, "ExecStart", keeper.configure(f"tables: [{db.path}]"))
    trace = tmp_path / "trace"
    done = subprocess.run(
        ["strace", "-f", "-o", trace, *command],
        env=unit_environment(CATCH_UP, keeper),
        timeout=PATIENCE_SECONDS,
    )
    assert done.returncode == LEFT_OVER
    assert settings(CATCH_UP, "SuccessExitStatus") == [str(LEFT_OVER)]
    assert table.values("c").count(None) == 1
    assert_filter_allows(CATCH_UP, trace, {"flock", "linkat", "sync_file_range", "fchownat"})


@pytest.fixture
def service(keeper, db, tmp_path):
    """The unit's ExecStart under strace, and the config that it reads."""
    db.path.mkdir(exist_ok=True)
    config = keeper.configure(f"{{listen: 0, tables: [{db.path}]}}")
    (command,) = unit_commands(DAEMON, "ExecStart", config)
    log = tmp_path / "log"
    with (
        log.open("wb") as sink,
        # -D leaves the daemon, not strace, as our child.
        subprocess.Popen(
            ["strace", "-D", "-f", "-o", tmp_path / "trace", *command],
            env=unit_environment(DAEMON, keeper),
            cwd=tmp_path,
            stderr=sink,
        ) as process,
    ):
        try:
            daemon = Daemon(process, log)
            daemon.wait_until(lambda: "watching" in daemon.log)
            yield daemon, config
        finally:
            process.kill()


def test_daemon_service_stays_within_its_filter(service, keeper, db, tmp_path):
    daemon, config = service
    table = db.create({"x": [1]}, {"c": "x * 2"})
    daemon.wait_until(lambda: table.values("c") == [2])
    address = re.search(r"address=(\S+)", daemon.log)[1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{address}/metrics") as response:
        assert b"lancekeeper_" in response.read()
    for command in unit_commands(DAEMON, "ExecReload", config):
        output(
            *command, env=unit_environment(DAEMON, keeper) | {"MAINPID": f"{daemon.process.pid}"}
        )
    daemon.wait_until(lambda: "reloaded" in daemon.log)
    assert daemon.stop(signal.SIGTERM) == 0
    assert_filter_allows(DAEMON, tmp_path / "trace", {"inotify_add_watch", "linkat", "accept4"})


def test_watchdog_kill_does_not_pass_for_a_wrong_config(service):
    daemon, _ = service
    assert settings(DAEMON, "RestartPreventExitStatus") == [str(USAGE)]
    assert daemon.stop(signal.SIGABRT) == -signal.SIGABRT
