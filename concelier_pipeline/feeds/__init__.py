"""Where bytes come from: files, folders, archives and live feeds."""
