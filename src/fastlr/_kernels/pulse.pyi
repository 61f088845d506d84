class Pulse:
    cancelled: bool
