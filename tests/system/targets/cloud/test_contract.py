"""What every target must do, on Azurite and on a GCS emulator."""

import pytest

from iobench.engine.io.payload import Blob, Payload
from iobench.engine.io.target_registry import target_at
from iobench.engine.runtime import for_each
from tests.support.clouds import watched
from tests.support.target_contract import TargetContract, on

# As the GCS emulator has it. It is more than a batch of deletes.
PAGE = 280


class TestClouds(TargetContract):
    @pytest.fixture
    def spec(self, store):
        yield target_at(**store.target(prefix="a b+é#/[x]"))
        assert store.all_that_is_billed() == []


def test_more_than_a_page_of_objects_is_listed_and_removed_in_batches(store, monkeypatch):
    async def write_and_count(storage, connection, folder):
        await for_each(range(300), lambda number: storage.write(Blob(f"d/{number}", 1, Payload(number))), 16)
        assert [len(page.objects) async for page in storage.pages("d/")] == [PAGE, 300 - PAGE]

    monkeypatch.setattr("iobench.targets.cloud.azure_blob._PAGE", PAGE)
    with watched(store.server) as proxy:
        on(target_at(**store.target(proxy.url)), write_and_count)
    assert store.all_that_is_billed() == []
    # Only the marker goes on its own.
    assert sum(request.method == "DELETE" for request in proxy.rule.requests) == 1
