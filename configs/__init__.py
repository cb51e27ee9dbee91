"""Training recipes. Each file has `get_config(variant)`."""
