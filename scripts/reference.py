"""Rewrites the manual's tables of keys, metrics, findings and result files.

Names, defaults, units and types come from the code. The sentences are in `scripts/meanings`, or for `summary.json` in
the docstrings of its fields. A page asks for a table with `<!-- table: KIND NAME… -->`, and `<!-- end -->` closes it.
"""

import inspect
import re
from collections import defaultdict
from fnmatch import fnmatchcase
from pathlib import Path
from typing import get_args

import yaml
from pydantic import BaseModel

from iobench.analysis.compare import gap
from iobench.analysis.metrics.catalogue import ANY_METRIC, GENERAL_METRICS
from iobench.base import section, units
from iobench.config.contracts import ContractSpec
from iobench.engine.io.target_registry import built_in_keys
from iobench.patterns.checkpoint.libraries import FOLDER as SAVING_LIBRARIES
from iobench.patterns.model_load.libraries import FOLDER as LOADING_LIBRARIES
from iobench.patterns.registry import pattern_class, pattern_names
from iobench.patterns.training_read.libraries import FOLDER as READING_LIBRARIES
from iobench.profiler.job.findings import ProfiledJob
from iobench.results import parts, summary
from iobench.results.files import tables
from scripts.finding_ids import all_findings

ROOT = Path(__file__).parent.parent
MEANINGS = ROOT / "scripts/meanings"
METRICS, FINDINGS, COLUMNS = (
    yaml.safe_load((MEANINGS / f"{name}.yaml").read_text()) for name in ("metrics", "findings", "columns")
)
# Each page has a file, which lists the keys by the class that declares them.
KEYS = {name: keys for page in MEANINGS.glob("keys/*.yaml") for name, keys in yaml.safe_load(page.read_text()).items()}
MARKED = re.compile(r"(?s)(<!-- table: (\w+) (.*?) -->\n).*?(<!-- end -->)")
FORMATS = {
    units.format_size: (section.Size, section.SizeOrZero),
    units.format_time: (section.Time, section.TimeOrZero),
    units.format_rate: (section.Rate,),
    (lambda share: f"{share:.0%}"): (section.Share, section.PositiveShare),
}
UNITS = {"bytes_per_second": "bytes/s", "per_second": "per second", "ratio": "share"}


def table(header, rows):
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [header, ["---"] * len(header), *rows])


def built_in_patterns():
    classes = (pattern_class(name)[1] for name in pattern_names())
    return [one for one in classes if one.__module__.startswith("iobench.")]


def sections():
    """By name, every class that has keys of a user's file, with their bases."""
    folders = (SAVING_LIBRARIES, LOADING_LIBRARIES, READING_LIBRARIES)
    libraries = [library for folder in folders for library in folder.libraries.values()]
    found, waiting = [], [*built_in_patterns(), *built_in_keys(), ContractSpec, *libraries]
    while waiting:
        kind = waiting.pop()
        waiting += get_args(kind)
        if isinstance(kind, type) and issubclass(kind, BaseModel) and kind not in found:
            found.append(kind)
            waiting += [*kind.__bases__, *(field.annotation for field in kind.model_fields.values())]
    return found


def own_fields(kind):
    return {key: field for key, field in kind.model_fields.items() if key in inspect.get_annotations(kind)}


def default_of(field):
    if field.is_required():
        return "required"
    value = field.default
    if field.default_factory or value is None:
        return ""
    if isinstance(value, bool | str):
        return f"`{str(value).lower()}`"
    for show, kinds in FORMATS.items():
        if value and any(kind.__metadata__[0] in field.metadata for kind in kinds):
            return show(value)
    return f"{value:g}"


def keys_table(names):
    """A name may be `Class:prefix`, for keys that stand inside another."""
    by_name, rows = {kind.__name__: kind for kind in sections()}, []
    for name, _, prefix in (one.partition(":") for one in names):
        fields = by_name[name].model_fields
        rows += [[f"`{prefix}{key}`", default_of(fields[key]), text] for key, text in KEYS[name].items()]
    return table(["Key", "Default", "Meaning"], rows)


def all_metrics():
    found = GENERAL_METRICS | ProfiledJob.metric_definitions | gap.DEFINITIONS
    for pattern in built_in_patterns():
        found |= pattern.metric_definitions
    return {name: metric for name, metric in found.items() if not name.endswith(ANY_METRIC)}


def metrics_like(forms):
    """`forms` are names with wildcards, apart by spaces."""
    return {name: one for name, one in all_metrics().items() if any(fnmatchcase(name, form) for form in forms.split())}


def unit_of(metric):
    """With its source, unless it is measured."""
    unit = UNITS.get(metric.unit, metric.unit)
    return unit if metric.source == "measured" else f"{unit} ({metric.source})"


def metrics_table(names):
    rows = []
    for forms, text in (pair for name in names for pair in METRICS[name].items()):
        alike = defaultdict(list)
        for name, metric in metrics_like(forms).items():
            alike[unit_of(metric)].append(f"`{name}`")
        rows += [[", ".join(listed), unit, text] for unit, listed in alike.items()]
    return table(["Metric", "Unit", "Meaning"], rows)


def findings_table(names):
    meanings = {name: text for group in names for name, text in FINDINGS[group].items()}
    if unknown := meanings.keys() - all_findings():
        raise LookupError(f"findings.yaml describes findings that the source lacks: {', '.join(sorted(unknown))}")
    return table(["Finding", "What it means, and what to do"], [[f"`{name}`", text] for name, text in meanings.items()])


def summary_table(names):
    kinds = [getattr(summary, name, None) or getattr(parts, name) for name in names]
    fields = [
        pair for kind in kinds for pair in own_fields(kind).items() if pair[0] != "kind" or kind is summary.Summary
    ]
    return table(["Key", "Meaning"], [[f"`{key}`", " ".join(field.description.split())] for key, field in fields])


def columns_table(names):
    (name,) = names
    rows = [[f"`{column}`", kind, COLUMNS[name][column]] for column, kind in tables.COLUMNS[name].items()]
    return table(["Column", "Type", "Meaning"], rows)


def with_current_tables(page):
    makers = {
        "keys": keys_table,
        "metrics": metrics_table,
        "findings": findings_table,
        "summary": summary_table,
        "columns": columns_table,
    }
    return MARKED.sub(lambda found: f"{found[1]}\n{makers[found[2]](found[3].split())}\n{found[4]}", page)


if __name__ == "__main__":
    for path in ROOT.glob("docs/**/*.md"):
        path.write_text(with_current_tables(path.read_text()))
