"""Root System Markup Language (RSML)."""
