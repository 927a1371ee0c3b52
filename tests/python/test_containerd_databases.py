"""The rewriting of containerd's databases, on files that these tests make. Real ones are in `images::same_files`."""

import contextlib
import io
import random
import tempfile
import unittest
from pathlib import Path

import bolt
import containerd_databases
from bolt import Bucket

PAGE_SIZE = 4096


def bucket(**items):
    return Bucket(0, {key.encode(): item for key, item in items.items()})


def random_bucket(dice, depth):
    items = {}
    for _ in range(dice.choice([0, 1, 2, 5, 300 if depth == 0 else 12])):
        key = dice.randbytes(dice.choice([1, 8, 70, 3000]))
        is_bucket = depth < 2 and dice.random() < 0.2
        items[key] = random_bucket(dice, depth + 1) if is_bucket else dice.randbytes(dice.choice([0, 15, 900, 9000]))
    return Bucket(dice.randrange(2**64), items)


def metadata(second=1, version=b"\x06", time_version=1):
    time = containerd_databases.GO_TIME.pack(time_version, second, 5, -1)
    image = bucket(createdat=time, updatedat=time, labels=bucket(createdat=b"a user's label"))
    namespace = bucket(images=bucket(pause=image), leases=bucket(mine=bucket(createdat=b"kept")))
    return bolt.write(bucket(v1=bucket(version=version, default=namespace)), PAGE_SIZE)


def rewritten(data, name="meta.db"):
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()) as said:
        path = Path(folder, name)
        path.write_bytes(data)
        containerd_databases.rewrite(str(path), 1_700_000_000)
        return path.read_bytes(), said.getvalue()


class Format(unittest.TestCase):
    def test_what_is_written_is_read_back_and_its_order_leaves_no_trace(self):
        for seed in range(40):
            root, size = random_bucket(random.Random(seed), 0), PAGE_SIZE << seed % 2 * 4
            data = bolt.write(root, size)
            self.assertTrue(bolt.read(data) == (root, size), seed)
            self.assertTrue(bolt.write(Bucket(root.sequence, dict(reversed(root.items.items()))), size) == data, seed)

    def test_a_damaged_file_is_read_or_refused_and_never_crashes(self):
        sound, refused = metadata(), 0
        for seed in range(1000):
            dice, data = random.Random(seed), bytearray(sound)
            data[dice.randrange(len(data) // PAGE_SIZE) * PAGE_SIZE + dice.randrange(80)] ^= 1 << dice.randrange(8)
            try:
                bolt.read(bytes(data))
            except bolt.Unknown:
                refused += 1
        self.assertGreater(refused, 300)


class Databases(unittest.TestCase):
    def test_only_the_times_of_known_records_change(self):
        for version in (b"\x06", b"\x08"):
            data, said = rewritten(metadata(1, version))
            self.assertEqual((data, said), (rewritten(metadata(2, version))[0], ""))
            self.assertEqual(rewritten(data)[0], data)
            self.assertIn(b"createdata user's label", data)
            self.assertIn(b"createdatkept", data)

    def test_what_is_not_known_is_left_alone_with_a_warning(self):
        sound = metadata()
        for name, data, why in [
            ("meta.db", metadata(version=b"\x0a"), "its schema"),
            ("meta.db", bolt.write(bucket(v2=bucket()), PAGE_SIZE), "its schema"),
            ("metadata.db", bolt.write(bucket(v1=bucket(mounts=bucket())), PAGE_SIZE), "its schema"),
            ("meta.db", metadata(time_version=3), "is not a time"),
            ("meta.db", sound[:20] + b"\x03" + sound[21:], "not in version 2"),
            ("meta.db", sound[:64] + b"\x07" + sound[65:], "checksum"),
            ("meta.db", sound[:-1], "cut short"),
            ("meta.db", b"", "cut short"),
        ]:
            after, said = rewritten(data, name)
            self.assertEqual(after, data)
            self.assertRegex(said, f"^vhd-warning .*{why}")
