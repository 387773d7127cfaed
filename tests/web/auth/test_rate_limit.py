from plantweb.web.auth.rate_limit import GLOBAL_RATE_LIMIT, PER_ADDRESS_RATE_LIMIT, LoginRateLimiter


def count_allowed_failures(limiter, addresses):
    return sum(limiter.try_attempt(address, False) for address in addresses)


def test_rate_limiter_allows_burst_then_refill_rate_per_address():
    clock_s = [0.0]
    limiter = LoginRateLimiter(lambda: clock_s[0])
    assert all(limiter.try_attempt("router", True) for _ in range(500))
    assert count_allowed_failures(limiter, ["router"] * 500) == PER_ADDRESS_RATE_LIMIT.burst_size
    assert not limiter.try_attempt("router", True) and limiter.try_attempt("another", True)
    clock_s[0] += 3 * PER_ADDRESS_RATE_LIMIT.refill_interval_s
    assert count_allowed_failures(limiter, ["router"] * 500) == 3


def test_rate_limiter_applies_global_limit_across_addresses():
    allowed_count = count_allowed_failures(
        LoginRateLimiter(lambda: 0.0), map(str, range(2 * GLOBAL_RATE_LIMIT.burst_size))
    )
    assert GLOBAL_RATE_LIMIT.burst_size - 1 <= allowed_count <= GLOBAL_RATE_LIMIT.burst_size
