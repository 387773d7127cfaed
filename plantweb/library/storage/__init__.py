"""The database, stored recordings and results, disk caches, quotas and backups."""
