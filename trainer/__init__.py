"""Feature layers, the network, its loss, fitting and export."""

from churncore.console import quiet_tensorflow

quiet_tensorflow()
