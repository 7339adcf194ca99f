"""Launching a program whose flags are not known: its command has placeholders for them."""

from effortgate.tracking.harnesses.launching import Launcher

LAUNCHER = Launcher()
