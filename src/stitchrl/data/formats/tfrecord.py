"""TFRecord files of `tf.Example`s, without TensorFlow."""

import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip

from ...errors import UserError, require

MAX_RECORD = 1 << 31  # Protocol buffers' own limit.
Example = dict[str, Any]  # Each feature as an array of numbers, or a list of bytes.


def is_one(path: Path) -> bool:
    return ".tfrecord" in path.name.lower() or (path.name[-9:-5] == "-of-" and path.name[-5:].isdigit())


@cache
def _example_class() -> Any:
    descriptors, pools, factory = (
        require(f"google.protobuf.{name}", "rlds", "A TFRecord")
        for name in ("descriptor_pb2", "descriptor_pool", "message_factory")
    )
    kinds = descriptors.FieldDescriptorProto
    file = descriptors.FileDescriptorProto(name="example.proto", syntax="proto3")
    layout: dict[str, list[tuple[str, Any, bool]]] = {
        "Bytes": [("value", kinds.TYPE_BYTES, True)],
        "Floats": [("value", kinds.TYPE_FLOAT, True)],
        "Integers": [("value", kinds.TYPE_INT64, True)],
        "Feature": [("bytes", "Bytes", False), ("floats", "Floats", False), ("integers", "Integers", False)],
        "Entry": [("key", kinds.TYPE_STRING, False), ("feature", "Feature", False)],
        "Features": [("entries", "Entry", True)],
        "Example": [("features", "Features", False)],
    }
    for name, fields in layout.items():
        message = file.message_type.add(name=name)
        for number, (field, kind, repeated) in enumerate(fields, 1):
            typed = {"type": kinds.TYPE_MESSAGE, "type_name": kind} if isinstance(kind, str) else {"type": kind}
            message.field.add(
                name=field, number=number, label=kinds.LABEL_REPEATED if repeated else kinds.LABEL_OPTIONAL, **typed
            )
    (pool := pools.DescriptorPool()).Add(file)
    return factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


def _is_intact(data: bytes, stored: bytes) -> bool:
    crc = require("google_crc32c", "rlds", "A TFRecord").value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF) == stored


def examples(path: Path) -> Iterator[Example]:
    """The file may be gzipped."""
    with path.open("rb") as stream:
        head = stream.read(12)
    zipped = head.startswith(b"\x1f\x8b") and not _is_intact(head[:8], head[8:])
    with igzip.open(path) if zipped else path.open("rb") as stream:
        number = 0
        while head := stream.read(12):
            where, number = f"{path}, record {number}", number + 1
            if not _is_intact(head[:8], head[8:]):
                raise UserError(
                    f"{where} is damaged or cut off, or this is no TFRecord file. Download or export it again."
                )
            if (size := struct.unpack("<Q", head[:8])[0]) >= MAX_RECORD:
                raise UserError(f"{where} claims {size:,} bytes, and the limit is 2 GB.")
            if not _is_intact(record := stream.read(size), stream.read(4)):
                raise UserError(f"{where} is damaged or cut off: it fails its checksum. Download or export it again.")
            yield _parsed(where, record)


def _parsed(where: str, record: bytes) -> Example:
    try:
        entries = _example_class().FromString(record).features.entries
    except require("google.protobuf.message", "rlds", "A TFRecord").DecodeError as error:
        raise UserError(f"{where} is not a tf.Example.") from error
    found: Example = {}
    for key, feature in ((entry.key, entry.feature) for entry in entries):
        if feature.HasField("bytes"):
            found[key] = list(feature.bytes.value)
        elif feature.HasField("floats"):
            found[key] = np.array(feature.floats.value, np.float32)
        else:
            found[key] = np.array(feature.integers.value, np.int64)
    return found
