"""Every option, declared once. These modules are light enough for `--help` to import."""
