"""Runs gcp-storage-emulator on loopback, with the pages and versions that it lacks, as Google documents them."""

import logging
import re
import socketserver
import sys
import threading
from collections import defaultdict
from http import HTTPStatus
from http.server import ThreadingHTTPServer

from gcp_storage_emulator.handlers import objects
from gcp_storage_emulator.storage import Storage

# Google may give any number up to 1,000.
PAGE = 280
# By bucket, then by name and generation.
noncurrent = defaultdict(dict)
_list, _delete, _create = objects.ls, objects._delete, Storage.create_file


def _keep_old(storage, bucket, name):
    is_versioned = (storage.get_bucket(bucket) or {}).get("versioning", {}).get("enabled")
    if is_versioned and (live := storage.objects.get(bucket, {}).get(name)):
        noncurrent[bucket][name, live["generation"]] = live | {"timeDeleted": live["updated"]}


def create_file(storage, bucket, name, *rest):
    _keep_old(storage, bucket, name)
    _create(storage, bucket, name, *rest)


def remove(storage, bucket, name, generation):
    if generation is None:
        _keep_old(storage, bucket, name)
    elif storage.objects.get(bucket, {}).get(name, {}).get("generation") != generation:
        return noncurrent[bucket].pop((name, generation), None) is not None
    return _delete(storage, bucket, name)


def delete(request, response, storage):
    generation = request.query.get("generation", [None])[0]
    found = remove(storage, request.params["bucket_name"], request.params["object_id"], generation)
    response.status = HTTPStatus.NO_CONTENT if found else HTTPStatus.NOT_FOUND


def delete_in_batch(request, item, storage, bucket, name, meta, response):
    if found := remove(storage, bucket, name, item["generation"]):
        response.write("\r\nHTTP/1.1 204 No Content\r\n\r\n")
    return found


def list_page(request, response, storage):
    bucket, query = request.params["bucket_name"], {name: value[0] for name, value in request.query.items()}
    if bucket not in storage.buckets or "softDeleted" in query:
        return _list(request, response, storage)
    prefix, delimiter = query.get("prefix", ""), query.get("delimiter")
    found = storage.get_file_list(bucket, prefix)[0]
    if query.get("versions") == "true":
        found += [item for (name, _), item in noncurrent[bucket].items() if name.startswith(prefix)]
    entries = {}
    for item in found:
        inner, is_deeper, _ = item["name"][len(prefix) :].partition(delimiter or "\0")
        entries |= {f"{prefix}{inner}/": None} if is_deeper else {f"{item['name']}\t{item['generation']}": item}
    rest = sorted(name for name in entries if name > query.get("pageToken", ""))
    page = {
        "items": [entries[name] for name in rest[:PAGE] if entries[name]],
        "prefixes": [name for name in rest[:PAGE] if not entries[name]],
        "nextPageToken": rest[PAGE - 1] if len(rest) > PAGE else None,
    }
    return response.json({"kind": "storage#objects"} | {name: value for name, value in page.items() if value})


def main(port):
    objects.ls, objects.delete, Storage.create_file = list_page, delete, create_file
    objects._BATCH_METHOD_HANDLERS["DELETE"] = delete_in_batch
    # It would write all its state anew at every change, and drop any sixth connection that waits.
    Storage._write_config_to_file = lambda storage: None
    socketserver.TCPServer.request_queue_size = 1024
    # Its routes take the handlers as it is imported.
    from gcp_storage_emulator import server

    parse = server._parse_batch_item

    def with_generation(item):
        generation = re.search(r"[?&]generation=(\d+)", item.get_payload())
        return parse(item) | {"generation": generation and generation[1]}

    server._parse_batch_item = with_generation
    # A connection on which nothing is sent yet would hold up all others.
    handle, turn = server.Router.handle, threading.Lock()

    def in_turn(router, method):
        with turn:
            handle(router, method)

    server.server.HTTPServer, server.Router.handle = ThreadingHTTPServer, in_turn
    logging.disable()
    server.create_server("127.0.0.1", port, in_memory=True).run()


if __name__ == "__main__":
    main(int(sys.argv[1]))
