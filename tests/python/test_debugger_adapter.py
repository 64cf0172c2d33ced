"""Drives `pallas-sim debug --dap` as an editor does. Each message has to fit the schema.

The schema is Microsoft's debugProtocol.json, of which the package debugpy has a copy.
"""

import functools
import importlib.metadata
import itertools
import json
import subprocess
import sys

import jsonschema
import pytest
from dialogues import EXAMPLES, line_of, place_of
from test_debugger_terminal import ALL_GATHER, ENDLESS, ENVIRONMENT, HANDOVER, MATMUL


@functools.cache
def validator_of(definition):
    [file] = [f for f in importlib.metadata.files("debugpy") if f.name == "debugProtocol.json"]
    definitions = json.loads(file.read_text(encoding="utf-8"))["definitions"]
    assert definition in definitions
    schema = {"$ref": f"#/definitions/{definition}", "definitions": definitions}
    return jsonschema.Draft4Validator(schema)


def check_against_schema(message):
    name = message.get("command") or message["event"]
    definition = name[0].upper() + name[1:] + message["type"].capitalize()
    validator_of(definition if message.get("success", True) else "ErrorResponse").validate(message)


class Editor:
    def __init__(self):
        words = [sys.executable, "-m", "pallas_sim", "debug", "--dap"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(words, env=ENVIRONMENT, **pipes)
        self._numbers, self._heard = itertools.count(1), 0
        self.events, self.output = [], ""
        self.capabilities = self.ask("initialize", adapterID="pallas-sim")
        self.await_event("initialized")

    def _receive(self):
        header = self.process.stdout.readline()
        assert header.startswith(b"Content-Length: ") and self.process.stdout.readline() == b"\r\n"
        message = json.loads(self.process.stdout.read(int(header.split()[1])))
        check_against_schema(message)
        self._heard += 1
        assert message["seq"] == self._heard
        if message.get("event") == "output":
            self.output += message["body"]["output"]
        elif message["type"] == "event":
            self.events.append(message)
        return message

    def send(self, body):
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self.process.stdin.flush()

    def ask(self, command, *, fails=False, **arguments):
        request = {"seq": next(self._numbers), "type": "request", "command": command}
        request["arguments"] = arguments
        if not fails:
            check_against_schema(request)
        self.send(json.dumps(request).encode())
        while (answer := self._receive())["type"] != "response":
            pass
        assert (answer["request_seq"], answer["success"]) == (request["seq"], not fails), answer
        return answer["message" if fails else "body"]

    def await_event(self, name):
        while not (found := [event for event in self.events if event["event"] == name]):
            assert self._receive().get("event") != "terminated" or name == "terminated", self.output
        self.events.remove(found[0])
        return found[0]["body"]

    def await_output(self, text):
        while text not in self.output:
            self._receive()

    def break_at(self, path, *points):
        return self.ask("setBreakpoints", source={"path": str(path)}, breakpoints=list(points))

    def move(self, command):
        self.ask(command, **({} if command == "configurationDone" else {"threadId": self.thread}))
        stop = self.await_event("stopped")
        self.turn_to(stop["threadId"])
        return stop

    def turn_to(self, thread):
        self.thread = thread
        self.frames = self.ask("stackTrace", threadId=thread)["stackFrames"]
        self.line = self.frames[0]["line"]

    def threads(self):
        return {thread["name"]: thread["id"] for thread in self.ask("threads")["threads"]}

    def evaluate(self, expression, context="repl"):
        frame = self.frames[0]["id"]
        return self.ask("evaluate", expression=expression, frameId=frame, context=context)["result"]

    def scope(self, name):
        scopes = self.ask("scopes", frameId=self.frames[0]["id"])["scopes"]
        return next(scope for scope in scopes if scope["name"] == name)

    def children(self, parent, **span):
        answer = self.ask("variables", variablesReference=parent["variablesReference"], **span)
        return {variable["name"]: variable for variable in answer["variables"]}

    def finish(self):
        """Returns the program's exit status."""
        self.ask("continue", threadId=self.thread)
        status = self.await_event("exited")["exitCode"]
        self.await_event("terminated")
        self.ask("disconnect")
        assert self.process.wait(60) == 0
        return status


@pytest.fixture
def editor():
    client = Editor()
    with client.process:
        yield client
        client.process.kill()


def test_the_check_refuses_a_message_that_does_not_fit():
    with pytest.raises(jsonschema.ValidationError, match="'reason' is a required property"):
        check_against_schema({"seq": 1, "type": "event", "event": "stopped", "body": {}})


def test_a_pipeline_with_variables_a_watch_and_reverse_steps(editor):
    adds = line_of(MATMUL, "total[...] +=")
    assert editor.capabilities["supportsStepBack"]
    editor.ask("launch", program=str(MATMUL))
    good, bad = editor.break_at(
        MATMUL, {"line": adds - 1, "condition": "grid == (0, 1, 1)"}, {"line": 1, "condition": "("}
    )["breakpoints"]
    assert good["verified"] and "SyntaxError" in bad["message"]
    stop = editor.move("configurationDone")
    assert (stop["reason"], stop["hitBreakpointIds"], editor.line) == (
        "breakpoint",
        [good["id"]],
        adds,
    )
    assert editor.await_event("breakpoint")["breakpoint"]["line"] == adds

    names = editor.children(editor.scope("Locals"))
    assert names["step"]["value"] == "1"
    assert names["out_ref"]["value"] == "bfloat16[512, 512]: 262,144 undefined"
    row = editor.children(names["total"], start=3, count=1)["[3]"]
    element = editor.children(row, start=17, count=2)["[17]"]
    assert element["value"] == editor.evaluate(element["evaluateName"], "hover")
    assert editor.children(editor.scope("Core"))["grid"]["value"] == "(0, 1, 1)"
    assert f"store at matmul.py:{adds}" in editor.evaluate("why total[3, 17]")
    assert "NameError" in editor.ask("evaluate", expression="no_such", fails=True)

    watched = editor.ask(
        "dataBreakpointInfo", variablesReference=row["variablesReference"], name="[17]"
    )
    editor.ask("setDataBreakpoints", breakpoints=[{"dataId": watched["dataId"]}])
    assert editor.move("continue")["reason"] == "data breakpoint"
    assert editor.evaluate("total[3, 17]") != element["value"]
    assert (editor.move("stepBack")["reason"], editor.line) == ("step", adds)
    assert editor.evaluate("total[3, 17]") == element["value"]
    assert editor.move("reverseContinue")["reason"] == "data breakpoint"
    assert editor.evaluate("grid") == "(0, 1, 0)"
    editor.ask("setDataBreakpoints", breakpoints=[])
    editor.break_at(MATMUL)
    assert editor.finish() == 0 and "matmul: right" in editor.output


def test_an_mpmd_kernel_has_a_thread_for_each_core_and_stops_at_its_finding(editor):
    editor.ask("launch", program=str(HANDOVER))
    editor.ask(
        "setFunctionBreakpoints", breakpoints=[{"name": "add_up", "condition": "subcore == 3"}]
    )
    editor.move("configurationDone")
    threads = editor.threads()
    assert (
        threads["device 0, sparse core 0, vector subcore 3"] == editor.thread and len(threads) == 6
    )
    assert (editor.frames[0]["name"], editor.line) == ("add_up", line_of(HANDOVER, "me = "))
    editor.move("next")
    assert editor.evaluate("me") == "3"

    stop = editor.move("continue")
    assert (stop["reason"], stop["text"][:11]) == ("exception", "error[race]")
    assert "batch.at[me]" in editor.ask("exceptionInfo", threadId=editor.thread)["description"]
    editor.turn_to(threads["device 0, sparse core 0, scalar subcore"])
    assert editor.line == line_of(HANDOVER, "batches_hbm.at[step]")
    assert any(name.startswith("taken") for name in editor.children(editor.scope("Semaphores")))
    assert "has failed" in editor.move("continue")["text"]
    assert editor.finish() == 3


def test_a_ring_of_four_devices_from_the_sample_launch_configuration(editor):
    samples = (EXAMPLES / "editor/launch.json").read_text()
    _, ring = json.loads(samples.replace("${workspaceFolder}", str(EXAMPLES.parent)))[
        "configurations"
    ]
    manifest = json.loads((EXAMPLES / "editor/package.json").read_text())
    [known] = manifest["contributes"]["debuggers"]
    assert {*ring} - {"name", "type", "request"} <= {
        *known["configurationAttributes"]["launch"]["properties"]
    }
    editor.ask("launch", **ring)
    editor.move("configurationDone")
    assert editor.line == line_of(ALL_GATHER, "pltpu.sync_copy")
    assert {name[:8] for name in editor.threads()} == {f"device {n}" for n in range(4)}
    editor.move("stepIn")
    assert [frame["name"] for frame in editor.frames[:2]] == ["position", "all_gather_kernel"]
    editor.move("stepOut")
    editor.break_at(
        ALL_GATHER,
        {
            "line": line_of(ALL_GATHER, "copy.wait()"),
            "condition": "device == 3",
            "hitCondition": "3",
        },
    )
    editor.move("continue")
    assert editor.evaluate("(device, step)") == "(3, 2)"
    assert any(
        "remote copy" in c["value"] for c in editor.children(editor.scope("Copies")).values()
    )
    assert f"{place_of(ALL_GATHER, 'copy.start()')}, on device 1" in editor.evaluate(
        "why out_hbm[0, 0, 0]"
    )
    assert editor.evaluate("follow").endswith(
        "(HBM of device 0) is an element of the launch's input 0."
    )
    assert editor.finish() == 0


def test_bad_requests_a_pause_and_an_editor_that_goes_away(editor, tmp_path):
    script = tmp_path / "endless.py"
    script.write_text(ENDLESS)
    assert "cannot read the script" in editor.ask("launch", program="absent.py", fails=True)
    assert "does not support" in editor.ask("disassemble", fails=True)
    assert "has not stopped" in editor.ask("next", threadId=1, fails=True)
    editor.send(b"{no JSON")
    editor.ask("launch", program=str(script))
    editor.ask("configurationDone")
    editor.await_output("it runs")
    assert "is running" in editor.ask("evaluate", expression="1", fails=True)
    editor.thread = 1
    assert editor.move("pause")["reason"] == "pause"
    assert "nothing has the number" in editor.ask("scopes", frameId=99, fails=True)
    editor.ask("continue", threadId=editor.thread)
    editor.break_at(script, {"line": line_of(script, "out[0] += j")})
    assert editor.await_event("stopped")["reason"] == "breakpoint"
    editor.break_at(script)
    editor.ask("continue", threadId=editor.thread)
    editor.process.stdin.close()
    assert editor.process.wait(60) == 0
