"""A loopback file server with a set delay and rate, which fails on request.

`python -m tools.http_server FOLDER --latency 0.03 --rate 50e6` prints its address, and serves
until its standard input is closed.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import socket
import struct
import sys
import threading
import time
import urllib.parse
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

_SLICE_BYTES = 1 << 18


class Request(NamedTuple):
    method: str
    name: str
    query: str
    start: int
    headers: Any


class FileServer(ThreadingHTTPServer):
    """Serves `folder`, with ranges, ETags and index pages. `requests` lists what was asked.

    `fault(request)` may return a status, or what to do halfway through the body: "reset",
    "short" (close the connection), "stall", or "less" (a valid reply with half of the range).
    `framing` is "length", "chunked" or "close"; the last two ignore ranges.
    """

    request_queue_size = 512
    block_on_close = False

    def __init__(self, folder: Path, latency: float = 0, rate: float = float("inf")) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.latency, self.rate = Path(folder), latency, rate
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.fault: Callable[[Request], int | str | None] = lambda request: None
        self.honours_ranges, self.framing = True, "length"
        self.extra_headers: dict[str, str] = {}
        self.requests: list[Request] = []
        self.stopping = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self) -> None:
        self.stopping.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: FileServer

    def log_message(self, *_: Any) -> None:
        pass

    def handle(self) -> None:
        with contextlib.suppress(OSError):  # a client may hang up at any time
            super().handle()

    def do_GET(self) -> None:
        server = self.server
        address = urllib.parse.urlsplit(self.path)
        name = urllib.parse.unquote(address.path).lstrip("/")
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        request = Request(
            self.command, name, address.query, int(asked[1]) if asked else 0, self.headers
        )
        server.requests.append(request)
        time.sleep(server.latency)
        fault, path = server.fault(request), server.folder / name
        if isinstance(fault, int):
            self._send_page(fault, "")
        elif ".." in name.split("/") or not path.exists():
            self._send_page(404, "")
        elif path.is_dir():
            names = [urllib.parse.quote(item.name) + "/" * item.is_dir() for item in path.iterdir()]
            self._send_page(200, "".join(f'<a href="{link}">{link}</a>\n' for link in names))
        else:
            is_ranged = server.honours_ranges and server.framing == "length"
            with path.open("rb") as file:
                self._send_file(file, asked if is_ranged else None, fault)

    do_HEAD = do_GET

    def _send_head(self, status: int, headers: dict[str, Any]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send_page(self, status: int, page: str) -> None:
        self._send_head(status, {"Content-Type": "text/html", "Content-Length": len(page)})
        if self.command == "GET":
            self.wfile.write(page.encode())

    def _send_file(self, file: Any, asked: re.Match[str] | None, fault: str | None) -> None:
        status = os.fstat(file.fileno())
        start, stop = 0, status.st_size
        headers: dict[str, Any] = {
            "Content-Type": "application/octet-stream",
            "ETag": f'"{status.st_ino}-{status.st_mtime_ns}"',
        }
        if asked:
            start, stop = int(asked[1]), min(int(asked[2] or stop) + 1, stop)
            if start >= stop:
                self._send_page(416, "")
                return
            if fault == "less":
                stop, fault = (start + stop + 1) // 2, None
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{status.st_size}"
        headers |= {
            "length": {"Content-Length": stop - start},
            "chunked": {"Transfer-Encoding": "chunked"},
            "close": {"Connection": "close"},
        }[self.server.framing]
        self._send_head(206 if asked else 200, headers | self.server.extra_headers)
        if self.command == "GET":
            self._send_body(file, start, (start + stop) // 2 if fault else stop)
            self._finish_body(fault)

    def _send_body(self, file: Any, start: int, stop: int) -> None:
        began, is_chunked = time.monotonic(), self.server.framing == "chunked"
        for offset in range(start, stop, _SLICE_BYTES):
            count = min(_SLICE_BYTES, stop - offset)
            due = began + (offset + count - start) / self.server.rate
            time.sleep(max(0, due - time.monotonic()))
            if is_chunked:
                self.wfile.write(b"%x\r\n%b\r\n" % (count, file.read(count)))
            else:
                self.connection.sendfile(file, offset, count)

    def _finish_body(self, fault: str | None) -> None:
        if fault == "stall":
            self.server.stopping.wait(60)
        if fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        if fault:
            self.close_connection = True
        elif self.server.framing == "chunked":
            self.wfile.write(b"0\r\n\r\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.http_server", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--latency", type=float, default=0, help="seconds to the first byte")
    parser.add_argument("--rate", type=float, default="inf", help="bytes a second per connection")
    print(FileServer(**vars(parser.parse_args())).address, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
