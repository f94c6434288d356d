"""What `consistency` needs."""

from tests.support.files import call, in_empty_folder, refused  # noqa: F401


def test_it_needs_two_gpus_and_real_storage_and_is_in_the_trial():
    assert "it takes two" in refused("plan", "consistency", "--gpus", "1")
    assert "keeps nothing" in refused("plan", "consistency", "--target", "null://")
    last = call("validate", "pre-contract", "--dry-run", "--json").json["tests"][-1]
    assert last["require"] == {"consistency.violations": "<= 0"}
