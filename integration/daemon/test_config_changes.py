"""The daemon follows its config file without a signal."""

import pytest

DOUBLED = {"c": "x * 2"}


def edit_in_place(config, text):
    config.write_text(text)


def rename_over(config, text):
    draft = config.with_suffix(".tmp")
    draft.write_text(text)
    draft.replace(config)


def swap_link(config, text):
    """As Kubernetes updates a ConfigMap: config.yaml -> ..data/config.yaml, ..data -> ..N"""
    folder = config.parent
    fresh = folder / f"..{len(list(folder.iterdir()))}"
    fresh.mkdir()
    (fresh / config.name).write_text(text)
    (folder / "..data_tmp").symlink_to(fresh.name)
    (folder / "..data_tmp").replace(folder / "..data")
    if not config.is_symlink():
        config.symlink_to(f"..data/{config.name}")


@pytest.mark.parametrize("write", [edit_in_place, rename_over, swap_link])
def test_a_bad_file_is_refused_and_the_next_good_one_taken(keeper, db, tmp_path, write):
    first, second = (db.create({"x": [1]}, DOUBLED, name) for name in ("first", "second"))
    config = tmp_path / "etc" / "config.yaml"
    config.parent.mkdir()
    write(config, f"tables: [{first.path}]")
    with keeper.run("--config", config, "--listen", "0") as daemon:
        daemon.wait_until(lambda: first.values("c") == [2])

        write(config, f"tables: [{second.path}")
        daemon.wait_for_log(f"{config}:1")
        assert (daemon.metric("config_ok"), daemon.watched()) == (0, {"first"})
        assert "The new config was refused" in daemon.get("/")[1]

        write(config, f"tables: [{second.path}]")
        daemon.wait_until(lambda: second.values("c") == [2] and daemon.watched() == {"second"})
        assert daemon.metric("config_ok") == 1
        assert "The new config was refused" not in daemon.get("/")[1]
        assert daemon.log.count("reloaded the config") == 1


def test_an_unused_definition_is_logged_once_for_each_config(keeper, db):
    db.create({"x": [1]}, {}, "first")
    second = db.create({"y": [1]}, {}, "second")
    columns = "{used: {sql: y + 1}, unused: {sql: z + 1}}"
    config = f"tables: [{{path: {db.path}, columns: {columns}}}]"
    keeper.configure(config)
    with keeper.run() as daemon:
        daemon.wait_for_log("matches no table")
        second.append({"y": [2]})
        daemon.wait_until(lambda: second.values("used") == [2, 3])
        assert daemon.log.count("matches no table") == 1
        keeper.configure(f"{config}\nworkers: 1")
        daemon.wait_for_log("matches no table", times=2)
        warnings = [line for line in daemon.log.splitlines() if "matches no table" in line]
    assert ["unused" in line.split(" for ")[0] for line in warnings] == [True, True]
