"""The pairs of a recipe and a job that `iobench explain` takes."""

import yaml

from iobench.config.explaining import load_pair
from iobench.config.patterns import open_pattern
from tests.support.explanations import LOADER
from tests.support.files import call, in_empty_folder, refused, write  # noqa: F401
from tests.support.recipes import FIO


def test_a_converted_recipe_runs_on_the_jobs_folder_in_its_own_way(tmp_path):
    recipe = open_pattern(write(call("convert", "--", "fio", "--size=1m", "--direct=1", "--ioengine=libaio").out))
    job = open_pattern(LOADER | {"target": {"url": "./trial", "timeout": 5, "cache": {"directory": "./cache"}}})
    ((built, _),) = load_pair(recipe, job, None, None).recipes.values()
    found = [getattr(built.target, key) for key in ("url", "timeout", "cache", "direct", "client")]
    assert found == [str(tmp_path / "trial"), 5, None, True, "io_uring"]


def test_the_reads_of_verify_are_not_added_to_a_recipes_figure():
    recipe = open_pattern(write("[a]\nrw=write\nsize=1m\nverify=md5\n", "a.fio"))
    ((built, _),) = load_pair(recipe, open_pattern(LOADER), None, None).recipes.values()
    assert (recipe.build().operations(), built.operations()) == ({"read", "write"}, {"write"})


def test_bad_pairs_are_refused_before_anything_runs(tmp_path):
    recipe, job = write(FIO["crusoe"], "a.fio"), write(yaml.safe_dump(LOADER))
    assert "is no recipe that moves bytes" in refused("explain", job, job)
    assert "Did you mean 'iops'" in refused("explain", recipe, job, "--only", "iop")
    assert "several tiers" in refused("explain", recipe, "checkpoint-tiers")
    assert "no steady load" in refused("explain", recipe, "limits")
    assert not (tmp_path / "iobench-results").exists()
