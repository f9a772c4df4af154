"""Kubernetes objects as plain JSON values."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml

Object = dict[str, Any]

KUEUE = "kueue.x-k8s.io/v1beta2"
GPU = "nvidia.com/gpu"


def manifest(
    api_version: str, kind: str, name: str, namespace: str | None = None, **fields: Any
) -> Object:
    """An object with these top-level fields. With no fields, it serves to name a stored object."""
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    metadata |= fields.pop("metadata", {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def as_list(objects: list[Object]) -> Object:
    return {"apiVersion": "v1", "kind": "List", "items": objects}


def load_objects(*files: Path) -> list[Object]:
    """The documents of these YAML files, without the empty ones."""
    streams = (yaml.load_all(file.read_bytes(), yaml.CSafeLoader) for file in files)
    return [document for stream in streams for document in stream if document is not None]
