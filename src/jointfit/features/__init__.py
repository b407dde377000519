"""What stands between a user's rows and a model: numbers, tables and text (internal)."""
