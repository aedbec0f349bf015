"""Finds and changes the parts of a 64-bit, little-endian ELF file."""

import struct
from typing import NamedTuple

SECTION_HEADER = "<IIQQQQIIQQ"
CODE, COMPRESSED = 0x4, 0x800
ZLIB, ZSTD = 1, 2


class Section(NamedTuple):
    name_offset: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


def section_table(image):
    return struct.unpack_from("<Q", image, 0x28)[0]


def sections(image):
    """By name, in the table's order."""
    count, names = struct.unpack_from("<HH", image, 0x3c)
    found = [Section(*struct.unpack_from(SECTION_HEADER, image, section_table(image) + 64 * index))
             for index in range(count)]
    strings = image[found[names].offset:]
    return {strings[each.name_offset:].split(b"\0", 1)[0].decode(): each for each in found}


def patched(image, offset, data):
    return image[:offset] + data + image[offset + len(data):]


def with_compressed(image, name, method, claimed_size, data):
    """The section's contents are now `data`, at the file's end."""
    contents = struct.pack("<IIQQ", method, 0, claimed_size, 1) + data
    found = sections(image)
    header = found[name]._replace(flags=COMPRESSED, offset=len(image), size=len(contents))
    return patched(image, section_table(image) + 64 * list(found).index(name),
                   struct.pack(SECTION_HEADER, *header)) + contents
