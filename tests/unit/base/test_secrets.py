"""Secrets reach no message or plan, and harmless text is left as it is."""

import pytest

from iobench import plan
from iobench.base import redact as redaction
from iobench.base.errors import InputError
from iobench.base.redact import redact, redact_command, redact_echo, remember_secret
from iobench.engine.io.target_registry import target_at
from tests.support.files import call, in_empty_folder, planned, refused, sets, write  # noqa: F401

# Nothing remembers it, so each place must hide it by its position alone.
SECRET = "hunter2"
JOB = "pattern: checkpoint\nsize_per_gpu: 64KiB\ncount: 1\ninterval: 0\nprocesses: 1\n"
S3 = "target:\n  url: s3://bucket/a\n"


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr(redaction, "_known", set())


@pytest.mark.parametrize(
    "text",
    [
        "target: s3://id:SECRET@bucket/a",
        "target: s3://id:a/SECRET@bucket/a",
        "target: s3:id:SECRET@bucket",
        "target: s3://bucket/a?X-Amz-Signature=SECRET",
        "target: https://id:SECRET@127.0.0.1/a",
        "target: nowhere://id:SECRET@host/a",
        "target: 'ftp://id:my SECRET@127.0.0.1/a'",
        "target: {url: 'ftp://id:SECRET@127.0.0.1/a', region: x}",
        "target: {url: /mnt/a, password:SECRET}",
        S3 + "  endpoint: http://id:SECRET@127.0.0.1",
        S3 + "  endpoint: http://id:SECRET/x@127.0.0.1",
        S3 + "  endpoint: http://127.0.0.1:SECRET",
        S3 + "  secret_access_key: SECRET",
        S3 + "  headers: {Authorization: Bearer SECRET}",
        S3 + "  headers: {X-Token SECRET}",
        S3 + "  headers: {X-Token: SECRETé}",
        S3 + "  headers: {X-Token: *SECRET}",
        S3 + "  headers: {X-Token: !SECRET }",
        S3 + "  headers: 'X-Token: SECRET'",
        S3 + "  headers: ['X-Token: SECRET']",
        S3 + "  options: {key: SECRET}",
        "gpus: https://a-long-user-name:SECRET-and-a-good-deal-more@host",
        "gpus: https://user:SECRET1,2@host",
        "layout: https://user:SECRET@host",
        "model: https://user:SECRET@host",
    ],
)
def test_a_bad_file_is_refused_without_its_secret(text):
    assert SECRET not in refused("plan", write(JOB + text.replace("SECRET", SECRET)))


@pytest.mark.parametrize(
    "flags",
    [
        ["--target", "s3://id:SECRET@bucket"],
        ["--gpus", "s3://id:SECRET@bucket"],
        ["s3://id:SECRET@bucket"],
        sets("target.headers.X-Token: SECRET"),
        sets("target.headers.X-Token:SECRET=="),
        sets("target.headers={X-Token: *SECRET}"),
        sets("target.secret_key=SECRET"),
        sets("s3://id:SECRET@bucket"),
    ],
)
def test_a_bad_flag_is_refused_without_its_secret(flags):
    assert SECRET not in refused("plan", write(JOB), *(flag.replace("SECRET", SECRET) for flag in flags))


@pytest.mark.parametrize("key", ["AKIA4EXAMPLE7KEYID22", "9fK2mQ7x/Lp4Zr8Tw1/c3VwZXItc2/VjcmV0a2V5"])
def test_a_key_pasted_into_the_wrong_place_is_not_echoed(key):
    for name in ("gpus", "layout", "model", "target.timeout"):
        assert key[4:14].lower() not in refused("plan", write(JOB), *sets(f"{name}={key}")).lower()


def test_a_script_gets_the_same_care():
    with pytest.raises(InputError) as raised:
        plan("quickstart", {"order": f"ftp://id:{SECRET}@host"})
    assert SECRET not in str(raised.value)


@pytest.mark.parametrize(
    "text",
    [
        S3 + "  headers: {X-Anything: SECRET}",
        "target: ftp://id:SECRET@127.0.0.1:9/a",
        "target: ftp://id:a@b/SECRET@127.0.0.1:9/a",
        "target: ftp://SECRET@127.0.0.1:9/a",
        "target: memory://a?sv=1&sig=SECRET",
        "target: {url: 'memory://a', options: {client: {anything: SECRET}}}",
    ],
)
def test_a_plan_hides_secrets(text):
    for flags in ([], ["--json"]):
        outcome = call("plan", write(JOB + text.replace("SECRET", SECRET)), *flags)
        assert outcome.code == 0, outcome.err
        assert SECRET not in outcome.out + outcome.err


