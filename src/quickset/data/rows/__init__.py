"""The one way in for rows: from memory, from files or from a cluster's partitions."""
