"""A command on a pseudo-terminal, for a test to read and type into as a user would."""

import os
import pty
import re
import termios
import threading

import psutil

from clients.machine import PATIENCE

ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|.)")
ANSWERS = {b"\x1b[6n": b"\x1b[1;1R", b"\x1b[c": b"\x1b[?62c"}  # where the cursor is, and what kind of terminal this is
ENTER, CTRL_C = "\r", "\x03"


def without_spaces(text):
    """A terminal UI often moves the cursor in place of printing a space."""
    return "".join(text.split())


class Terminal:
    def __init__(self, machine, *command):
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (50, 200))
        self._output = b""
        self._read_up_to = 0
        self._changed = threading.Condition()
        self._closed = False
        # `setsid --ctty` makes it the controlling terminal, so that Ctrl-C signals the whole foreground group.
        self.process = machine.start("setsid", "--ctty", *command, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        threading.Thread(target=self._read, daemon=True).start()

    @property
    def text(self):
        return ESCAPE_SEQUENCE.sub("", self._output.decode(errors="replace"))

    @property
    def last_words(self):
        return " ".join(re.findall(r"[!-~]+", self.text))[-2000:]

    def _read(self):
        try:
            while chunk := os.read(self._ours, 65536):
                for question, answer in ANSWERS.items():
                    os.write(self._ours, answer * chunk.count(question))
                with self._changed:
                    self._output += chunk
                    self._changed.notify_all()
        except OSError:
            pass  # how Linux says that the other side has closed
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _comes(self, wanted, seconds):
        """Whether this text is printed in time, after whatever was last found."""
        wanted = without_spaces(wanted)

        def position():
            return without_spaces(self.text).find(wanted, self._read_up_to)

        with self._changed:
            self._changed.wait_for(lambda: position() >= 0 or self._closed, seconds)
            if position() < 0:
                return False
            self._read_up_to = position() + len(wanted)
        return True

    def expect(self, wanted):
        assert self._comes(wanted, PATIENCE), f"{wanted!r} never came: {self.last_words}"

    def press_until(self, key, wanted):
        """For a key that may be pressed twice. A dialog drops what is typed just as it opens."""
        for _ in range(PATIENCE):
            self.press(key)
            if self._comes(wanted, 1):
                return
        raise AssertionError(f"{wanted!r} never came: {self.last_words}")

    def press(self, keys):
        os.write(self._ours, keys.encode())

    def submit(self, line):
        """Paste a line, see it appear, and press Enter. Fast typing would be taken for a paste, Enter and all."""
        self.press(f"\x1b[200~{line}\x1b[201~")
        self.expect(line)
        self.press(ENTER)

    def exit_status(self):
        try:
            return self.process.wait(PATIENCE)
        except psutil.TimeoutExpired:
            raise AssertionError(f"it never ended: {self.last_words}") from None