def test_what_a_server_echoes_is_hidden_but_everyday_words_are_not(monkeypatch):
    monkeypatch.setenv("MY_PASSWORD", "correct-horse-battery")
    headers = {"X-Auth": "Bearer plain-words-only", "X-Id": "9fK2mQ7xLp4Zr8Tw1", "X-Job": "training-read"}
    target_at("s3://bucket", headers=headers)
    options = {"host": "storage.example.com", "login": {"password": "${MY_PASSWORD}"}}
    assert target_at("memory://a", options=options).options["login"] == {"password": "correct-horse-battery"}
    assert (
        redact("plain-words-only 9fK2mQ7xLp4Zr8Tw1 correct-horse-battery dummy-secret-access-key") == "*** *** *** ***"
    )
    assert redact("training-read at storage.example.com") == "training-read at storage.example.com"


@pytest.mark.parametrize(
    "text",
    [
        "http://127.0.0.1:9000/bucket/me@example.com/a",
        "http://[::1]:9000/bucket/a@2",
        "s3://bucket/users/me@example.com/part-?.parquet",
        "s3://bucket/day-?/hour=1/a.tar",
        "abfs://container@account.dfs.core.windows.net/a",
        "is s3://bucket there? try retries=9, or mail me@example.com",
        "/mnt/secret-project/tokens/key=1",
    ],
)
def test_harmless_text_stays(text):
    assert redact(text) == text


@pytest.mark.parametrize("secret", ["1", "test", "minio", "minioadmin", "a b"])
def test_a_secret_that_is_a_plain_word_is_hidden_only_in_what_a_server_says(secret):
    remember_secret(secret)
    own = "test 1 of 1,024 on minio took 1.1 s, as minioadmin at http://127.0.0.1:9000/test/1"
    assert redact(own) == own
    assert redact_echo(f"Credential={secret}/2026, key '{secret}'.") == "Credential=***/2026, key '***'."
    unrelated = "the latest test-data of 10 parts at 127.0.0.1 and minio.example.com"
    assert redact_echo(unrelated) == unrelated


def test_a_short_secret_that_is_no_word_is_hidden_in_any_text_but_a_path():
    remember_secret("p@ss/1")
    remember_secret("user42")
    assert redact("p@ss/1, p%40ss%2F1 or user42 at s3://user42/a") == "***, *** or *** at s3://user42/a"
    assert redact_echo("AWS4p@ss/1") == "AWS4***"


def test_a_command_line_loses_only_its_secrets():
    harmless = ["train.py", "--tokenizer", "bpe", "--max-tokens=5", "--author", "me", "--set", "job.tokens_per_step=4"]
    harmless += ["--set", "target.headers.Cache-Control=no-store", "--set", "target.instance_credentials=true"]
    harmless += [
        "python",
        "-u",
        "train.py",
        "--passes",
        "2",
        "--target",
        "s3://bucket0123456789abcdef/a",
        "run-2026-12-25-long-name",
    ]
    assert redact_command(harmless) == harmless
    for words in (
        ["--password", SECRET],
        [f"--api-key={SECRET}"],
        [f"HF_TOKEN={SECRET}"],
        ["-H", f"Authorization: Bearer {SECRET}"],
        ["-H", f"X-Api-Key:{SECRET}"],
        ["--set", f"target.headers.X-Id={SECRET}"],
        ["--set", f"target.headers.X-Id = {SECRET}"],
        ["--set", f"Target.Headers.X-Id={SECRET}"],
        [f"--set=target.options.cache_pass={SECRET}"],
        ["--set", f"target.headers={{X-Id: {SECRET}}}"],
        ["--set", f'target={{"url": "s3://a", "headers": {{"X-Id": "{SECRET}"}}}}'],
        ["--vary", f"target=ftp://id:{SECRET}@host,/mnt"],
        ["sh", "-c", f"train --token {SECRET} --epochs 2"],
        *([flag, SECRET] for flag in ("--pass", "--passphrase", "--credentials", "--github-pat")),
        *([f"{name}={SECRET}"] for name in ("DB_PASS", "PGPASS", "--dbPass", "--wandbKey", "--passcode")),
        *(["curl", *user.split()] for user in (f"-u me:{SECRET}", f"-ume:{SECRET}", f"--user=me:{SECRET}")),
        ["sh", "-c", f"curl -u 'me:{SECRET}' host"],
        ["aws", "configure", "set", "aws_secret_access_key", SECRET],
        ["sh", "-c", f"aws configure set aws_secret_access_key {SECRET}; train"],
        [
            "mc",
            "alias",
            "set",
            "x",
            "http://127.0.0.1",
            f"AKIA{SECRET}EXAMPLE22",
            f"9fK2mQ7x/{SECRET}1/c3VwZXItc2/VjcmV0a2V5a",
        ],
        ["sh", "-c", f"wandb login {SECRET}{'0a' * 16}f; train"],
    ):
        assert SECRET not in " ".join(redact_command(words)), words
