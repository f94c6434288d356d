"""The recipe and the job that `iobench explain` sets side by side, on one target."""

from dataclasses import dataclass, replace

from iobench.base.errors import InputError
from iobench.base.section import nearest, plain_key
from iobench.base.urls import scheme_of
from iobench.config import overrides
from iobench.config.overrides import Setting
from iobench.config.patterns import PatternSource
from iobench.patterns.abilities import PlainLoad, operations_of
from iobench.patterns.pattern import DEFAULT_TARGET, BasePattern

RECIPE = "recipe."
_WAYS_OF_A_FOLDER = ("direct", "client", "queue_buffered")
_AS_A_RUNG = {"probes": False, "require": {}}


@dataclass(frozen=True)
class Pair:
    # By name: the recipe's groups, each with its notes.
    recipes: dict[str, tuple[BasePattern, list[str]]]
    job: BasePattern
    job_notes: list[str]

    def recipe_for(self, operation: str | None) -> str:
        """The first group that does what the job does."""
        alike = (name for name, (pattern, _) in self.recipes.items() if operation in operations_of(pattern))
        return next(alike, next(iter(self.recipes)))


def _is_for(recipe: PatternSource, setting: Setting) -> bool:
    is_of_its_tool = recipe.recipe is not None and setting.is_for(recipe.recipe.tool)
    return setting.key.lower().startswith(RECIPE) or is_of_its_tool


def _on_target_of(job: PatternSource, recipe: PatternSource) -> PatternSource:
    """Without the job's own cache. On a folder, a recipe that is a pattern keeps its way of reading and writing."""
    target = overrides.get(overrides.main_target_holder(job.written_out())[0], "target") or DEFAULT_TARGET
    if isinstance(target, dict):
        target = {key: value for key, value in target.items() if plain_key(key) != "cache"}
        own = overrides.get(recipe.document.data, "target")
        if isinstance(own, dict) and scheme_of(str(overrides.get(target, "url"))) == "file":
            target |= {key: value for key, value in own.items() if plain_key(key) in _WAYS_OF_A_FOLDER}
    return replace(recipe, target=Setting("target", target, "the job's target"))


def _first_rung(recipe: PatternSource) -> BasePattern:
    """Writes are not read back, since the rates of two phases do not add up to one figure."""
    if isinstance(recipe.build(), PlainLoad):
        recipe = recipe.with_settings(Setting("read_back", False, recipe.document.name))
    return recipe.build().model_copy(update=_AS_A_RUNG)


def load_pair(recipe: PatternSource, job: PatternSource, only: str | None, duration: float | None) -> Pair:
    """`job` has the target and all the settings. Those that begin with `recipe.` or a tool's name are the recipe's."""
    own = [replace(one, key=one.key.removeprefix(RECIPE)) for one in job.settings if _is_for(recipe, one)]
    job = replace(job, settings=tuple(one for one in job.settings if not _is_for(recipe, one)))
    built = job.build()
    recipe = _on_target_of(job, recipe)
    if duration:
        own = [Setting("duration", duration, "--duration"), *own]
    recipe = recipe.with_settings(*own)
    groups = recipe.groups() or {"": recipe}
    if only is not None:
        if only not in groups:
            advice = nearest(only, groups) if len(groups) > 1 else "The recipe has just one, so leave it out"
            raise InputError(f"--only: no group is named '{only}'. {advice}")
        groups = {only: groups[only]}
    recipes = {name: (_first_rung(one), one.notes) for name, one in groups.items()}
    recipes = {name: found for name, found in recipes.items() if operations_of(found[0]) & {"read", "write"}}
    if not recipes:
        raise InputError(
            f"{recipe.document.name} is no recipe that moves bytes. Give one of fio or warp, or a `throughput` "
            "pattern, and then the job"
        )
    return Pair(recipes, built.model_copy(update=_AS_A_RUNG), job.notes)
