"""Loader libraries, as the requests that they send. Each is a file here, and imports nothing of its own."""

from typing import Annotated

from pydantic import BeforeValidator, SerializeAsAny, WithJsonSchema

from iobench.patterns.imitation.key import LibraryFolder
from iobench.patterns.training_read.library import LoaderLibrary

FOLDER = LibraryFolder(__name__, LoaderLibrary)
AnyLibrary = Annotated[
    SerializeAsAny[LoaderLibrary], BeforeValidator(FOLDER.with_own_keys), WithJsonSchema(FOLDER.schema())
]
