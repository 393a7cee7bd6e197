"""Tables of logs: which column is what, reading them through DuckDB, and cutting their rows into episodes."""
