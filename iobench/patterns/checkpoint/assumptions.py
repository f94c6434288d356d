"""What a result with saves says that it took for granted."""

from iobench.analysis.job.facts import JobFacts
from iobench.analysis.job.spec import JobSpec
from iobench.base.units import counted, format_rate, format_share, format_size, format_time
from iobench.patterns.checkpoint.keys import DECIDED_BY_CODE
from iobench.patterns.checkpoint.library import CheckpointLibrary
from iobench.patterns.checkpoint.saves import Saves
from iobench.patterns.imitation.storage_kinds import is_folder
from iobench.patterns.imitation.tensors import ASSUMED_TENSOR


def _of_background(saves: Saves) -> list[str]:
    keys, job = saves.keys, saves.job
    if keys.mode != "async" and not (job and job.time_to_failure(saves.gpus)):
        return []
    staging = f"The copy from GPU to host memory is modelled at {format_rate(keys.staging_rate)} a GPU (staging_rate)"
    if library := keys.library:
        staging += (
            f", and the library's work on it at {format_time(library.staging_tensor_time)} a tensor and "
            f"{format_rate(library.host_copy_rate)}. A save in the background blocks for both."
        )
    else:
        staging += ". A save in the background blocks for that; a real library takes longer, so name yours."
    return [staging, _of_slowdown(keys.background_slowdown)]


def _of_slowdown(share: float) -> str:
    slowdown = f"to lose {format_share(share)} of their speed" if share else "not to slow"
    return f"Steps are taken {slowdown} while a save runs in the background (background_slowdown)."


def _of_size(saves: Saves) -> list[str]:
    keys, job_gpus = saves.keys, saves.shards.job_gpus
    notes = list(keys.model.assumptions) if keys.model else []
    if keys.model and job_gpus > saves.gpus:
        whole = format_size(keys.model.state_bytes)
        notes.append(f"These {saves.gpus:,} GPUs are a slice of a {job_gpus:,}-GPU job, whose checkpoint is {whole}.")
    if keys.size and job_gpus > saves.gpus and not saves.is_gathered:
        notes.append(
            f"`size` is the slice that {counted(saves.gpus, 'GPU')} of the job save, so its whole checkpoint is "
            f"{format_size(keys.size * job_gpus / saves.gpus)}."
        )
    if keys.scale != 1:
        notes.append(f"Checkpoint sizes are scaled by {keys.scale:g}; measured times are those of the smaller size.")
    if saves.scale != keys.scale:
        notes.append(
            f"Rank 0 gathers only these GPUs' state, so the job's save is {1 / saves.scale:,.3g} times as large."
        )
    return notes


def _of_library(library: CheckpointLibrary, saves: Saves, facts: JobFacts) -> list[str]:
    kinds = {"a folder" if is_folder(tier.target) else "S3": is_folder(tier.target) for tier in saves.tiers}
    rates = "; ".join(
        f"on {kind}, {' and '.join(map(format_rate, library.rates(on_folder)))}" for kind, on_folder in kinds.items()
    )
    notes = [
        f"Saves and restores imitate {library.release}. Its CPU time is a wait, for a save and a restore: "
        f"{format_time(library.save_tensor_time)} and {format_time(library.restore_tensor_time)} a tensor; {rates}."
    ]
    notes += library.assumptions()
    if saves.waits_for_gpu_copy:
        notes.append(
            f"A save also waits for the copy from the GPU, modelled at {format_rate(saves.keys.staging_rate)} a GPU "
            "(staging_rate)."
        )
    if saves.keys.model is None:
        notes.append(f"With no model, the state is taken to be equal tensors of up to {format_size(ASSUMED_TENSOR)}.")
    assert facts.saves
    save, restore = facts.saves.tiers[0].job
    if facts.gpus > saves.gpus and (save.planning or restore.planning):
        notes.append(
            f"In the job, planning for every rank is modelled to take {format_time(save.planning)} of a save and "
            f"{format_time(restore.planning)} of a restore (library.save_plan_time, restore_plan_time)."
        )
    if len(saves.tiers) > 1:
        notes.append("A drain sends the requests with which the library would save to that tier.")
    if not library.saves_to_folders and any(is_folder(tier.target) for tier in saves.tiers):
        notes.append("On a folder, the library's files are written and read as plain files.")
    if library.spreads_replicas and any(saves.shards.replicated) and saves.shards.job_gpus > saves.gpus:
        notes.append(
            "Only these GPUs share the writing of the replicated state. In the job's figures, all its replicas do."
        )
    if {"writers", "request_size"} & saves.keys.model_fields_set:
        notes.append("`writers` and `request_size` have no effect, since the library decides those.")
    return notes


def _of_tiers(saves: Saves, facts: JobFacts) -> list[str]:
    assert facts.saves
    gpus_on_a_node = min(facts.gpus, facts.spec.gpus_per_node)
    notes = [
        f"The copy from {tier.name} to {counted(tier.replicas, 'other host')} is modelled, and not made: "
        f"{format_time(tier.replicas * described.copy_time)} for the {counted(gpus_on_a_node, 'GPU')} of a "
        f"node, at {format_rate(tier.copy_rate)} (copy_rate)."
        for tier, described in zip(saves.tiers, facts.saves.tiers, strict=True)
        if tier.replicas
    ]
    has_local_tier = saves.keys.restore and any(not tier.target.shared for tier in saves.tiers)
    if has_local_tier and saves.keys.restore_gpus not in (None, saves.gpus):
        notes.append("A node-local tier is restored on the GPUs that saved, whatever restore_gpus says.")
    if has_local_tier and any(saves.shards.replicated):
        notes.append("On a node-local tier, a GPU restores only what its own host saved. The rest is not timed.")
    return notes


def _of_code(saves: Saves, facts: JobFacts) -> list[str]:
    keys, written = saves.keys, saves.written
    notes = [
        "A save's size is that of the files at its `path`. It counts as committed when it, or its future, is done."
    ]
    if unused := [key for key in DECIDED_BY_CODE if getattr(written, key) != type(written).model_fields[key].default]:
        notes.append(
            f"Your code decides {', '.join(f'`{key}`' for key in unused)}, so what the pattern says is not used."
        )
    if keys.mode == "async":
        notes.append(_of_slowdown(keys.background_slowdown))
    if len(saves.tiers) > 1:
        notes.append("In a drain, iobench copies the code's files to the next tier.")
    if not facts.saves:
        return notes
    if saves.job:
        notes.append(
            f"Each of the job's GPUs is taken to save {format_size(sum(saves.files.sizes) / saves.gpus)}, as these "
            "did, in requests of the target's `part_size`."
        )
    return [*notes, *(_of_background(saves) if keys.mode == "sync" else ()), *_of_tiers(saves, facts)]


def assumptions(saves: Saves) -> list[str]:
    keys, facts = saves.keys, saves.job_facts(saves.job or JobSpec())
    if keys.code:
        return _of_code(saves, facts)
    if keys.library:
        of_shape = _of_library(keys.library, saves, facts)
    else:
        of_shape = [f"With no `library`, each GPU moves raw bytes with {counted(keys.writers, 'request')} at once."]
    return [*_of_background(saves), *_of_size(saves), *_of_tiers(saves, facts), *of_shape]
