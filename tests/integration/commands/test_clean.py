"""In a bucket, `clean` removes what iobench made, and nothing else."""

from hypothesis import given, settings
from hypothesis import strategies as st

from iobench.engine.io.target_registry import target_at
from iobench.runner.storage.marked_folder import MARKER
from tests.support.leftovers import LOOK_ALIKE, PATHS, PREFIXES, cleaned, make


@settings(max_examples=10)
@given(prefix=PREFIXES, foreign=st.lists(PATHS, max_size=6))
def test_a_bucket_keeps_all_that_iobench_did_not_make(moto, prefix, foreign):
    bucket = moto.new_bucket()
    spec = target_at(**bucket.target(prefix=prefix))
    own = make(spec)
    for other in ("tt", f"{prefix}-old", f"{prefix}/deeper"):
        make(target_at(**bucket.target(prefix=other)))
    marker = bucket.get(f"{prefix}/{own}/{MARKER}")
    for key in (*foreign, own, f"{own}x/{MARKER}", f"{LOOK_ALIKE}/{MARKER}"):
        bucket.put(f"{prefix}/{key}", marker)
    before = bucket.objects()
    assert cleaned(spec) == ["removed"]
    assert bucket.objects() == {key: found for key, found in before.items() if not key.startswith(f"{prefix}/{own}/")}
