"""The cloud targets' keys and limits, which need neither library."""

import os

import pytest
import uvloop

import iobench
from iobench.base.errors import InputError
from iobench.base.units import GIB, KIB, MIB, TIB
from iobench.base.users_code import UsersCode
from iobench.engine.io.target_registry import make_target, target_at
from iobench.engine.runtime import Runtime
from iobench.targets.cloud.google_login import options_of

EXTRAS = {"gs://b/p": "gcs", "gcs://b": "gcs", "az://c/p": "azure", "abfs://c": "azure"}
EXTRAS |= {"abfss://c@account.dfs.core.windows.net/p": "azure"}


@pytest.mark.parametrize("client", [None, "fsspec"])
@pytest.mark.parametrize("url", EXTRAS)
def test_without_its_library_a_target_is_planned_and_then_names_its_extra(url, client, monkeypatch):
    monkeypatch.setattr("iobench.targets.cloud.store.find_spec", lambda name: None)
    pattern = {"pattern": "checkpoint", "size_per_gpu": "1GiB", "target": {"url": url, "client": client}}
    assert iobench.plan(pattern)["checkpoint.bytes"] == GIB
    with pytest.raises(InputError, match=rf"pip install '\.\[{EXTRAS[url]}\]'"):
        uvloop.run(make_target(target_at(url, client=client), Runtime()).open())


@pytest.mark.parametrize("url", ["gs://", "gs://a b/c", "gs://b/../c", "az://c/p?sig=secret", "az:///p"])
def test_a_url_that_names_no_plain_place_is_refused(url):
    with pytest.raises(ValueError, match=r"name/prefix|'\.\.'"):
        target_at(url)


@pytest.mark.parametrize(
    ("url", "size", "wanted", "part"),
    [
        ("gs://b", GIB, None, 16 * MIB),
        ("gs://b", GIB, 1_000_000, 1024 * KIB),
        ("az://c", GIB, 1_000_000, 1_000_000),
        ("az://c", 50_000 * 16 * MIB + 1, None, 16 * MIB + 1),
        ("az://c", TIB, 5 * GIB, 4000 * MIB),
    ],
)
def test_parts_keep_within_the_stores_limits(url, size, wanted, part):
    assert make_target(target_at(url), Runtime()).part_size(size, wanted) == part


@pytest.mark.parametrize(("url", "size"), [("gs://b", 6 * TIB), ("az://c", 200 * TIB)])
def test_an_object_beyond_the_stores_limit_is_refused(url, size):
    with pytest.raises(InputError, match="Spread it over more objects"):
        make_target(target_at(url), Runtime()).part_size(size)


def test_a_token_from_the_metadata_service_must_be_allowed():
    with pytest.raises(InputError, match="instance_credentials"):
        options_of(target_at("gs://b", options={"token": "cloud"}))
    assert options_of(target_at("gs://b", options={"token": "cloud"}, instance_credentials=True)) == {"token": "cloud"}


def test_any_other_backend_is_imported_with_metadata_off_and_the_users_code_is_not(monkeypatch):
    seen = []
    monkeypatch.setattr(os, "environ", {name: value for name, value in os.environ.items() if name != "NO_GCE_CHECK"})
    monkeypatch.setattr("iobench.base.users_code._own_variables", set())
    monkeypatch.setattr("fsspec.get_filesystem_class", lambda scheme: seen.append(os.environ.get("NO_GCE_CHECK")))
    make_target(target_at("memory://a"), Runtime())
    assert seen == ["true"]
    assert "NO_GCE_CHECK" not in UsersCode("", "", "").with_this_environment().variables


def test_the_users_code_gets_one_login_for_each_cloud():
    targets = [{"url": f"az://{name}", "options": {"account_name": name}} for name in ("one", "two")]
    tiers = [{"name": f"tier-{at}", "target": target} for at, target in enumerate(targets)]
    with pytest.raises(InputError, match="one set of options"):
        iobench.plan({"pattern": "checkpoint", "code": {"save": "save"}, "tiers": tiers})
