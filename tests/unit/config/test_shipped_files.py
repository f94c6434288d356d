"""The patterns, targets and contracts that come with iobench."""

import iobench as api
from iobench.cli.main import invoke
from iobench.config.shipped import shipped


def test_every_shipped_file_is_listed_and_plans(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IOBENCH_BUCKET", "bucket")
    monkeypatch.setenv("IOBENCH_FOLDER", "folder")
    commands = {
        "pattern": ["plan"],
        "target": ["plan", "quickstart", "--target"],
        "contract": ["validate", "--dry-run"],
    }
    invoke(["list"])
    listing = capsys.readouterr().out
    for kind, command in commands.items():
        for name in shipped(kind):
            assert f"  {name} " in listing and invoke([*command, name]) == 0, capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_import_torch_has_its_look_ups():
    metrics = api.plan("import-torch", {"gpus": 1})
    assert (metrics["stat.requests"] + metrics["miss.requests"], metrics["miss.requests"]) == (2339, 922)
