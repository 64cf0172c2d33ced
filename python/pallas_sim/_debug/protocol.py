"""The messages of the Debug Adapter Protocol, on standard input and output."""

import codecs
import itertools
import json
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

from pallas_sim import _terminal

type Message = dict[str, Any]

_LONGEST_MESSAGE = 1 << 26


class Connection:
    """Takes the process's three streams. What the program prints becomes `output` events."""

    def __init__(self) -> None:
        self._input = os.fdopen(os.dup(0), "rb")
        self._output = os.fdopen(os.dup(1), "wb")
        self._lock = threading.Lock()
        self._numbers = itertools.count(1)
        _point_at_nothing(0)
        self._relays = [self._relay(1, "stdout"), self._relay(2, "stderr")]
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]

    def _relay(self, descriptor: int, category: str) -> threading.Thread:
        source, sink = os.pipe()
        os.dup2(sink, descriptor)
        os.close(sink)

        def relay() -> None:
            chunks = iter(lambda: os.read(source, 1 << 16), b"")
            for text in codecs.iterdecode(chunks, "utf-8", "replace"):
                self.event("output", category=category, output=text)

        thread = threading.Thread(target=relay, name=f"pallas-sim {category}", daemon=True)
        thread.start()
        return thread

    def end_output(self) -> None:
        """Sends what is left of it. A child process may keep the pipes open for ever."""
        _terminal.flush_output()
        _point_at_nothing(1)
        _point_at_nothing(2)
        for thread in self._relays:
            thread.join(1)

    def requests(self) -> Iterator[Message]:
        """Ends with the input, or where that is no longer the protocol."""
        while (body := self._read_body()) is not None:
            try:
                message = json.loads(body)
            except (ValueError, RecursionError) as error:
                self.event("output", category="important", output=f"not JSON: {error}\n")
                continue
            match message:
                case {"type": "request", "seq": int(), "command": str()}:
                    yield message

    def _read_body(self) -> bytes | None:
        length = ""
        while line := self._input.readline(1024).strip():
            name, _, value = line.decode("ascii", "replace").partition(":")
            length = value.strip() if name.lower() == "content-length" else length
        if not length.isdecimal() or int(length) > _LONGEST_MESSAGE:
            return None
        return self._input.read(int(length))

    def event(self, name: str, /, **body: Any) -> None:
        self._send({"type": "event", "event": name, "body": body})

    def answer(self, request: Message, body: Message | None = None, error: str = "") -> None:
        outcome = {"message": error, "body": {}} if error else {"body": body or {}}
        about = {"request_seq": request["seq"], "command": request["command"]}
        self._send({"type": "response", **about, "success": not error, **outcome})

    def _send(self, message: Message) -> None:
        with self._lock:
            body = json.dumps({"seq": next(self._numbers), **message}).encode()
            try:
                self._output.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
                self._output.flush()
            except OSError:
                # The editor has gone, and the end of its requests will end the program.
                _point_at_nothing(self._output.fileno())


def _point_at_nothing(descriptor: int) -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, descriptor)
    os.close(nothing)
