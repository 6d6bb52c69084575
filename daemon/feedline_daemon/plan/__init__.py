"""From an address to record indices. Pure arithmetic, frozen by ORDER_VERSION."""

ORDER_VERSION = 1
