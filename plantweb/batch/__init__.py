"""Track many recordings into a library, locally or on a Dask cluster. The entry point is `runner.run_batch`."""
