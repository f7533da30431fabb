"""Places a record's intervals on a timeline of versions, and gives its verdict on one version."""
