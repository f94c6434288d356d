"""Libraries that load weights, as the requests that they send. Each is a file here, and imports nothing of its own."""

from typing import Annotated

from pydantic import BeforeValidator, SerializeAsAny, WithJsonSchema

from iobench.patterns.imitation.key import LibraryFolder
from iobench.patterns.model_load.library import WeightsLibrary

FOLDER = LibraryFolder(__name__, WeightsLibrary)
AnyLibrary = Annotated[
    SerializeAsAny[WeightsLibrary], BeforeValidator(FOLDER.with_own_keys), WithJsonSchema(FOLDER.schema())
]
