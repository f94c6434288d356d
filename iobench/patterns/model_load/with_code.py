"""`model-load` with `code.load`: the user's own function loads the weights."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from iobench.analysis.run import Run
from iobench.base.errors import RunError
from iobench.base.section import KeyProblem
from iobench.engine.gpu import Gpu
from iobench.engine.io.payload import Blob
from iobench.engine.io.target import Target
from iobench.patterns.code import report as of_code
from iobench.patterns.code.keys import check_process_count, check_reachable
from iobench.patterns.code.pattern import ASSUMPTION
from iobench.patterns.code.process import CodeProcess
from iobench.patterns.code.stored import NOTHING_SAVED, Stored, read_cold
from iobench.patterns.imitation import tensors
from iobench.patterns.model_load.pattern import LOADING, ModelLoad
from iobench.patterns.model_load.safetensors_weights import FOLDER, SafetensorsWeights
from iobench.patterns.plan import Plan
from iobench.results.code import SAVED_BYTES, SAVES, CodeFacts
from iobench.results.document import ReportSection
from iobench.results.measured.measurement import Role
from iobench.results.workload import Workload


class ModelLoadWithCode(ModelLoad):
    """The weights are those that `code.save` writes, or else generated ones."""

    def _check_weights(self) -> None:
        assert self.code
        check_reachable("code", self.target)
        if self.code.restore:
            raise KeyProblem("code", "restore: a model is loaded by `load`; remove this key")
        if self.library:
            raise KeyProblem("library", "your code loads the weights; remove this key or `code`")
        if not self.code.save:
            super()._check_weights()
            tensors.check_size(self.model, self._full_size)
        elif key := next((key for key in ("model", "size") if getattr(self, key)), "scale" * (self.scale != 1)):
            raise KeyProblem(key, "code.save writes the weights, and decides their size; remove one of the two")

    @cached_property
    def _generated(self) -> SafetensorsWeights | None:
        if self.model:
            return SafetensorsWeights(tensors.weights(self.model, tensors.Cut(None, 1.0, self.scale)), self.seed)
        size = max(1, round(self._full_size * self.scale))
        return SafetensorsWeights(tensors.assumed(size), self.seed) if self.size else None

    def generated_data(self) -> SafetensorsWeights | None:
        return self._generated

    def most_parts(self) -> int:
        return 1

    def check_hosts(self, hosts: int) -> None:
        check_process_count(self.gpus, self.gpus, hosts)

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        code = self._measured or CodeFacts(self.gpus, reads=True)
        plan = Plan(workload=Workload(code=code, is_shrunk=self.scale != 1), assumptions=[ASSUMPTION])
        if size := self._generated.total_bytes if self._generated else code.saved_bytes:
            plan.metrics["dataset.bytes"] = size
        if self._generated:
            plan.assumptions.append("The weights are safetensors files, whose tensors are flat and hold random bytes.")
        return plan

    async def run(self, gpu: Gpu) -> None:
        assert self.code
        process = CodeProcess(gpu, gpu.everyone, self.code.functions, ["target"])
        async with process.running({}):
            if weights := self._generated:
                path, files = gpu.storage_for().url_of(FOLDER), list(map(weights.blob, range(weights.count)))
            else:
                path, files = await self._saved_weights(process)
            await read_cold(process, "load", path, files, LOADING, Role.PART, "target")

    async def _saved_weights(self, process: CodeProcess) -> tuple[str, list[Blob]]:
        gpu, stored = process.gpu, Stored(process.gpu, "target", FOLDER)
        await stored.make()
        if (await process.transfer("save", stored.path))["goes_on"]:
            await process.future("save")
        await gpu.barrier("saved")
        if gpu.rank == 0:
            if not (size := sum(file.size for file in await stored.files())):
                raise RunError(NOTHING_SAVED)
            gpu.book(SAVED_BYTES, size)
            gpu.book(SAVES, 1)
        return stored.path, await stored.flushed_files() if gpu.evicts_for_worker else []

    def own_sections(self, run: Run) -> Sequence[ReportSection]:
        return of_code.sections(run)
