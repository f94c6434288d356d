"""warp's flags, by what iobench does with each, and their values as warp reads them."""

import re
from decimal import Decimal

from iobench.base.redact import redact
from iobench.base.section import nearest
from iobench.base.urls import expand_variables
from iobench.config.recipes.recipe import Option, names_in

# Where warp's YAML has another name than its command line.
_YAML_NAMES = {
    "sse-c-encrypt": "encrypt",
    "analyze.verbose": "analyze.v",
    "obj.part-size": "part.size",
    "analyze.skip-duration": "analyze.skip",
    "server-profile": "serverprof",
    "bench-data": "benchdata",
    "autoterm.enabled": "autoterm",
    "obj.versions": "versions",
    "obj.rand-size": "obj.randsize",
    "no-prefix": "noprefix",
    "no-clear": "noclear",
    **{f"distribution.{name}": f"{name}-distrib" for name in ("get", "stat", "put", "delete")},
}
TRANSLATED = names_in(
    """benchmark objects obj.size obj.randsize duration concurrent get-distrib stat-distrib put-distrib
    delete-distrib range range-size part.size disable-multipart rps-limit analyze.skip warp-client"""
)
PLACES = names_in(
    """host bucket prefix region access-key secret-key session-token tls ktls insecure lookup signature
    resolve-host host-select sts-endpoint sts-web-token sts-web-token-file influxdb serve"""
)
IGNORED = names_in(
    """api quiet q no-color json debug stdout full web benchdata serverprof syncstart stress noclear keep-data
    noprefix list-flat autoterm autoterm.dur autoterm.pct sndbuf rcvbuf disable-sha256-payload pprofdir cpu mem
    block mutex threads trace"""
)
# They change the load, unless they have this value.
HARMLESS_VALUES = {
    **dict.fromkeys(
        names_in("""list-existing md5 encrypt sse-s3-encrypt http2 disable-http-keepalive post checksum rdma"""),
        "false",
    ),
    "versions": "1",
    "storage-class": "standard",
    "obj.generator": "random",
}
# On a command line, these take no value from the next word.
SWITCHES = names_in(
    """obj.randsize range disable-multipart tls ktls insecure resolve-host quiet q no-color json debug stdout full
    web stress noclear keep-data noprefix list-flat autoterm disable-sha256-payload list-existing md5 encrypt
    sse-s3-encrypt http2 disable-http-keepalive post analyze.v cpu mem block mutex threads trace"""
)
_KNOWN = TRANSLATED | PLACES | IGNORED | HARMLESS_VALUES.keys()
# Stands for a template's variable that was given no value.
UNSET = "unset-variable-"
_NUMBER = r"([0-9]{1,18}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})"
_SIZE = re.compile(rf"{_NUMBER}\s*(?:([kmgtp])(i?))?b?")
_SECONDS = {"ns": "1e-9", "us": "1e-6", "µs": "1e-6", "ms": "1e-3", "s": "1", "m": "60", "h": "3600"}
_TIME = re.compile(rf"{_NUMBER}({'|'.join(_SECONDS)})")
_ELLIPSIS = re.compile(r"\{([0-9]{1,6})\.\.\.([0-9]{1,6})\}")


def known(option: Option) -> Option:
    """Under the name of its flag."""
    name = option.name.strip().lower().replace("_", "-")
    name = _YAML_NAMES.get(name, name)
    if name in _KNOWN or name.startswith("analyze."):
        return option._replace(name=name)
    advice = nearest(name, _KNOWN | _YAML_NAMES.keys())
    raise option.error(f"iobench knows no such option of warp. {advice if advice.endswith('?') else 'Remove it'}")


def text_of(option: Option) -> str:
    text = "true" if option.value is None else option.value
    if unset := re.search(rf"{UNSET}(\w+)", text):
        raise option.error(f"the variable {unset[1]} has no value. Give it one with --set warp.var.{unset[1]}=VALUE")
    try:
        return expand_variables(text).strip().lower()
    except ValueError as error:
        raise option.error(str(error)) from None


def _unreadable(option: Option, example: str) -> Exception:
    return option.error(f"cannot read '{redact(text_of(option))[:40]}'. Write a value such as {example}")


def is_on(option: Option) -> bool:
    if (text := text_of(option)) not in ("true", "false", "1", "0"):
        raise option.error("write true or false")
    return text in ("true", "1")


def number_in(option: Option) -> float:
    if not re.fullmatch(_NUMBER, text_of(option)):
        raise _unreadable(option, "20")
    return float(text_of(option))


def count_in(option: Option) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,17}", text_of(option)):
        raise _unreadable(option, "20")
    return int(text_of(option))


def sizes_in(option: Option) -> list[int]:
    """Whatever warp's help says, `10MB` and `10M` are 10,000,000 bytes to it."""
    sizes = []
    for text in text_of(option).split(",", 1):
        if not (found := _SIZE.fullmatch(text.strip())):
            raise _unreadable(option, "10MiB")
        power = "kmgtp".index(found[2]) + 1 if found[2] else 0
        sizes.append(int(Decimal(found[1]) * (1024 if found[3] else 1000) ** power))
    return sizes


def seconds_in(option: Option) -> float:
    text = text_of(option)
    if text != "0" and (not text or _TIME.sub("", text)):
        raise _unreadable(option, "30s or 5m0s")
    return float(sum(Decimal(number) * Decimal(_SECONDS[unit]) for number, unit in _TIME.findall(text)))


def hosts_in(option: Option) -> int:
    """How many there are in a list such as `a,client-{1...4}`."""
    total = 0
    for host in filter(None, map(str.strip, (option.value or "").split(","))):
        count = 1
        for first, last in _ELLIPSIS.findall(host):
            count *= abs(int(last) - int(first)) + 1
        total += count
    return total
