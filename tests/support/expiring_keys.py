"""A credential process whose keys soon expire, and a rule with which the proxy refuses them once they have."""

import re
import time

from tests.support.proxy import Fault

_SCRIPT = """#!/bin/sh
echo $PPID >> "{folder}/fetches"
{first}
ends=$(date +%s.%N -d "+{life} seconds")
printf '{{"Version": 1, "AccessKeyId": "%s", "SecretAccessKey": "%s", %s "Expiration": "%s"}}' \\
    {keys} "$(date -u +%FT%T.%6NZ -d "@$ends")"
"""
_NEW_KEYS = '''"until-$ends" "secret-$ends" "\\"SessionToken\\": \\"token-$ends\\","'''


def environment(folder, life, first=":", keys=None):
    """The variables for keys that live so many seconds. Each fetch runs the shell command `first`.

    With `keys`, an id and a secret, every fetch gives those. Otherwise each gives new ones.
    """
    script = folder / "keys.sh"
    given = f"{keys[0]} {keys[1]} ''" if keys else _NEW_KEYS
    script.write_text(_SCRIPT.format(folder=folder, first=first, life=life, keys=given))
    script.chmod(0o700)
    (folder / "config").write_text(f"[default]\ncredential_process = {script}\n")
    return {"AWS_CONFIG_FILE": str(folder / "config"), "AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}


def fetches(folder):
    """The id of the process that made each."""
    return (folder / "fetches").read_text().split()


def key_of(request):
    return re.search("Credential=([^/]*)", request.headers["authorization"])[1]


def refuse_expired(request):
    has_ended = float(key_of(request).removeprefix("until-")) < time.time()
    return Fault(status=400, code="ExpiredToken") if has_ended else None
