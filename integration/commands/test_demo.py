"""`demo` leaves a real table, filled with the values LanceDB would compute."""

from harness.tables import Table


def test_lancedb_agrees_with_the_demo_table(keeper, tmp_path):
    shown = keeper.call("demo", tmp_path / "my demo").stdout

    table = Table(tmp_path / "my demo" / "orders.lance")
    table.dataset().validate()
    handle = table.open()
    expressions = {
        name: table.metadata(name)["computed_column.expression"]
        for name in handle.schema.names
        if "computed_column" in table.metadata(name)
    }
    assert expressions
    assert "Append" in table.operation_names_after(1)
    stored, queried = handle.to_arrow(), handle.search().select(expressions).limit(None).to_arrow()
    for name in expressions:
        assert name in shown
        assert stored[name].null_count < len(stored)
        assert stored[name].to_pylist() == queried[name].to_pylist(), name

    assert "litres failed on id 4" in shown
    assert [index.name for index in handle.list_indices()] == ["price_idx"]
    assert Table(tmp_path / "my demo" / "large_orders.lance").values("id") == [2, 4]

    handle.add(stored.drop_columns(list(expressions)))
    keeper.once(table)
    handle = table.open()
    handle.optimize()
    assert handle.to_arrow().to_pylist() == stored.to_pylist() * 2


def test_default_folder(keeper):
    keeper.call("demo")
    assert Table(keeper.home / "lancekeeper-demo" / "orders.lance").open().count_rows() > 0


def test_other_tables_stay_as_they_are(keeper, db):
    theirs = db.create({"x": [1]}, {}, "large_orders")
    keeper.call("demo", theirs.path.parent)
    assert theirs.dataset().version == 1


def test_a_folder_whose_name_is_like_a_glob(keeper):
    keeper.call("demo", "a[1]")
