"""Authentication: access-control middleware, sessions and the login rate limit."""
