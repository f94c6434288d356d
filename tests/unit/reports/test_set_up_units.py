from iobench.reports.outline.set_up import _setting


def test_a_bucket_of_parameters_is_not_shown_as_bytes():
    assert _setting("library.ddp_bucket_size", 40_000_000) == "40000000"
