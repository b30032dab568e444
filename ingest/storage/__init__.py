"""Files on any fsspec filesystem: listing, reading in blocks, compression. Knows no format."""
