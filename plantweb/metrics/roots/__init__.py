"""Root metrics: length, elongation, angles and root system traits."""
