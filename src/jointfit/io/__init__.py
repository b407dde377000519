"""Model files, tables and exports. Each module imports only the optional libraries it needs."""
