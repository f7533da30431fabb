"""Gets the bytes of advisories from files, folders, archives and live feeds."""
