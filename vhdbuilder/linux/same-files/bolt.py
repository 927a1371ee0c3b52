"""Reads and writes version 2 of bbolt's file format, as little-endian machines have it. Build time only.

A file is a row of pages. The first two describe it, and the later of them names the root bucket. A bucket is a
B+ tree, whose leaves hold values and further buckets. A small bucket's one leaf may lie inside its parent's.
"""

from __future__ import annotations

from struct import Struct
from struct import error as OutOfBounds

MAGIC, VERSION = 0xED0CDAED, 2
BRANCH, LEAF, META, FREELIST = 0x01, 0x02, 0x04, 0x10
HOLDS_VALUE, HOLDS_BUCKET = 0, 1

# Its number, its kind, how many elements it has, and how many more pages it fills.
PAGE = Struct("<QHHI")
# Magic, version, page size, flags, the root's page and sequence, the free list's page, pages in all, transaction.
DESCRIPTION = Struct("<IIIIQQQQQ")
CHECKSUM = Struct("<Q")
# What it holds, the distance to its key, and the sizes of the key and of the value after that.
LEAF_ELEMENT = Struct("<IIII")
# The distance to its key, the key's size, and the page whose first key that is.
BRANCH_ELEMENT = Struct("<IIQ")
ELEMENT_SIZE = 16
# Its top page, or 0 if its leaf follows, and its sequence.
BUCKET = Struct("<QQ")


class Unknown(Exception):
    """The file is not as this program expects."""


def require(condition: bool, fault: str) -> None:
    if not condition:
        raise Unknown(fault)


class Bucket:
    def __init__(self, sequence: int, items: dict[bytes, bytes | Bucket]) -> None:
        self.sequence = sequence
        self.items = items

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bucket) and (self.sequence, self.items) == (other.sequence, other.items)


def checksum(data: bytes) -> bytes:
    """FNV-1a, of 64 bits."""
    state = 0xCBF29CE484222325
    for byte in data:
        state = (state ^ byte) * 0x100000001B3 % 2**64
    return CHECKSUM.pack(state)


def cut(data: bytes, start: int, size: int) -> bytes:
    require(start + size <= len(data), "it is cut short")
    return data[start : start + size]


def read(data: bytes) -> tuple[Bucket, int]:
    """The root bucket and the size of a page. Stricter than bbolt, which makes do with one sound description."""
    try:
        first = describe(data, 0)
        latest = max(first, describe(data, first[2]), key=lambda fields: fields[-1])
        _, _, page_size, _, root, sequence, _, pages, _ = latest
        return Reader(cut(data, 0, pages * page_size), page_size).bucket(BUCKET.pack(root, sequence)), page_size
    except OutOfBounds as error:
        raise Unknown("it is cut short") from error


def describe(data: bytes, start: int) -> tuple[int, ...]:
    text = cut(data, start + PAGE.size, DESCRIPTION.size)
    fields = DESCRIPTION.unpack(text)
    magic, version, _, flags = fields[:4]
    require((magic, version, flags) == (MAGIC, VERSION, 0), f"it is not in version {VERSION} of bbolt's format")
    require(cut(data, start + PAGE.size + len(text), CHECKSUM.size) == checksum(text), "a checksum is wrong")
    return fields


class Reader:
    def __init__(self, data: bytes, page_size: int) -> None:
        self.data = data
        self.page_size = page_size
        self.seen = {0, 1}

    def page(self, number: int) -> bytes:
        start = number * self.page_size
        stated, _, _, more = PAGE.unpack(cut(self.data, start, PAGE.size))
        page = cut(self.data, start, (1 + more) * self.page_size)
        numbers = range(number, number + 1 + more)
        require(stated == number and self.seen.isdisjoint(numbers), f"page {number} is out of place")
        self.seen.update(numbers)
        return page

    def bucket(self, value: bytes) -> Bucket:
        top, sequence = BUCKET.unpack_from(value)
        items = self.items(self.page(top) if top else value[BUCKET.size :])
        keys = [key for key, _ in items]
        require(keys == sorted(set(keys)), "its keys are out of order")
        return Bucket(sequence, dict(items))

    def items(self, page: bytes) -> list[tuple[bytes, bytes | Bucket]]:
        _, kind, count, _ = PAGE.unpack_from(page)
        require(kind in (BRANCH, LEAF), f"a page is of kind {kind}")
        items: list[tuple[bytes, bytes | Bucket]] = []
        for start in range(PAGE.size, PAGE.size + count * ELEMENT_SIZE, ELEMENT_SIZE):
            if kind == BRANCH:
                distance, key_size, child = BRANCH_ELEMENT.unpack_from(page, start)
                below = self.items(self.page(child))
                require(bool(below) and below[0][0] == cut(page, start + distance, key_size), "a branch misleads")
                items += below
            else:
                holds, distance, key_size, value_size = LEAF_ELEMENT.unpack_from(page, start)
                require(holds in (HOLDS_VALUE, HOLDS_BUCKET), f"an element is of kind {holds}")
                value = cut(page, start + distance + key_size, value_size)
                key = cut(page, start + distance, key_size)
                items.append((key, self.bucket(value) if holds == HOLDS_BUCKET else value))
        return items


