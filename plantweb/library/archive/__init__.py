"""The ZIP format that moves recordings between libraries: schema, writer, reader and validation."""
