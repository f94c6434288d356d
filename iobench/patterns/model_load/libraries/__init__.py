"""Libraries that load weights, as the requests that they send. Each is a file here, and imports nothing of its own."""

from typing import Annotated

from pydantic import BeforeValidator, SerializeAsAny, WithJsonSchema

from iobench.patterns.imitation.key import LibraryFolder
from iobench.patterns.model_load.library import Library

FOLDER = LibraryFolder(__name__, Library)
AnyLibrary = Annotated[SerializeAsAny[Library], BeforeValidator(FOLDER.with_own_keys), WithJsonSchema(FOLDER.schema())]