def write(root: Bucket, page_size: int) -> bytes:
    """Equal buckets give equal bytes."""
    writer = Writer(page_size)
    freelist = writer.add(FREELIST, [])
    top = writer.tree(writer.elements(root))
    pages = len(writer.data) // page_size
    for number in (0, 1):
        text = DESCRIPTION.pack(MAGIC, VERSION, page_size, 0, top, root.sequence, freelist, pages, number)
        page = PAGE.pack(number, META, 0, 0) + text + checksum(text)
        writer.data[number * page_size : number * page_size + len(page)] = page
    return bytes(writer.data)


class Element:
    """In a leaf, `number` says what it holds. In a branch it is a page, and there is no value."""

    def __init__(self, key: bytes, number: int, value: bytes = b"") -> None:
        self.key = key
        self.number = number
        self.value = value
        self.size = ELEMENT_SIZE + len(key) + len(value)


def pack(kind: int, elements: list[Element]) -> bytes:
    """A page without its header."""
    heads, distance = [], len(elements) * ELEMENT_SIZE
    for element in elements:
        if kind == LEAF:
            heads.append(LEAF_ELEMENT.pack(element.number, distance, len(element.key), len(element.value)))
        else:
            heads.append(BRANCH_ELEMENT.pack(distance, len(element.key), element.number))
        distance += len(element.key) + len(element.value) - ELEMENT_SIZE
    return b"".join(heads + [element.key + element.value for element in elements])


class Writer:
    def __init__(self, page_size: int) -> None:
        self.page_size = page_size
        self.data = bytearray(2 * page_size)

    def add(self, kind: int, elements: list[Element]) -> int:
        number, body = len(self.data) // self.page_size, pack(kind, elements)
        more = (PAGE.size + len(body) - 1) // self.page_size
        page = PAGE.pack(number, kind, len(elements), more) + body
        self.data += page.ljust((1 + more) * self.page_size, b"\0")
        return number

    def elements(self, bucket: Bucket) -> list[Element]:
        return [
            Element(key, HOLDS_BUCKET, self.bucket(item))
            if isinstance(item, Bucket)
            else Element(key, HOLDS_VALUE, item)
            for key, item in sorted(bucket.items.items())
        ]

    def bucket(self, bucket: Bucket) -> bytes:
        elements = self.elements(bucket)
        is_small = PAGE.size + sum(element.size for element in elements) <= self.page_size // 4
        if is_small and all(element.number == HOLDS_VALUE for element in elements):
            return BUCKET.pack(0, bucket.sequence) + PAGE.pack(0, LEAF, len(elements), 0) + pack(LEAF, elements)
        return BUCKET.pack(self.tree(elements), bucket.sequence)

    def tree(self, elements: list[Element], kind: int = LEAF) -> int:
        """Returns its top page."""
        groups = self.split(elements)
        if len(groups) == 1:
            return self.add(kind, elements)
        return self.tree([Element(group[0].key, self.add(kind, group)) for group in groups], BRANCH)

    def split(self, elements: list[Element]) -> list[list[Element]]:
        """Each group has two at least, however large: bbolt panics when it rebalances below a branch of one."""
        groups: list[list[Element]] = [[]]
        used = PAGE.size
        for index, element in enumerate(elements):
            if used + element.size > self.page_size and min(len(groups[-1]), len(elements) - index) >= 2:
                groups.append([])
                used = PAGE.size
            groups[-1].append(element)
            used += element.size
        return groups
