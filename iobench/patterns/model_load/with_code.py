"""`model-load` with `code.load`: the user's own function loads the weights."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from iobench.analysis.run import Run
from iobench.base.errors import RunError
from iobench.base.section import KeyProblem
from iobench.engine.gpu import Gpu
from iobench.engine.io.payload import Blob
from iobench.engine.io.target import Target
from iobench.patterns.abilities import data_read_by
from iobench.patterns.code import report as of_code
from iobench.patterns.code.keys import as_the_code_sees, check_process_count, check_reachable
from iobench.patterns.code.pattern import ASSUMPTION
from iobench.patterns.code.process import CodeProcess
from iobench.patterns.code.stored import NOTHING_SAVED, Stored, read_cold
from iobench.patterns.imitation import tensors
from iobench.patterns.model_load.pattern import LOADING, ModelLoad
from iobench.patterns.model_load.weights import FOLDER, SafetensorsWeights, for_node, tensors_of
from iobench.patterns.pattern import TargetUse
from iobench.patterns.plan import Plan
from iobench.results.code import SAVED_BYTES, SAVES, CodeFacts
from iobench.results.document import ReportSection
from iobench.results.measured.measurement import Role

_OF_THE_SIZE = ("model", "size", "weights")


class ModelLoadWithCode(ModelLoad):
    """The weights are those that `code.save` writes, or else generated ones."""

    def _check_weights(self) -> None:
        assert self.code
        check_reachable("code", self._source)
        if self.code.restore:
            raise KeyProblem("code", "restore: a model is loaded by `load`. Remove this key")
        if self.library:
            raise KeyProblem("library", "your code loads the weights. Remove this key or `code`")
        if not self.code.save:
            super()._check_weights()
            tensors.check_size(self.model, 0 if self.model else self._full_size)
        elif key := next((key for key in _OF_THE_SIZE if getattr(self, key)), "scale" * (self.scale != 1)):
            raise KeyProblem(key, "code.save writes the weights, and decides their size. Remove one of the two")

    @cached_property
    def _generated(self) -> SafetensorsWeights | None:
        is_generated = (self.model or self.size) and not self.weights
        return SafetensorsWeights(tensors_of(self.model, self._size), self.seed) if is_generated else None

    def named_targets(self) -> dict[str, TargetUse]:
        return {"target": super().named_targets()["target"]._replace(target=as_the_code_sees(self._source))}

    def _of_nodes(self) -> str:
        if self._generated or self.weights:
            return super()._of_nodes()
        return "All GPUs of a host read the files that your code saved, and share its page cache."

    def most_parts(self) -> int:
        return 1

    def check_hosts(self, hosts: int) -> None:
        check_process_count(self.gpus, self.gpus, hosts)

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        code = self._measured or CodeFacts(self.gpus, reads=True)
        plan, weights = self._plan_weights(), self._existing or self._generated
        plan.workload = replace(plan.workload, code=code, keeps_nodes_apart=not (self.code and self.code.save))
        plan.assumptions.insert(0, ASSUMPTION)
        if size := weights.total_bytes if weights else code.saved_bytes:
            plan.metrics["dataset.bytes"] = size
        if self._generated:
            plan.assumptions.append("The weights are safetensors files, whose tensors hold random bytes.")
        return plan

    async def run(self, gpu: Gpu) -> None:
        assert self.code
        process = CodeProcess(gpu, gpu.everyone, self.code.functions, ["target"])
        async with process.running({}):
            if weights := data_read_by(self):
                own = for_node(Blob(FOLDER, 0), self._copy_for(gpu.on_host.index(gpu.rank)))
                path = self.weights or gpu.storage_for().url_of(own.key)
                files = list(map(weights.blob, range(weights.count)))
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
