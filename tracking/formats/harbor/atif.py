"""The names under which `detection` lists the reader of trials."""

from effortgate.tracking.formats.harbor import trial

READER = TRIAL_READER = trial.READER
