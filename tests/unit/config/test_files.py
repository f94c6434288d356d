"""Files as people write them give the clean file's plan, or exit 2 with file, line and cause."""

import io
import json
import sys

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import iobench
from iobench.base.errors import InputError
from iobench.config.document import parse_document
from iobench.config.patterns import PatternSource
from iobench.config.writing import to_yaml
from tests.support.dlio import VOLUMES
from tests.support.files import call, in_empty_folder, planned, refused, sets, write  # noqa: F401

CLEAN = """\
pattern: training-read
name: job
gpus: 2
target: /mnt/données de test/run
dataset:
  shards: 1000
  samples_per_shard: 10
  sample_size: 1536KiB
order: random-samples
batch_size: 4
step_time: 250ms
probes: false
require:
  gpu.utilization: ">= 90%"
"""
DATA = yaml.safe_load(CLEAN)
DATASET = "dataset:\n  shards: 1000\n"


def changed(old, new):
    assert old in CLEAN
    return CLEAN.replace(old, new)


SAME = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "crlf": changed("\n", "\r\n"),
    "cr": changed("\n", "\r"),
    "blanks at the ends of lines": changed("\n", "  \n"),
    "anything in a comment": changed("gpus: 2", "# “two”\xa0\t```\ngpus: 2 #\xa0“GPUs”"),
    "document markers": f"%YAML 1.1\n---\n{CLEAN}...\n---\n",
    "json": json.dumps(DATA),
    "json with tabs and a schema": json.dumps({"$schema": "pattern.json"} | DATA, indent="\t"),
    "anchors and merge keys": changed(DATASET, "x-base: &base {shards: 1000, sample_size: 1}\ndataset:\n  <<: *base\n"),
    "exponent": changed("1000", "1e3"),
    "underscore": changed("1000", "1_000"),
    "leading zero": changed("shard: 10", "shard: 010"),
    "quoted number": changed("1000", "'1000'"),
    "lower-case unit": changed("1536KiB", "1.5 mib"),
    "seconds": changed("250ms", ".25"),
    "keys in any case": changed("batch_size", "Batch-Size").replace("pattern", "PATTERN").replace("dataset", "Dataset"),
    "choices in any case": changed("random-samples", "Random_Samples").replace("training-read", "TRAINING_READ"),
    "no for false": changed("false", "No"),
    "nested metric": changed("gpu.utilization", "GPU:\n    utilization"),
    "trailing slash": changed("/run", "/run/"),
    "home": changed("/mnt/données de test", "~"),
    "variable": changed("/mnt/données de test", "${HOME}"),
    "variable's default": changed("/run", "/${NEVER_SET:-run}"),
    "file URL": changed("/mnt/données de test", "file:///mnt/donn%C3%A9es%20de%20test"),
    "target as a mapping": changed("target: ", "target:\n  URL: "),
}


def test_the_clean_file():
    plan = planned(write(CLEAN))
    assert plan["metrics"]["dataset.bytes"] == 10_000 * 1536 * 1024
    assert plan["metrics"]["read.demand_per_gpu"] == 4 * 1536 * 1024 / 0.25
    assert plan["pattern"]["target"]["url"] == "/mnt/données de test/run"


@pytest.mark.parametrize("name", SAME)
def test_another_spelling_gives_the_same_plan(name, monkeypatch):
    monkeypatch.setenv("HOME", "/mnt/données de test")
    assert planned(write(SAME[name], "dossier été/my job.YML")) == planned(write(CLEAN))


