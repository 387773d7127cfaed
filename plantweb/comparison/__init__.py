"""Compare plants by genotype and treatment with medians and rank tests."""
