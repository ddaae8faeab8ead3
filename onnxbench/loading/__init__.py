"""From sources to runs, keys and the tidy frame; and the frame to and from Parquet."""
