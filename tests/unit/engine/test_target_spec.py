"""What a target's keys say of a provider's cache."""

from iobench.engine.io.target_registry import target_at


def test_lota_is_known_by_its_endpoint_too():
    spec = target_at("s3://bucket")
    assert spec.hidden_cache("http://cwlota.com") and not spec.hidden_cache("https://cwobject.com")


def test_large_objects_get_no_note_on_what_lota_leaves_out():
    def notes(size):
        return target_at("s3://bucket", provider_cache=True).notes_on_reading(size)

    assert (len(notes(4_000_000)), notes(4_000_001)) == (1, [])
