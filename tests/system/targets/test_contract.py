"""What every target must do, on MooseFS, MinIO and SeaweedFS."""

import pytest

from tests.support.target_contract import (
    FOLDER_CLIENTS,
    S3_CLIENTS,
    TargetContract,
    in_bucket,
    in_folder,
    on,
    write_and_count,
)


class TestMooseFs(TargetContract):
    @pytest.fixture(params=FOLDER_CLIENTS)
    def spec(self, request, moosefs):
        return in_folder(moosefs[0], request.param)


class TestMinio(TargetContract):
    @pytest.fixture(params=S3_CLIENTS)
    def spec(self, request, minio):
        return in_bucket(minio, request.param)


class TestSeaweedFs(TargetContract):
    @pytest.fixture(params=S3_CLIENTS)
    def spec(self, request, seaweedfs):
        return in_bucket(seaweedfs, request.param)


def test_more_than_a_page_of_objects_is_listed_and_removed(minio):
    on(in_bucket(minio, "native"), write_and_count)
