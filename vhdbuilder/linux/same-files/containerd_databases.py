"""Rewrites containerd's databases with one time, and with pages that their content alone decides. Build time only.

Usage: containerd_databases.py SECONDS_SINCE_1970 DATABASE...
A database that is in use, or that is not as expected, stays as it is.
"""

from __future__ import annotations

import fcntl
import os
import shutil
import struct
import sys
from collections.abc import Iterator

import bolt
from bolt import Bucket, Unknown, require

ANY = None
# The buckets with times, by the name of the file. Leases and containers belong to one machine, and keep theirs.
DATED: dict[str, list[tuple[bytes | None, ...]]] = {
    "meta.db": [
        (b"v1", ANY, b"images", ANY),
        (b"v1", ANY, b"snapshots", ANY, ANY),
        (b"v1", ANY, b"content", b"blob", ANY),
    ],
    "metadata.db": [(b"v1", b"snapshots", ANY)],
}
TIMES = (b"createdat", b"updatedat")
# As signed varints: 3 for containerd 1.6 and 1.7, and 4 for containerd 2.
SCHEMA_VERSIONS = (b"\x06", b"\x08")

# Go's binary form of a time: its version, seconds since the year 1, nanoseconds, and the zone.
GO_TIME = struct.Struct(">Bqih")
GO_TIME_VERSION, SECONDS_UNTIL_1970, UTC = 1, 62_135_596_800, -1


def buckets(bucket: Bucket, path: tuple[bytes | None, ...]) -> Iterator[Bucket]:
    if not path:
        yield bucket
        return
    for key, item in bucket.items.items():
        if isinstance(item, Bucket) and path[0] in (ANY, key):
            yield from buckets(item, path[1:])


def require_known_schema(root: Bucket, name: str) -> None:
    is_known = set(root.items) <= {b"v1"}
    if name == "meta.db":
        is_known &= all(top.items.get(b"version") in SCHEMA_VERSIONS for top in buckets(root, (b"v1",)))
    else:
        is_known &= all(set(top.items) <= {b"snapshots", b"parents"} for top in buckets(root, (b"v1",)))
    require(is_known, "its schema is not that of containerd 1.6 to 2.3")


def set_times(bucket: Bucket, epoch: int) -> None:
    for key in TIMES:
        old = bucket.items.get(key)
        is_time = isinstance(old, bytes) and len(old) == GO_TIME.size and old[0] == GO_TIME_VERSION
        require(is_time, f"a record's `{key.decode()}` is not a time")
        bucket.items[key] = GO_TIME.pack(GO_TIME_VERSION, SECONDS_UNTIL_1970 + epoch, 0, UTC)


def replace(path: str, root: Bucket, page_size: int) -> None:
    """Any failure here fails the build."""
    draft, old = f"{path}.new", os.stat(path)
    with open(draft, "wb") as file:
        file.write(bolt.write(root, page_size))
    with open(draft, "rb") as file:
        require(bolt.read(file.read()) == (root, page_size), f"{draft} does not hold what was written")
    os.chown(draft, old.st_uid, old.st_gid)
    # With the mode comes SELinux's label.
    shutil.copystat(path, draft)
    os.replace(draft, path)


def rewrite(path: str, epoch: int) -> None:
    name = os.path.basename(path)
    with open(path, "rb") as file:
        try:
            # bbolt holds this lock for as long as it has the file open.
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            root, page_size = bolt.read(file.read())
            require_known_schema(root, name)
            for place in DATED[name]:
                for bucket in buckets(root, place):
                    set_times(bucket, epoch)
        except (BlockingIOError, Unknown) as error:
            why = error if isinstance(error, Unknown) else "containerd is running"
            print(f"vhd-warning {path} keeps the times of this build, since {why}")
        else:
            replace(path, root, page_size)


if __name__ == "__main__":
    for database in sys.argv[2:]:
        rewrite(database, int(sys.argv[1]))
