"""The command of a profiled job, as a result may show it. A word is hidden unless it is known to be harmless."""

import os
import re
import shutil

from iobench.base.redact import HIDDEN, looks_like_key, redact_command

# After one dash, more letters may be a value, as in mysql's -pPASSWORD.
_OPTION = re.compile(r"--|--[A-Za-z][\w.-]*|-[A-Za-z]|-(np|lc|ec|lr)")
_ASSIGNMENT = re.compile(r"((?:--|\+{0,2})[A-Za-z_][\w.-]*=)([^=].*)", re.DOTALL)
# Ten digits in a row are no count or size that a person types.
_NUMBER = r"[-+]?(\d{1,9}(\.\d{0,9})?|\.\d{1,9})(e[-+]?\d{1,2})?([kmgt]i?b?|b|ms|s|min|h|%)?"
_NUMBERS = re.compile(f"{_NUMBER}([,:x]{_NUMBER})*", re.IGNORECASE)
_MODULE = re.compile(r"[A-Za-z_]\w*(\.\w+)*")
_URL = re.compile(r"([A-Za-z][\w+.-]*://[^\s?#]*)([?#]\S*)?")
# Launchers' subcommands, usual values of options, and the shell's signs.
_PLAIN_WORDS = {
    *("run", "launch", "exec", "train", "fit", "serve", "cd", "export", "source"),
    *("true", "false", "none", "null", "auto", "cpu", "cuda", "gpu", "nccl", "gloo", "c10d", "localhost"),
    *("bf16", "fp16", "fp32", "fp8", "&&", "||", "|", "&", ";", ">", "<", "-", ""),
}
_SHELLS = ("sh", "bash", "dash", "zsh")


def shown_command(words: list[str]) -> list[str]:
    """Even a harmless word stays hidden after a name that suggests a secret."""
    program, *rest = words = redact_command(words)
    shown = [program]
    for at, word in enumerate(rest):
        is_script = word != HIDDEN and words[at] in ("-c", "-lc", "-ec") and _has_a_shell(words[:at])
        shown.append(_shown_script(word) if is_script else _shown(words[at], word))
    return shown


def _has_a_shell(words: list[str]) -> bool:
    return any(os.path.basename(word) in _SHELLS for word in words)


def _shown_script(script: str) -> str:
    """A quoted text may have spaces, so all from the first quote on is hidden."""
    plain, *quoted = re.split(r"""['"\\]""", script, maxsplit=1)
    words = plain.replace(";", " ; ").split()
    shown = [_shown(before, word) for before, word in zip(["", *words], words, strict=False)]
    return " ".join([*shown, HIDDEN] if quoted else shown)


def _shown(before: str, word: str) -> str:
    if _OPTION.fullmatch(word) or (before == "-m" and _MODULE.fullmatch(word)) or shutil.which(word):
        return word
    if found := _ASSIGNMENT.fullmatch(word):
        return found[1] + _shown_value(found[2])
    return _shown_value(word)


def _shown_value(value: str) -> str:
    if value.lower() in _PLAIN_WORDS or _NUMBERS.fullmatch(value) or os.path.lexists(value):
        return value
    if url := _URL.fullmatch(value):
        # A webhook has its key in its path.
        scheme, _, host, *path = url[1].split("/")
        path = [HIDDEN if looks_like_key(part) else part for part in path]
        return "/".join([scheme, "", host, *path]) + (f"{url[2][0]}{HIDDEN}" if url[2] else "")
    return HIDDEN
