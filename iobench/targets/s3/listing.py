"""Reads a listing's objects in botocore's place. Parsing every date and tag takes it longer than the store."""

from typing import Any
from xml.etree import ElementTree


def take_objects(response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any) -> None:
    """For botocore's `before-parse`. The rest of the answer stays for botocore, and so does all of an odd one."""
    if response_dict["status_code"] != 200:
        return
    try:
        root = ElementTree.fromstring(response_dict["body"])
        space = root.tag[: root.tag.find("}") + 1]
        contents, key, size = (space + name for name in ("Contents", "Key", "Size"))
        found = [(one.findtext(key), int(one.findtext(size, ""))) for one in root.findall(contents)]
    except (ElementTree.ParseError, ValueError):
        return
    if found and all(name for name, _ in found):
        customized_response_dict["Contents"] = [{"Key": name, "Size": size} for name, size in found]
        root[:] = [child for child in root if child.tag != contents]
        response_dict["body"] = ElementTree.tostring(root)
