"""Ctrl-C ends a command whose work would never end by itself."""

import signal
import subprocess
import sys

import pytest

PROGRAM = """
import hashlib, signal, sys, threading, time
from montok.runtime.workers import MUST_FINISH, side_by_side
from montok_publisher.cli import main

def endless(_=None):
    print("working", flush=True)
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)  # Native code, for about an hour.

@main.command()
def native():
    endless()

@main.command()
def threads():
    list(side_by_side(endless, [0], 1))

@main.command()
def cleaning():
    try:
        print("working", flush=True)
        time.sleep(3600)
    finally:
        with MUST_FINISH:
            time.sleep(1.5)
            print("cleaned up")

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would ignore it.

def press_ctrl_c():  # Windows handles Ctrl-C in a new thread, and cannot send it to one process.
    sys.stdin.readline()
    signal.raise_signal(signal.SIGINT)

if sys.platform == "win32":
    threading.Thread(target=press_ctrl_c, daemon=True).start()
main()
"""


@pytest.mark.parametrize(
    ("command", "output"), [("native", ""), ("threads", ""), ("cleaning", "cleaned up\n")]
)
def test_ctrl_c_ends_the_process_without_a_traceback(command, output):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | {"text": True}
    with subprocess.Popen([sys.executable, "-uc", PROGRAM, command], **pipes) as process:
        try:
            assert process.stdout.readline() == "working\n"
            if sys.platform != "win32":  # There, the end of stdin is the sign.
                process.send_signal(signal.SIGINT)
            printed, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, printed, set(errors.split())) == (1, output, {"Aborted!"})