@pytest.mark.parametrize("name", ["my\xa0job", "“job”"])
def test_straight_quotes_keep_a_value_as_it_is_and_a_written_file_has_them(name):
    assert planned(write(changed("name: job", f'name: "{name}"')))["pattern"]["name"] == name
    assert planned(write(to_yaml(DATA | {"name": name}, "")))["pattern"]["name"] == name
    assert planned(write(call("convert", VOLUMES, *sets(f"name={name}")).out))["pattern"]["name"] == name
    groups = call("convert", write("[global]\nsize=1m\n[a]\n[b]\nstonewall\n", f"{name}.fio")).out
    assert call("validate", write(groups), "--dry-run").code == 0


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode("utf-8-sig"))))
    assert planned("-") == planned(write(CLEAN))


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("probes: false", "gpus: 4", 12, "repeated (first on line 3)"),
        ("probes: false", "Batch-Size: 4", 12, "repeated (first on line 10)"),
        ("  shards", "\tshards", 6, "tab"),
        ("gpus: 2", "gpus: 2 \t", 3, "tab"),
        ("  ", "\xa0\xa0", 6, "no-break space"),
        (": ", ":\xa0", 1, "no-break space"),
        ("gpus: ", "gpus:\xa0", 3, "no-break space"),
        ("name: job", "name: my\xa0job", 2, "no-break space"),
        ('90%"', '90%"\xa0', 14, "no-break space"),
        ('">= 90%"', "“>= 90%”", 14, "curly quotes"),
        ("name: job", "name: ‘job’", 2, "curly quotes"),
        ("pattern:", "```yaml\npattern:", 1, "code fence"),
        ('90%"\n', '90%"\n```\n', 15, "code fence"),
        ('90%"\n', '90%"\n\x1a', 15, "control character"),
        ("batch_size", "batchsize", 10, "Did you mean 'batch_size'?"),
        ("sample_size", "sampel_size", 8, "Did you mean 'sample_size'?"),
        ("pattern:", "patern:", 1, "Did you mean 'pattern'?"),
        ("training-read", "", 1, "required. Choose from"),
        ("training-read", "training-reed", 1, "Did you mean 'training-read'?"),
        ("random-samples", "random-sample", 9, "Did you mean 'random-samples'?"),
        ("utilization", "utilisation", 14, "Did you mean 'gpu.utilization'?"),
        ("1536KiB", "250ms", 8, "is a time, but a size belongs here"),
        ("250ms", "4KiB", 11, "is a size, but a time belongs here"),
        ("gpus: 2", "gpus: -2", 3, "negative"),
        ("gpus: 2", "gpus: 0", 3, "more than zero"),
        ("gpus: 2", "gpus:", 3, "no value"),
        ("gpus: 2", "gpus: true", 3, "such as 8"),
        ("gpus: 2", "gpus:2", 3, "colons"),
        ("gpus: 2", "gpus: *many", 3, "undefined alias"),
        ("gpus: 2", "gpus: !!python/name:os.getpid ''", 3, "tag"),
        ("name: job", "name: 'job", 2, "quotes"),
        ("1000", "1,500", 6, "ambiguous"),
        ("1536KiB", "10 Gb", 8, "ambiguous"),
        ("250ms", "1:30", 11, "Write a time such as"),
        ("random-samples", '"random\\nsamples"', 9, "not a choice"),
        ('">= 90%"', ">= 90%", 14, "needs quotes"),
        ("/mnt", "${NEVER_SET}", 4, "NEVER_SET is not set"),
        ("/mnt", "$HOME", 4, "${HOME}"),
        ("/mnt", "~no-such-user", 4, "no user's home"),
        ("/mnt", "C:\\data", 4, "no folder on this host"),
        ("/mnt", "server:/export", 4, "no folder on this host"),
        ("/mnt", "s3:/bucket", 4, "://"),
        ("probes: false", "---\nprobes: false", 13, "second document"),
        ("probes: false", "probes: \x07", 12, "control character"),
        ("gpus: 2", "gpus: 262145", 3, "the limit is 262,144"),
        ("1000", "1e10", 6, "the limit is 1,000,000,000"),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_fault_gets_its_line_and_cause(old, new, line, cause, ending):
    message = refused("plan", write(changed(old, new).replace("\n", ending)))
    assert message.startswith(f"iobench: job.yaml:{line}: ")
    assert cause in message


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))
MERGES = "a0: &a0 {x: 1}\n" + "".join(f"a{n}: &a{n} {{<<: [{f'*a{n - 1}, ' * 9}]}}\n" for n in range(1, 12))
UNREADABLE = {
    "too large": (CLEAN + "#" * 2**20, "over 1 MiB"),
    "too deep": ("a: " + "[" * 100_000, "at most 20 deep"),
    "too many values": ("a: [" + "1," * 20_000 + "]", "at most 10,000 values"),
    "aliases": (LAUGHS, "aliases expand"),
    "merges": (MERGES, "aliases expand"),
    "an alias to itself": ("a: &a [*a]", "aliases expand"),
    "latin-1": (CLEAN.encode("latin-1"), "job.yaml:4: this is not UTF-8"),
    "latin-1 after a mark": (b"\xef\xbb\xbf\n\n\xe9", "job.yaml:3: this is not UTF-8"),
    "utf-32": (CLEAN.encode("utf-32"), "save the file as UTF-8"),
    "utf-16 without a mark": (changed("é", "e").encode("utf-16-be"), "save the file as UTF-8"),
    "empty": ("# nothing\n", "expected keys"),
    "a list": ("- a\n", "expected keys"),
    "an escape out of range": ('a: "\\Uffffffff"', "escape"),
    "a contract": ("tests: [{run: quickstart}]", "iobench validate"),
    "a long value": (changed("random-samples", "x" * 5000), "Choose from"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_files_that_are_no_pattern(name):
    content, cause = UNREADABLE[name]
    message = refused("plan", write(content))
    assert cause in message
    assert len(message) < 500


@pytest.mark.parametrize("name", ["absent.yaml", ".", "~no-such-user/a.yaml", "x" * 5000, "/dev/zero"], ids=len)
def test_paths_that_hold_no_pattern(name):
    assert "Check the path" in refused("plan", name)


def test_a_refused_run_writes_nothing(tmp_path):
    refused("run", write(changed("gpus: 2", "gpus: 0")), "--target", "data")
    assert [path.name for path in tmp_path.iterdir()] == ["job.yaml"]


def test_a_mapping_from_a_script_is_checked_like_a_file():
    assert iobench.plan(DATA) == planned(write(CLEAN))["metrics"]
    with pytest.raises(InputError, match="unknown key"):
        iobench.plan(DATA | {7: 1})


TEXT = st.text(st.characters(exclude_categories=["Cs"]))
KEYS = st.from_regex(r"[a-z][a-z_]{0,5}", fullmatch=True)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**18), 10**18) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(KEYS, VALUES, max_size=4), st.sampled_from([None, 2, "\t"]))
def test_any_json_reads_back_as_it_was(data, indent):
    assert parse_document("file", json.dumps(data, indent=indent)).data == data


