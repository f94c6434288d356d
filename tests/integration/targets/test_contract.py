"""What every target must do, on moto."""

import pytest

from tests.support.target_contract import S3_CLIENTS, TargetContract, in_bucket


class TestMoto(TargetContract):
    @pytest.fixture(params=S3_CLIENTS)
    def spec(self, request, moto):
        return in_bucket(moto, request.param)
