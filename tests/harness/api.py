"""A client of the Kubernetes API, for requests that are too many or too quick for kubectl."""

from __future__ import annotations

import json
import select
import ssl
from collections.abc import Iterator
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPResponse, HTTPSConnection
from pathlib import Path
from queue import Empty, SimpleQueue
from urllib.parse import urlencode, urlsplit

from .objects import Object
from .waiting import Refused, wait_for

TIMEOUT_SECONDS = 120


class Conflict(Refused):
    """The object has changed since it was read, or exists already."""


class Api:
    """It takes a kubeconfig in JSON with a client certificate. Threads may share it."""

    def __init__(self, kubeconfig: Path):
        config = json.loads(kubeconfig.read_text())
        server, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self.authority = Path(server["certificate-authority"])
        self._address: str = urlsplit(server["server"]).netloc
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.load_verify_locations(self.authority)
        self._tls.load_cert_chain(user["client-certificate"], user["client-key"])
        self._idle: SimpleQueue[HTTPSConnection] = SimpleQueue()
        self._resources: dict[tuple[str, str], str] = {}

    def create(self, new: Object, **query: str) -> Object:
        path = self.path(new["apiVersion"], new["kind"], new["metadata"].get("namespace"))
        return self._call("POST", path, query, new)

    def get(self, named: Object) -> Object:
        return self._call("GET", self._path_of(named), {})

    def patch(self, named: Object, merge_patch: Object, subresource: str = "") -> Object:
        path = f"{self._path_of(named)}/{subresource}".removesuffix("/")
        return self._call("PATCH", path, {}, merge_patch)

    def replace_status(self, changed: Object) -> Object:
        return self._call("PUT", f"{self._path_of(changed)}/status", {}, changed)

    def delete(self, named: Object, **query: str) -> None:
        self._call("DELETE", self._path_of(named), query)

    def items(self, api_version: str, kind: str, namespace: str | None = None) -> list[Object]:
        items: list[Object] = self.listing(api_version, kind, namespace)["items"]
        return items

    def listing(
        self, api_version: str, kind: str, namespace: str | None = None, **query: str
    ) -> Object:
        """The items with the list's own metadata."""
        listing = self._call("GET", self.path(api_version, kind, namespace), query)
        # The server leaves these two fields out of the items of a built-in kind.
        for item in listing["items"]:
            item.update(apiVersion=api_version, kind=kind)
        return listing

    def changes_since(self, listing: Object) -> Iterator[tuple[str, Object]]:
        """The watch events after a listing of all namespaces, until the server ends the watch."""
        path = self.path(listing["apiVersion"], listing["kind"].removesuffix("List"))
        query = {"watch": "true", "resourceVersion": listing["metadata"]["resourceVersion"]}
        connection = HTTPSConnection(self._address, context=self._tls)
        connection.request("GET", f"{path}?{urlencode(query)}")
        response = _checked(connection, f"watch {path}")

        # The watch is open before the first event is asked for, so it adds nothing to a timing.
        def events() -> Iterator[tuple[str, Object]]:
            with closing(connection):
                for event in map(json.loads, response):
                    if event["type"] == "ERROR":
                        raise Refused(f"watch {path}: {event['object']['message']}")
                    yield event["type"], event["object"]

        return events()

    def path(self, api_version: str, kind: str, namespace: str | None = None) -> str:
        """The path of a kind's collection. It waits for discovery, which lags behind a new CRD."""
        group = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"

        def discover() -> str | None:
            resources = self._call("GET", group, {})["resources"]
            names = (it["name"] for it in resources if it["kind"] == kind)
            return next((name for name in names if "/" not in name), None)

        if (group, kind) not in self._resources:
            self._resources[group, kind] = wait_for(f"{kind} in {api_version}", discover)
        parts = [group, "namespaces", namespace] if namespace else [group]
        return "/".join([*parts, self._resources[group, kind]])

    def _path_of(self, named: Object) -> str:
        metadata = named["metadata"]
        collection = self.path(named["apiVersion"], named["kind"], metadata.get("namespace"))
        return f"{collection}/{metadata['name']}"

    def _call(
        self, method: str, path: str, query: dict[str, str], body: Object | None = None
    ) -> Object:
        encoding = "merge-patch+json" if method == "PATCH" else "json"
        connection = self._idle_connection()
        connection.request(
            method,
            f"{path}?{urlencode(query)}",
            None if body is None else json.dumps(body),
            {"Content-Type": f"application/{encoding}"},
        )
        answer: Object = json.load(_checked(connection, f"{method} {path}"))
        self._idle.put(connection)
        return answer

    def _idle_connection(self) -> HTTPSConnection:
        """A connection is reused, since a handshake takes longer than most requests."""
        while True:
            try:
                connection = self._idle.get_nowait()
            except Empty:
                return HTTPSConnection(self._address, context=self._tls, timeout=TIMEOUT_SECONDS)
            # An idle socket becomes readable only when the server closes it.
            if connection.sock and not select.select([connection.sock], [], [], 0)[0]:
                return connection
            connection.close()


def _checked(connection: HTTPSConnection, request: str) -> HTTPResponse:
    response = connection.getresponse()
    if response.status not in range(200, 300):
        error = Conflict if response.status == HTTPStatus.CONFLICT else Refused
        with closing(connection):
            raise error(f"{request}: {response.status} {response.read(1000)!r}")
    return response