SCRAPS = st.sampled_from(
    [*"\n\t:-[]{},&*!|>'\"#%?\\\0\x85\u2028", "<<: ", "&a ", "*a", "!!set ", "null", "1e999", "  "]
)
EDITS = st.lists(st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 8), SCRAPS | TEXT), min_size=1, max_size=3)


@given(st.lists(EDITS, min_size=3, max_size=3))
def test_a_damaged_file_gives_a_pattern_or_a_clean_error(trials):
    for edits in trials:
        text = CLEAN
        for at, cut, scrap in edits:
            text = text[:at] + scrap + text[at + cut :]
        try:
            document = parse_document("file", text)
            assert not isinstance(document.data, dict) or PatternSource(document).build().gpus >= 1
        except InputError as error:
            assert str(error).startswith("file")
            assert "\n" not in str(error)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_the_utf_16_of_powershell_gives_the_same_plan(encoding):
    as_saved = ("\ufeff" + CLEAN.replace("\n", "\r\n")).encode(encoding)
    assert planned(write(as_saved)) == planned(write(CLEAN))


def test_a_whole_path_keeps_its_no_break_space():
    pattern = planned(write("pattern: limits\ntarget: /data/my\xa0set\n"))["pattern"]
    assert pattern["target"]["url"] == "/data/my\xa0set"
