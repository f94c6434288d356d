"""Reads the summary of a `consistency` run."""

PATTERN = {"pattern": "consistency", "rounds": 3}


def results(summary):
    """Each check's word in the table."""
    rows = summary["own_sections"][0]["blocks"][0]["rows"]
    return {row[0]: row[1] if isinstance(row[1], str) else row[1]["text"] for row in rows}


def wrong(summary):
    return [check for check, word in results(summary).items() if word == "wrong"]


def is_sound(summary, checks):
    metrics = summary["metrics"]
    found = [metrics[f"consistency.{name}"] for name in ("violations", "visibility_max", "checks")]
    return found == [0, 0, checks] and "inconsistent" not in [finding["id"] for finding in summary["findings"]]
