"""CRC32C for the bulk of the data."""

from fastcrc.crc32 import iscsi

# The same function as `crc32c`'s. With carry-less multiplication it is twice as fast on long input.
block_crc = iscsi
