import pytest

# So that their assertions fail with the values in view.
pytest.register_assert_rewrite("tests.support.faults", "tests.support.target_contract", "tests.support.together")
