"""Checkpoint libraries, as the requests that they send. Each is a file here, and imports nothing of its own."""

from typing import Annotated

from pydantic import BeforeValidator, SerializeAsAny, WithJsonSchema

from iobench.patterns.checkpoint.library import CheckpointLibrary
from iobench.patterns.imitation.key import LibraryFolder

FOLDER = LibraryFolder(__name__, CheckpointLibrary)
AnyLibrary = Annotated[
    SerializeAsAny[CheckpointLibrary], BeforeValidator(FOLDER.with_own_keys), WithJsonSchema(FOLDER.schema())
]
