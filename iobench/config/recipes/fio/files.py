"""The files that a job names. iobench never opens them, but jobs that name the same ones depend on each other."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from iobench.config.recipes.fio.job import Job

_BETWEEN_NAMES = re.compile(r"(?<!\\):")
_USUAL_FORMAT = "$jobname.$jobnum.$filenum"


class LaidOut(NamedTuple):
    """The files that a job leaves behind."""

    copies: int
    files: int
    size: int
    # False if they only have their space.
    is_written: bool


class JobFiles:
    def __init__(self, job: Job, earlier: Mapping[str, LaidOut]) -> None:
        """`earlier` has what the groups before this one have left, by `name`."""
        listed, folders = job.as_written("filename"), job.as_written("directory")
        names = listed or job.as_written("filename_format") or _USUAL_FORMAT
        self.count = len(_BETWEEN_NAMES.split(listed)) if listed else job.count("nrfiles")
        if self.count > 1 and not listed and "$filenum" not in names:
            raise job.options["filename_format"].refusal("All of a job's files get one name. Add $filenum")
        self.name = os.path.join(folders, names.replace("$jobname", job.title))
        copies = job.count("numjobs")
        # The copies of a job take the folders of a list in turn.
        has_own_folders = 1 < copies <= len(_BETWEEN_NAMES.split(folders)) and not os.path.isabs(names)
        self.are_shared = "$jobnum" not in names and not has_own_folders
        found = earlier.get(self.name)
        has_all = found and found.files >= self.count and (self.are_shared or found.copies >= copies)
        self.existing = found if has_all else None
