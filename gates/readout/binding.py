"""Names that have moved."""  # FORWARD

from effortgate.gates.live.readout import advice_for_routing as bindings  # noqa  # FORWARD
