"""Rate-limit failed logins per client address and globally.

Successful logins do not count, so a whole class behind one address can join at once.
"""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple


class RateLimit(NamedTuple):
    """The parameters of a token bucket, from which each failed login takes one token."""

    burst_size: int  # failed logins that a full bucket allows
    refill_interval_s: float  # per token


PER_ADDRESS_RATE_LIMIT = RateLimit(120, 1.0)  # thirty students behind one router, with four typos each
# Against a client with many addresses. At this rate, trying every class code takes 7,000 years.
GLOBAL_RATE_LIMIT = RateLimit(1200, 0.2)


class LoginRateLimiter:
    """Thread-safe token buckets: one per client address, and one shared by all."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.Lock()
        # When each bucket is full again, by client address. The key None is the global bucket.
        self._refilled_at: dict[str | None, float] = {}

    def try_attempt(self, client_address: str, is_correct: bool) -> bool:
        """Record a login attempt and return whether it is within the limits.

        Over a limit, a correct attempt is rejected too, or the response would reveal it. `client_address` must be
        the connection's peer, since a client can forge forwarding headers.
        """
        limits = {client_address: PER_ADDRESS_RATE_LIMIT, None: GLOBAL_RATE_LIMIT}
        with self._lock:
            now = self._clock()
            refill_times_s = {key: max(self._refilled_at.get(key, now) - now, 0) for key in limits}
            for key, limit in limits.items():
                if refill_times_s[key] > (limit.burst_size - 1) * limit.refill_interval_s:
                    return False
            if not is_correct:
                self._refilled_at = {key: time_s for key, time_s in self._refilled_at.items() if time_s > now}
                for key, limit in limits.items():
                    self._refilled_at[key] = now + refill_times_s[key] + limit.refill_interval_s
            return True
