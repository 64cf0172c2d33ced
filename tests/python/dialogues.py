"""Talks to the debugger's prompt in this process, which saves importing JAX for each test.

A dialogue is a generator. It yields a command, and gets back what that printed up to the next
prompt. It takes the console, through which it can also read arrays.
"""

import runpy
import sys
from pathlib import Path
from unittest import mock

import pallas_sim
from pallas_sim._debug import command
from pallas_sim._debug.console import Console
from pallas_sim._debug.debugger import Debugger, Quit
from pallas_sim._debug.navigator import Cause, Halt
from pallas_sim._debug.source import Sources

EXAMPLES = Path(__file__).parents[2] / "examples"


def line_of(path, text, occurrence=0):
    lines = enumerate(Path(path).read_text().splitlines(), 1)
    return [number for number, line in lines if text in line][occurrence]


def place_of(path, text, occurrence=0):
    return f"{Path(path).name}:{line_of(path, text, occurrence)}"


class Talker(Console):
    def __init__(self, navigator, dialogue):
        super().__init__(navigator, ())
        self._dialogue = dialogue(self)
        self._printed, self._has_begun = [], False
        self.failure = AssertionError("the program ended before the dialogue did")

    def _print(self, text):
        self._printed.append(text)

    def _read(self, prompt):
        answer = "\n".join(self._printed) if self._has_begun else None
        self._printed, self._has_begun = [], True
        try:
            return self._dialogue.send(answer)
        except StopIteration:
            self.failure = None
        except BaseException as error:
            self.failure = error
        raise Quit

    def value(self, expression):
        return self.navigator.scope().evaluate(expression)


def converse(program, dialogue, *arguments, **options):
    """`program` is a function, or the path of a script. Returns the run and what it raised."""
    debugger = Debugger(Sources())
    talker = debugger.front = Talker(debugger.navigator, dialogue)

    def run_program():
        try:
            program() if callable(program) else run_script(program, *arguments)
        except (Exception, Quit) as error:
            return error
        return None

    with debugger.installed(), pallas_sim.simulate(**options) as run:
        error = command.between_prompts(debugger, Halt(Cause.ENTRY), run_program)
    if talker.failure is not None:
        raise talker.failure from error
    return run, error


def run_script(path, *arguments):
    with mock.patch.object(sys, "argv", [str(path), *arguments]):
        with mock.patch.object(sys, "path", [str(Path(path).parent), *sys.path]):
            runpy.run_path(str(path), run_name="__main__")
